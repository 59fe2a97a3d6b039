"""What follows the multiply-add."""

from typing import NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from ....hw.core.instructions import FUNCTIONS, REDUCTIONS, Finish
from ....hw.core.vector_stages import BRANCH_STEP
from ....hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN
from ....hw.units.stages import Schedule
from ...common.block import flag, is_any, named, place, register, resized, split
from ...common.stages import Stages
from ..numbers import EXPONENT, elements, parts
from .beats import ARRAY_TARGETS, finish_layout
from .lanes import FixedLane, FunctionLane
from .largest import Largest
from .params import VectorParams
from .sums import Summer

INTEGER_FINISHES = (Finish.FIX, Finish.PICK)


class BeatStages(Stages):
    """The stages that a beat passes from the cycle after it `starts`. Nothing stalls it, so they have no enables."""

    def __init__(self, m: Module, params: VectorParams, starts: Value, finishing: data.View) -> None:
        schedule: Schedule = params.schedules.main
        super().__init__(m, schedule, self.always(schedule))
        self.params, self._valid = params, [flag(m, "has_operands", starts, 1)]
        for cut in schedule.cuts:
            self._valid.append(flag(m, f"valid_after_{cut}", self._valid[-1], 1))
        self["beat"] = register(m, "beat", finishing, 1)

    @property
    def valid(self) -> Value:
        return self.valid_in(self.schedule.stage_of(self.step))

    @property
    def beat(self) -> data.View:
        return self.beat_in(self.schedule.stage_of(self.step))

    def valid_in(self, stage: int) -> Value:
        return self._valid[stage]

    def beat_in(self, stage: int) -> data.View:
        return data.View(finish_layout(self.params), self.in_stage("beat", stage))


class Finished(NamedTuple):
    """A beat's results in the cycle of its write. `words` has a reduction's result in every lane."""

    words: Value
    largest: Largest
    saturates: Value


def finish(stages: BeatStages) -> Finished:
    """Applies each beat's finish to its `computed` elements.

    It also makes `top`, and `unfinished`: the elements, or for an integer or the array the integers that a mantissa
    with the exponent `top` would fill.
    """
    m, params, form = stages.m, stages.params, stages.params.floats
    _find_top(stages)
    stages.enter("fixed")
    lanes = enumerate(elements(form, stages["computed"]))
    stages["fixed"] = Cat(place(m, f"fixed{at}", FixedLane(form), x=x, top=stages["top"]).fixed for at, x in lanes)

    stages.enter(BRANCH_STEP)
    beat, computed, fixed = stages.beat, elements(form, stages["computed"]), split(stages["fixed"], FIXED_BITS)
    words = Cat(resized(x, FIXED_BITS) for x in computed)
    stages["unfinished"] = stages.compute(
        "unfinished", _either_row, choice=stages["takes_fixed"], first=stages["fixed"], second=words
    )
    kinds = {"exp2": stages["exp2"], "root": named(m, "root", beat.finish == Finish.RSQRT)}
    functions = [
        place(m, f"function{at}", FunctionLane(form, stages.schedule), x=x, fixed=own, live=beat.live[at], **kinds)
        for at, (x, own) in enumerate(zip(computed, fixed, strict=True))
    ]
    opens = named(m, "opens", beat.in_first_row & ~beat.part.any())
    counts = named(m, "counts", stages.valid & stages["sums"] & ~beat.surveys)
    summer = place(m, "summer", Summer(params), counts=counts, opens=opens, fixed=stages["fixed"], top=stages["top"])
    ranks = named(m, "ranks_elements", stages.valid & (beat.finish == Finish.MAX))
    largest = Largest(params)
    place(m, "search", largest, ranks_elements=ranks, opens=opens, words=stages["unfinished"], live=beat.live)
    stages.make(applies=is_any(beat.finish, FUNCTIONS), reduces=is_any(beat.finish, REDUCTIONS))

    stages.enter("function_limit")
    stages["functions"] = Cat(resized(each.result, FIXED_BITS) for each in functions)
    stages.enter("write")
    total = named(m, "total", resized(Mux(stages["sums"], summer.total, largest.maximum), FIXED_BITS))
    choices = {name: stages[name] for name in ("applies", "reduces", "functions", "unfinished")}
    saturates = stages.valid & stages.beat.closes_row & ~stages["applies"] & stages["row_saturates"]
    return Finished(stages.compute("words", _finished_words, total=total, **choices), largest, saturates)


def _find_top(stages: BeatStages) -> None:
    """Makes `top`, the exponent to which a beat's elements are aligned.

    For a sum or a block it is the highest exponent so far. For an integer or an exponential it is fixed.
    """
    m, params, form = stages.m, stages.params, stages.params.floats
    stages.enter("highest0")
    # With a single stage this search is on the chip's longest path.
    is_urgent = not stages.schedule.cuts
    exponents = [parts(form, x)[1] for x in elements(form, stages["computed"])]
    for step in stages.schedule.family("highest"):
        exponents = stages.heats("highest", exponents, step, is_urgent=is_urgent)

    stages.enter("top")
    beat, earlier = stages.beat, Signal(EXPONENT, name="earlier_top", reset_less=True)
    fixes = named(m, "fixes", is_any(beat.finish, INTEGER_FINISHES))
    stages.make(sums=beat.finish == Finish.SUM, exp2=beat.finish == Finish.EXP2)
    stages["takes_fixed"] = fixes | is_any(beat.target, ARRAY_TARGETS)
    continues = ~beat.opens_row | stages["sums"] & ~beat.in_first_row
    highest = stages.winner(
        "highest",
        [*exponents, named(m, "carried_top", Mux(continues, earlier, FLOAT_EXPONENT_MIN))],
        is_urgent=is_urgent,
    )
    given = form.headroom - Mux(stages["exp2"], form.fraction_bits, beat.point)
    stages["top"] = named(m, "top", Mux(fixes | stages["exp2"], given, highest), EXPONENT)
    with m.If(stages.valid):
        m.d.sync += earlier.eq(highest)

    limit = named(m, "highest_allowed", Mux(fixes, form.headroom - beat.point, FLOAT_EXPONENT_MAX - 1))
    stages["row_saturates"] = so_far = Signal(name="row_saturates")
    before = register(m, "row_saturated", so_far, stages.valid) & ~beat.opens_row if params.parts > 1 else 0
    m.d.comb += so_far.eq(Cat(each > limit for each in exponents).any() | before)


def _either_row(_: Module, choice: Value, first: Value, second: Value) -> Value:
    """One of two rows."""
    return Mux(choice, first, second)


def _finished_words(
    _: Module, reduces: Value, applies: Value, total: Value, functions: Value, unfinished: Value
) -> Value:
    """The result of a beat's finish."""
    return Mux(applies, functions, Mux(reduces, total.replicate(len(functions) // len(total)), unfinished))
