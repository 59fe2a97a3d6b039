"""The steps of the vector engine. A step's cost is about the words in each lane that a register after it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..formats.blocks import ceil_log2
from ..formats.floats import FIXED_BITS, FloatFormat
from ..units.mac_stages import stage_ns
from ..units.stages import FEWEST_CORE_STAGES, FEWEST_STAGES, Schedule, Step, balance, cut_within, for_area
from ..units.steps import ADDER_LEVEL_NS, SUM_LEVELS, adder_levels, product_steps, table_steps
from .encoding import FieldWidths
from .instructions import ROW

# The registers are placed for the widest engine, so that latencies depend on nothing but the depth.
_WIDEST = FloatFormat(24)
_NORMALIZING = (Step("length", 0.3, 1.5), Step("shift", 0.33, 1.2), Step("round", 0.3))
# It includes the scratchpad's own multiplexers and set-up time.
_WRITE = Step("write", 0.35)
# The branches leave the main steps in the stage of this one.
BRANCH_STEP = "function_argument"

_MAIN = (
    Step("operand", 1.7, 3),
    Step("spread", 0.15, 3),
    *(step._replace(name=f"lane_{step.name}") for step in product_steps("product", _WIDEST.product, beside=1.5)),
    Step("lane_align", 0.33, 2.5),
    Step("lane_add", 0.3, 1.5),
    *(step._replace(name=f"lane_{step.name}") for step in _NORMALIZING),
    Step("highest0", 0.3),
    Step("highest1", 0.3),
    Step("top", 0.4),
    Step("fixed", 0.6, 2),
    Step(BRANCH_STEP, 0.1, 2.5),
    *(step._replace(name=f"function_{step.name}") for step in table_steps(_WIDEST.table, beside=1.5)),
    Step("function_limit", 0.1, 2),
    _WRITE,
)
_SUM = (
    *(Step(f"tree{at}", SUM_LEVELS * ADDER_LEVEL_NS, 8 / 2**at) for at in range(adder_levels(ROW) // SUM_LEVELS)),
    Step("accumulate", 0.75),
    *_NORMALIZING,
)
_LARGEST = (
    Step("key", 0.15, ROW),
    *(Step(f"heat{at}", 0.45, ROW >> at + 1) for at in range(ceil_log2(ROW))),
    Step("best", 0.45),
)
_FP8 = (Step("round", 0.3), Step("size", 0.6), Step("span", 0.75), Step("keep", 0.6), Step("sign", 0.6))


def sum_bits(widths: FieldWidths) -> int:
    """A sum has no more elements than a length can count, or than the scratchpad holds."""
    return FIXED_BITS + min(widths.count + 1, widths.address + ceil_log2(ROW))


@dataclass(frozen=True)
class VectorSchedules:
    """`main` runs from the operands to the write, through the functions.

    `sum` and `largest` branch off it at their `start`, and take as many stages to their `write`. `fp8` rounds a
    block for the array, and is placed so that it ends with the write too.
    """

    main: Schedule
    sum: Schedule
    largest: Schedule
    fp8: Schedule

    def held_words(self, lanes: int) -> float:
        """Estimates the words in all registers but those after each schedule's first step."""

        def cost(schedule: Schedule) -> float:
            return sum(step.cost for step in schedule.estimates[1:] if step.name in schedule.cuts)

        waits = len(self.main.family("wait")) * _MAIN[-2].cost
        return lanes * (cost(self.main) + waits + (cost(self.sum) + cost(self.largest)) / ROW)

    @property
    def unwritten_rows(self) -> int:
        """The results that are ready and that the scratchpad does not yet show. With one stage, its bypass does."""
        return (self.write - self.forward + 1) * (self.write > 1)

    @property
    def write(self) -> int:
        """The cycles from the start of a beat to its write."""
        return 1 + len(self.main.cuts)

    @property
    def forward(self) -> int:
        """The cycles from the start of a beat to the start of one that takes its multiply-add's result."""
        return 1 + self.main.stage_of("lane_round")


@cache
def vector_schedules(pipeline: int) -> VectorSchedules:
    def cut(steps: Sequence[Step], *fixed_cuts: str) -> Schedule:
        is_least = pipeline <= FEWEST_STAGES
        schedule = (
            for_area(steps, *fixed_cuts) if is_least else cut_within(tuple(steps), stage_ns(pipeline), fixed_cuts)
        )
        return replace(schedule, stalls=False)

    main = cut(_MAIN, *["highest0" if pipeline <= FEWEST_STAGES else "operand"] * (pipeline > FEWEST_CORE_STAGES))
    first = main.stage_of(BRANCH_STEP)
    before = _MAIN[: main.steps.index(BRANCH_STEP)]
    start = Step("start", sum(step.ns for step in before if main.stage_of(step.name) == first), ROW)
    total, largest = (cut((start, *steps, _WRITE)) for steps in (_SUM, _LARGEST))
    cuts = max(len(main.cuts) - first, len(total.cuts), len(largest.cuts))
    # Few chips round to MXFP8, so it makes do with the stages that there are.
    delays = tuple((step.name, step.ns) for step in (start, *_FP8, _WRITE))
    even = balance(delays, min(cuts + 1, len(delays)), ())
    fp8 = replace(main, steps=even.steps, cuts=even.cuts[:-1], estimates=even.estimates)
    return VectorSchedules(_padded(main, first + cuts), _padded(total, cuts), _padded(largest, cuts), fp8)


def _padded(schedule: Schedule, cuts: int) -> Schedule:
    """Returns the schedule with registers added before its last step, so that it has so many `cuts`."""
    waits = tuple(f"wait{at}" for at in range(cuts - len(schedule.cuts)))
    return replace(schedule, steps=(*schedule.steps[:-1], *waits, schedule.steps[-1]), cuts=schedule.cuts + waits)
