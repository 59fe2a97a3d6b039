"""The steps of a MAC array. The generator and the cost model both read them."""

from functools import cache
from itertools import groupby
from typing import Self

from .mac import MacParams
from .stages import FEWEST_CORE_STAGES, FEWEST_STAGES, Schedule, Step, balance, for_area, pipeline_choice
from .steps import ADDER_LEVEL_NS, adder_levels, tournament_steps, words_left

# Levels of full adders inside a step. Before these, a tree is too wide to be worth a register.
INPUT_SUM_LEVELS, SELECT_LEVELS = 7, 4
# The zero point's product and the constant join a dot product's tree after `select`.
_LATE_WORDS = 4
_MACRO_NS = 0.7
_FEWEST_CUTS = {1: ("accumulate",), 2: ("dot", "accumulate"), 3: ("dot", "accumulate", "round")}


class CoreMacParams(MacParams):
    """An array whose inputs come from macros, late in their cycle. It has the same stages, and cuts them sooner."""

    pipeline: int = pipeline_choice(FEWEST_CORE_STAGES)

    @classmethod
    def of(cls, params: MacParams) -> Self:
        return cls(**params.model_dump())


def tree_words(params: MacParams) -> int:
    """How many words of a whole segment are still to be added after `select`."""
    return words_left(2 * len(params.segments[0]), SELECT_LEVELS) + (_LATE_WORDS if params.has_int4 else 1)


def step_delays_ns(params: MacParams) -> dict[str, float]:
    """Rough delays on Nangate45, mapped for speed. They only place the registers."""
    words = 2 * len(params.segments[0])
    input_levels = min(INPUT_SUM_LEVELS, adder_levels(words // 2 + 1)) if params.has_int4 else 0
    return {
        "decode": 0.45 * params.has_mxfp8 + _MACRO_NS * isinstance(params, CoreMacParams),
        "multiples": max(0.35, input_levels * ADDER_LEVEL_NS),
        "select": 0.25 + min(SELECT_LEVELS, adder_levels(words)) * ADDER_LEVEL_NS,
        **{f"tree{level}": ADDER_LEVEL_NS for level in range(adder_levels(tree_words(params)))},
        "dot": 0.3,
        "booth": 0.55,
        # The product's tree ends in `lead0`, however few the segments.
        **{step.name: step.ns for step in tournament_steps("lead", max(2, len(params.segments)))},
        "product": 0.3,
        "align": 0.36,
        "accumulate": 0.75,
        "length": 0.28,
        "top": 0.2,
        **{step.name: step.ns for step in tournament_steps("largest", params.cols)},
        "share": 0.21,
        "distance": 0.34,
        "shift": 0.26,
        "round": 0.27,
    }


def mac_schedule(params: MacParams) -> Schedule:
    """Places the array's registers. With more than the fewest stages, the accumulator's loop has one to itself."""
    delays = step_delays_ns(params)
    if params.pipeline <= FEWEST_STAGES:
        return for_area((Step(*each) for each in delays.items()), *_FEWEST_CUTS[params.pipeline])
    return balance(tuple(delays.items()), params.pipeline, ("align", "accumulate"))


@cache
def stage_ns(pipeline: int) -> float:
    """The rough delay of the default array's longest stage. Other units with this `pipeline` keep within it."""
    params = MacParams(pipeline=pipeline)
    delays = step_delays_ns(params)
    stages = groupby(delays, key=mac_schedule(params).stage_of)
    return round(max(sum(delays[step] for step in steps) for _, steps in stages), 6)
