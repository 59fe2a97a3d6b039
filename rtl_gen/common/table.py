"""A smooth function, interpolated from a small table."""

from amaranth import Const, Module, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.tables import TABLE_GUARD_BITS, Table
from ...hw.units.stages import Schedule, for_area
from ...hw.units.steps import table_steps
from .block import select
from .heap import BitHeap
from .staged_products import add_product_in_steps
from .stages import StagedBlock, Stages


class Interpolator(StagedBlock):
    """Evaluates a `Table`, from the step `lookup` to the step `rise_add`.

    `schedule` has the `table_steps`. Without one, it is combinational.
    """

    x: Signal
    y: Signal

    def __init__(self, table: Table, schedule: Schedule | None = None) -> None:
        self.table = table
        ports = {"x": In(table.input_bits), "y": Out(signed(table.output_bits))}
        super().__init__(table.name, table, (schedule or for_area(table_steps(table))).part(table.name), ports)

    def build(self) -> Module:
        m, table = Module(), self.table
        stages = self.stages(m)
        stages.make(offset=self.x[: table.offset_bits], index=self.x[table.offset_bits :])
        stages.run("lookup", self._coefficients)

        stages.enter("curve_rows")
        slope = BitHeap(m, "slope", table.slope_product.b_bits)
        slope.add(stages["c1"])
        add_product_in_steps(stages, slope, "curve", table.curve_product, stages["offset"], stages["c2"])
        stages["slope"] = stages.total(slope)

        stages.enter("rise_rows")
        level = BitHeap(m, "level", table.output_bits + TABLE_GUARD_BITS)
        level.add(stages["c0"])
        add_product_in_steps(stages, level, "rise", table.slope_product, stages["offset"], stages["slope"])
        m.d.comb += self.y.eq(stages.total(level)[TABLE_GUARD_BITS:])
        return m

    def _coefficients(self, _: Module, index: Value) -> dict[str, Value]:
        """A table's row. The first coefficient includes the half that rounds the result."""

        def coefficient(order: int, raised_by: int = 0) -> Value:
            shape = signed(self.table.coefficient_bits(order) + bool(raised_by))
            return select([Const(row[order] + raised_by, shape) for row in self.table.rows], index)

        return {"c0": coefficient(0, 1 << (TABLE_GUARD_BITS - 1)), "c1": coefficient(1), "c2": coefficient(2)}


def interpolate(stages: Stages, table: Table, x: Value) -> Value:
    """`x` comes in the first of the table's steps. The result is in the last, which is then the present step."""
    stages.enter(f"{table.name}_rise_add")
    return stages.place(table.name, Interpolator(table, stages.schedule), table.name, x=x).y
