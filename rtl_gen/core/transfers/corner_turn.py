"""Transposes small squares."""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, flag, named, place, register, split
from ...common.sram import Sram
from .lanes import rotated


class CornerTurn(Block):
    """Takes a square of `size` × `size` cells by rows, and gives it by columns. Column n has the tag of row n.

    `strobes` marks the bytes of `row` to write, and `ends_row` moves on to the next row. The columns come in
    successive cycles, from the second after the last row's, so rows never have to wait. Both sides stand
    still unless it `goes_on`.

    Flip-flops take seven times a macro's area, so two squares lie in `size` macros, each diagonal in one of them.
    """

    row: Signal
    strobes: Signal
    ends_row: Signal
    row_tag: Signal
    goes_on: Signal
    has_column: Signal
    column: Signal
    column_tag: Signal

    def __init__(self, size: int, cell_bytes: int, tag_bits: int) -> None:
        self.size, self.cell_bytes = size, cell_bytes
        line = size * cell_bytes
        ports = {"row": In(8 * line), "strobes": In(line), "ends_row": In(1), "row_tag": In(tag_bits)}
        ports |= {"goes_on": In(1), "has_column": Out(1), "column": Out(8 * line), "column_tag": Out(tag_bits)}
        super().__init__("corner_turn", (size, cell_bytes, tag_bits), ports)

    def build(self) -> Module:
        m, size, cell = Module(), self.size, self.cell_bytes
        # The top bit of each says which square.
        row, column = Signal(ceil_log2(size) + 1), Signal(ceil_log2(size) + 1)
        reads = named(m, "reads", self.goes_on & (row[-1] != column[-1]))
        m.d.sync += [row.eq(row + (self.ends_row & self.goes_on)), column.eq(column + reads)]

        cells = split(rotated(m, "skewed", self.row, row[:-1], -8 * cell), 8 * cell)
        marks = split(rotated(m, "skewed_strobes", self.strobes, row[:-1], -cell), cell)
        banks = []
        for at in range(size):
            inputs = {"we": marks[at].any(), "waddr": row, "wdata": cells[at]} | (
                {"wstrb": marks[at]} if cell > 1 else {}
            )
            address = Cat((at - column[:-1])[: len(column) - 1], column[-1])
            bank = Sram(2 * size, 8 * cell, strobes=cell > 1)
            banks.append(place(m, f"bank{at}", bank, re=reads, raddr=address, **inputs).rdata)
        tags = Sram(2 * size, len(self.row_tag))
        place(m, "tags", tags, we=self.ends_row, waddr=row, wdata=self.row_tag, re=reads, raddr=column)
        m.d.comb += [
            self.has_column.eq(flag(m, "has_read", reads, self.goes_on)),
            self.column.eq(rotated(m, "straight", Cat(banks), register(m, "skew", column[:-1], reads), 8 * cell)),
            self.column_tag.eq(tags.rdata),
        ]
        return m
