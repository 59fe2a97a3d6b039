"""The steps that round a row of the scratchpad for a unit. A step's cost is about the rows that a register holds."""

from ..units.mac_stages import stage_ns
from ..units.stages import FEWEST_STAGES, Schedule, Step, cut_within, for_area
from ..units.steps import tournament_steps
from .instructions import ROW

_STEPS = (
    Step("land", 0.0),
    *tournament_steps("largest", ROW, 1.1),
    *(Step("top", 0.29), Step("distance", 0.34, 1.1), Step("shift", 0.4, 1.1), Step("round", 0.4)),
)


def rounding_schedule(pipeline: int) -> Schedule:
    """A row lands at the very end of its cycle. Whoever takes the result ends the last stage."""
    return for_area(_STEPS) if pipeline <= FEWEST_STAGES else cut_within(_STEPS, stage_ns(pipeline), ("land",))
