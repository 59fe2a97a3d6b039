"""What follows the multiply-add."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import FUNCTIONS, REDUCTIONS, Finish
from ....hw.formats.blocks import ceil_div
from ....hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_MAX, FloatFormat
from ...common.block import Block, is_any, named, place, register, split
from ...common.scaling import largest
from ..numbers import EXPONENT, elements, parts
from .beats import finish_layout
from .lanes import FixedLane, FunctionLane
from .params import VectorParams
from .reducer import Reducer

INTEGER_FINISHES = (Finish.FIX, Finish.PICK)
# The search for the highest exponent begins before this stage, among so many lanes, which evens the two stages out.
EXPONENT_GROUP = 4


def highest_exponents(m: Module, form: FloatFormat, results: Sequence[Value]) -> Value:
    groups = (results[first : first + EXPONENT_GROUP] for first in range(0, len(results), EXPONENT_GROUP))
    return Cat(largest(m, f"exponent{at}", [parts(form, x)[1] for x in group]) for at, group in enumerate(groups))


class Finisher(Block):
    """Applies a beat's finish to its `computed` elements, whose `highest_exponents` come with them.

    `words` is the result, with a reduction's in every lane. `fixed` has the elements as the integers that a mantissa
    with the exponent `top` would fill. A beat per cycle, whose results show in the same cycle.
    """

    valid: Signal
    beat: data.View
    computed: Signal
    exponents: Signal
    words: Signal
    fixed: Signal
    top: Signal
    largest: Signal
    largest_lane: Signal
    saturates: Signal

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        ports = {
            "valid": In(1),
            "beat": In(finish_layout(params)),
            "computed": In(params.lanes * params.floats.width),
            "exponents": In(ceil_div(params.lanes, EXPONENT_GROUP) * EXPONENT.width),
            "words": Out(params.lanes * FIXED_BITS),
            "fixed": Out(params.lanes * FIXED_BITS),
            "top": Out(EXPONENT),
            "largest": Out(signed(FIXED_BITS)),
            "largest_lane": Out(params.lane_bits),
        }
        ports |= {"saturates": Out(1)} if params.reports_saturations else {}
        super().__init__("vector_finisher", params, ports)

    def build(self) -> Module:
        m, form, beat = Module(), self.params.floats, self.beat
        reducer = place(m, "reducer", Reducer(self.params), valid=self.valid, beat=beat, elements=self.computed)
        exp2, root = named(m, "exp2", beat.finish == Finish.EXP2), named(m, "root", beat.finish == Finish.RSQRT)
        fixes, reduces, applies = (
            named(m, name, is_any(beat.finish, finishes))
            for name, finishes in {"fixes": INTEGER_FINISHES, "reduces": REDUCTIONS, "applies": FUNCTIONS}.items()
        )
        earlier = reducer.earlier_exponent
        if self.params.parts > 1:
            earlier = Mux(beat.opens_row, earlier, register(m, "row_top", self.top, self.valid))
        highest = largest(m, "highest", [*split(self.exponents, EXPONENT.width, is_signed=True), earlier])
        m.d.comb += self.top.eq(Mux(fixes | exp2, form.headroom - Mux(exp2, form.fraction_bits, beat.point), highest))
        if self.params.reports_saturations:
            self._report_saturations(m, Mux(fixes, form.headroom - beat.point, FLOAT_EXPONENT_MAX - 1), applies)

        all_fixed, words = [], []
        for at, x in enumerate(elements(form, self.computed)):
            fixed = place(m, f"fixed{at}", FixedLane(form), x=x, top=self.top).fixed
            function = FunctionLane(form)
            place(m, f"function{at}", function, x=x, fixed=fixed, exp2=exp2, root=root, live=beat.live[at])
            unreduced = Mux(applies, function.result, Mux(fixes, fixed.as_unsigned(), x))
            words.append(named(m, f"word{at}", Mux(reduces, reducer.total, unreduced)))
            all_fixed.append(fixed)
        m.d.comb += [
            self.fixed.eq(Cat(all_fixed)),
            self.words.eq(Cat(words)),
            reducer.fixed.eq(self.fixed),
            reducer.top.eq(self.top),
            self.largest.eq(reducer.largest),
            self.largest_lane.eq(reducer.largest_lane),
        ]
        return m

    def _report_saturations(self, m: Module, limit: Value, applies: Value) -> None:
        limit = named(m, "highest_allowed", limit)
        passes = Cat(each > limit for each in split(self.exponents, EXPONENT.width, is_signed=True)).any()
        so_far = Signal(name="row_saturates")
        earlier = (
            register(m, "row_saturated", so_far, self.valid) & ~self.beat.opens_row if self.params.parts > 1 else 0
        )
        m.d.comb += [
            so_far.eq(passes | earlier),
            self.saturates.eq(self.valid & self.beat.closes_row & ~applies & so_far),
        ]
