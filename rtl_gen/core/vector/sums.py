"""Sums over the beats of a vector."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ....hw.core.vector_stages import sum_bits
from ....hw.formats.floats import FIXED_BITS
from ....hw.units.steps import SUM_LEVELS
from ...common.block import named, split
from ...common.heap import BitHeap
from ...common.scaling import shift_amount, shift_by
from ...common.stages import StagedBlock
from ..numbers import EXPONENT, normalize
from .params import VectorParams


class Summer(StagedBlock):
    """Adds each beat that `counts` to a sum, or `opens` a new one with it. `total` is the sum so far, rounded.

    The beat's `fixed` values are aligned to `top`, which never falls within a sum. Where it rises, the sum so far
    loses its lowest bits. A beat per cycle, whose inputs come in the step `start` and whose total in `write`.
    """

    counts: Signal
    opens: Signal
    fixed: Signal
    top: Signal
    total: Signal

    def __init__(self, params: VectorParams) -> None:
        self.form, self.bits = params.floats, sum_bits(params.widths)
        ports = {"counts": In(1), "opens": In(1), "fixed": In(params.lanes * FIXED_BITS), "top": In(EXPONENT)}
        ports |= {"total": Out(self.form.width)}
        super().__init__("vector_summer", (self.form, self.bits, params.lanes), params.schedules.sum, ports)

    def build(self) -> Module:
        m = Module()
        stages, heap = self.stages(m), BitHeap(m, "row_sum", self.bits)
        stages.make(counts=self.counts, opens=self.opens, top=self.top)
        for value in split(self.fixed, FIXED_BITS, is_signed=True):
            heap.add(value)
        heap.place_constant()
        for step in self.schedule.family("tree"):
            stages.enter(step, heap)
            heap.compress(SUM_LEVELS)

        earlier_top, earlier = Signal(EXPONENT, reset_less=True), Signal(signed(self.bits), reset_less=True)
        counts, top = stages["counts"], stages["top"]
        with m.If(counts):
            m.d.sync += earlier_top.eq(top)
        stages["rise"] = stages.compute("rise", _rise, top=stages["top"], earlier_top=earlier_top, bits=self.bits)
        stages["total_exponent"] = stages["top"] - self.form.headroom
        stages.enter("accumulate", heap)
        moved = stages.compute("moved", _moved_sum, earlier=earlier, rise=stages["rise"], opens=stages["opens"])
        heap.add(moved.as_unsigned())
        stages.make(total=stages.total(heap), live=Value.cast(1))
        with m.If(stages["counts"]):
            m.d.sync += earlier.eq(stages["total"])
        stages["rounded_total"] = normalize(stages, self.form)
        m.d.comb += self.total.eq(stages.at("write", "rounded_total"))
        return m


def _rise(m: Module, top: Value, earlier_top: Value, bits: int) -> Value:
    """How far a sum must move to meet a higher exponent."""
    return shift_amount(m, "amount", named(m, "distance", top - earlier_top)[:-1], bits, 0)


def _moved_sum(_: Module, earlier: Value, rise: Value, opens: Value) -> Value:
    """The sum so far at the new exponent, or zero."""
    return Mux(opens, 0, shift_by(earlier, rise, 0))
