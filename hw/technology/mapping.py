"""The names of the ways to map a design to cells, which synthesis and the cost model share."""

from typing import Literal, get_args

from .cells import DEFAULT_CLOCK_MHZ

RecipeName = Literal["area", "speed", "baseline"]
# In the order that a clock tries them.
EffortName = Literal["none", "medium", "high"]


def efforts_of(recipe: RecipeName) -> tuple[EffortName, ...]:
    return get_args(EffortName) if recipe == "area" else ("none",)


def allows_effort(clock_mhz: float) -> bool:
    """Up to the default clock, the `area` recipe gives its smallest gates, even if they are too slow."""
    return clock_mhz > DEFAULT_CLOCK_MHZ
