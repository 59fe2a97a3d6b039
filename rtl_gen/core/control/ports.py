"""What passes between the program and the sequencer."""

from amaranth import Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import OPCODE_BITS, SEQUENCERS_OWN, WAIT_BITS, FieldWidths
from ....hw.core.instructions import Engine, Scalar
from ...common.records import Record
from ..ports import fields_layout

COUNTS = data.ArrayLayout(WAIT_BITS, len(Engine))


def body_layout(kind: type, widths: FieldWidths) -> data.StructLayout:
    """The fields that follow those that all instructions have."""
    members = fields_layout(kind, widths).members
    return Record({name: each for name, each in members.items() if name not in SEQUENCERS_OWN})


def instruction_layout(widths: FieldWidths, body_bits: int) -> data.StructLayout:
    assert body_bits >= body_layout(Scalar, widths).size
    registers = dict.fromkeys("xyzw", widths.register)
    return data.StructLayout({"opcode": OPCODE_BITS, "waits": COUNTS, **registers, "body": body_bits})


class Instructions(wiring.PureInterface):
    """Shows the `word` of instruction number `step` until it is `done`.

    The next is shown in the following cycle at the soonest, and the `target` of one that `jumps` after
    `Latencies.taken_branch` cycles.
    """

    valid: Signal
    step: Signal
    word: data.View
    done: Signal
    jumps: Signal
    target: Signal


def instruction_port(layout: data.Layout, step_bits: int) -> wiring.Signature:
    """`Instructions`, as the program sees them."""
    shown = {"valid": Out(1), "step": Out(step_bits), "word": Out(layout)}
    return wiring.Signature(shown | {"done": In(1), "jumps": In(1), "target": In(step_bits)})
