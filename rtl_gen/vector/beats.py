"""What travels down the vector engine's pipeline: one row of one instruction."""

from amaranth import Shape, Value
from amaranth.lib import data, wiring

from ...hw.core.chip_sizes import row_address_bits
from ...hw.core.isa import MAC_TARGETS, Finish, Packing, Source, Target, code_bits
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..common.block import is_any
from ..common.records import record, stream_in
from .numbers import EXPONENT


def place_fields(machine: Machine) -> dict[str, int | Shape]:
    """Where a row lies in its vector. `live` counts its lanes that hold elements."""
    row = machine.index_bits - ceil_log2(machine.lanes)
    return {"row": row, "live": machine.lanes.bit_length(), "last_row": 1}


def result_control(machine: Machine) -> data.StructLayout:
    """What the second stage needs. A reduction's total goes to `lane` of the row at `address`."""
    return record(
        **place_fields(machine),
        step=machine.step_bits,
        finish=code_bits(Finish),
        target=code_bits(Target),
        address=row_address_bits(machine),
        lane=ceil_log2(machine.lanes),
        point=ceil_log2(FIXED_BITS),
    )


def beat_layout(machine: Machine) -> data.StructLayout:
    widths, fields = dict(machine.vector_widths), dict(result_control(machine).members)
    for name in "abc":
        fields |= {
            f"{name}_source": code_bits(Source),
            f"{name}_address": row_address_bits(machine),
            f"{name}_lane": ceil_log2(machine.lanes),
            f"{name}_scalar": 1,
        }
    fields |= {f"{name}_constant": machine.floats.width for name in "bc"}
    fields |= {name: widths[name] for name in ("subtract", "parameter_point", "slide", "waits")}
    return data.StructLayout({**fields, "packing": code_bits(Packing)})


def sent_layout(machine: Machine) -> data.StructLayout:
    """A row for another unit, as integers that a mantissa with the exponent `top` would fill."""
    return record(
        **place_fields(machine),
        target=code_bits(Target),
        address=row_address_bits(machine),
        fixed=machine.lanes * FIXED_BITS,
        top=EXPONENT,
    )


def goes_to_array(machine: Machine, target: Value) -> Value:
    return is_any(target, MAC_TARGETS) if machine.params.expert_activations == "mxfp8" else target == Target.MAC


def window_layout(machine: Machine) -> data.StructLayout:
    return record(positions=machine.positions.bit_length())


def program_inlets(machine: Machine) -> dict[str, wiring.Member]:
    """Where a streaming chip's vector thread takes its program in."""
    layouts = {"instructions": record(**dict(machine.vector_widths)), "windows": window_layout(machine)}
    return {name: stream_in(layout) for name, layout in layouts.items() if machine.streams}
