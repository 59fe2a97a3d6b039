"""What travels down the vector engine's stages with each beat."""

from amaranth import Cat, Value
from amaranth.lib import data

from ....hw.core.instructions import ROW, Finish, Target
from ....hw.formats.floats import FloatFormat
from ...common.records import Record
from .params import VectorParams

ARRAY_TARGETS = (Target.TOKEN_VECTORS, Target.REPEAT_VECTORS)
# The parts of a beat that have an address.
ADDRESSED = ("a", "b", "c", "finishing")


def operand_layout(floats: FloatFormat, address_bits: int) -> data.StructLayout:
    """An operand is read, or is the `constant`, or else stays as it was in the beat before.

    `lane` is that of the element to broadcast, or the first of the beat's own.
    """
    members = {"reads": 1, "address": address_bits, "lane": range(ROW), "broadcasts": 1}
    return data.StructLayout(members | {"is_constant": 1, "constant": floats.width})


def finish_layout(params: VectorParams) -> data.StructLayout:
    """What the steps after the operands' need to know of a beat."""
    widths = params.widths
    members = {
        "finish": Finish,
        "target": Target,
        "point": widths.small,
        "mxfp8": int(params.mxfp8),
        "live": params.lanes,
        "part": range(params.parts),
        # A beat that surveys only looks for its row's highest exponent.
        "surveys": 1,
        "opens_row": 1,
        "closes_row": 1,
        "in_first_row": 1,
        "closes_command": 1,
        # A row of the scratchpad, or a line of the activations or the window.
        "address": widths.address,
        "written_parts": params.parts,
        # A reduction's element, or the window's bank.
        "lane": range(ROW),
        "batch_lane": range(params.mac.batch),
        "segment": range(len(params.mac.segments)),
        "token": range(params.tokens),
        "rank": range(params.ranks + 1),
        "first_pick": params.pick_bits,
        "opens_pick": 1,
    }
    return Record(members)


def beat_layout(params: VectorParams) -> data.StructLayout:
    """`place` counts the beats that lie before this one in its vector."""
    operands = dict.fromkeys("abc", operand_layout(params.floats, params.widths.address))
    place_bits = params.widths.count + 1 - params.lane_bits
    members = {
        "subtract": 1,
        "nibbles": int(params.reads_nibbles),
        "takes_picks": 1,
        "place": place_bits,
        "finishing": finish_layout(params),
    }
    return data.StructLayout(operands | members)


def walked_layout(params: VectorParams) -> data.StructLayout:
    """A beat whose addresses each still lack `index + steps * row_step`."""
    terms = data.StructLayout(dict.fromkeys(("index", "steps", "row_step"), params.widths.address))
    return data.StructLayout({"beat": beat_layout(params), **dict.fromkeys(ADDRESSED, terms)})


def gated(bits: Value, enable: Value) -> Value:
    return bits & enable.replicate(len(bits))


def spread(bits: Value, count: int) -> Value:
    """Each bit, so many times."""
    return Cat(bit.replicate(count) for bit in bits)
