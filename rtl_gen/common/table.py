"""A smooth function, interpolated from a small table."""

from amaranth import Const, Module, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.tables import TABLE_GUARD_BITS, Table
from .block import Block, named, select
from .heap import BitHeap
from .product import add_product


class Interpolator(Block):
    """Evaluates a `Table`. Combinational."""

    x: Signal
    y: Signal

    def __init__(self, table: Table) -> None:
        self.table = table
        super().__init__(table.name, table, {"x": In(table.input_bits), "y": Out(signed(table.output_bits))})

    def build(self) -> Module:
        m, table = Module(), self.table
        offset, index = self.x[: table.offset_bits], self.x[table.offset_bits :]

        def coefficient(order: int, raised_by: int = 0) -> Signal:
            shape = signed(table.coefficient_bits(order) + bool(raised_by))
            return named(m, f"c{order}", select([Const(row[order] + raised_by, shape) for row in table.rows], index))

        slope = BitHeap(m, "slope", table.slope_product.b_bits)
        slope.add(coefficient(1))
        add_product(m, slope, "curve", table.curve_product, offset, coefficient(2))

        level = BitHeap(m, "level", table.output_bits + TABLE_GUARD_BITS)
        level.add(coefficient(0, raised_by=1 << (TABLE_GUARD_BITS - 1)))
        add_product(m, level, "rise", table.slope_product, offset, slope.total())
        m.d.comb += self.y.eq(level.total()[TABLE_GUARD_BITS:])
        return m
