"""One operand of the multiply-add."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import row_address_bits
from ...hw.core.isa import Source, code_bits
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, named, place, select
from ..common.records import record
from ..common.sram import Sram
from .numbers import constant, elements


def write_layout(machine: Machine) -> data.StructLayout:
    """A row on its way into the scratch memory."""
    return record(valid=1, address=row_address_bits(machine), row=machine.row_bits)


class OperandPort(Block):
    """A copy of the scratch memory, the rows that it does not yet show, and the choice of a row or one element.

    `next_address` is read in every cycle, so the macro is behind by only the `pending` and the `written` row.
    A row per cycle, which shows a cycle after its `next_address`.
    """

    writing: Any
    pending: Any
    written: Any
    next_read: Signal
    next_address: Signal
    source: Signal
    address: Signal
    scalar: Signal
    lane: Signal
    other_row: Signal
    constant: Signal
    is_pending: Signal
    row: Signal

    def __init__(self, machine: Machine, depth: int) -> None:
        self.machine, self.depth = machine, depth
        address, row = In(row_address_bits(machine)), machine.row_bits
        ports = dict.fromkeys(("writing", "pending", "written"), In(write_layout(machine))) | {
            "next_read": In(1),
            "next_address": address,
            "source": In(code_bits(Source)),
            "address": address,
            "scalar": In(1),
            "lane": In(ceil_log2(machine.lanes)),
            "other_row": In(row),
            "constant": In(machine.floats.width),
            "is_pending": Out(1),
            "row": Out(row),
        }
        super().__init__("operand", (machine, depth), ports)

    def build(self) -> Module:
        m, machine, form = Module(), self.machine, self.machine.floats
        sram = place(m, "scratch", Sram(self.depth, machine.row_bits), re=self.next_read, raddr=self.next_address)
        held = self.writing.address < self.depth if self.depth < 1 << len(self.address) else 1
        m.d.comb += [sram.we.eq(self.writing.valid & held), sram.waddr.eq(self.writing.address)]
        m.d.comb += sram.wdata.eq(self.writing.row)

        in_scratch = named(m, "in_scratch", self.source == Source.SCRATCH)
        m.d.comb += self.is_pending.eq(in_scratch & self.pending.valid & (self.pending.address == self.address))
        stored = Mux(self.written.valid & (self.written.address == self.address), self.written.row, sram.rdata)
        newest = Mux(self.is_pending, self.pending.row, stored[: machine.row_bits])
        row = named(m, "chosen_row", Mux(in_scratch, newest, self.other_row))
        element = Mux(self.source == Source.CONSTANT, self.constant, select(elements(form, row), self.lane))
        element = named(m, "element", Mux(self.source == Source.ZERO, constant(form, 0), element))
        m.d.comb += self.row.eq(Mux(self.scalar, element.replicate(machine.lanes), row))
        return m
