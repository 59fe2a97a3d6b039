"""A sweep as one self-contained web page."""

from itertools import chain, islice

import numpy as np

from ..flows import SweepResult
from ..flows.sweeps.results import SweepPoint
from .pages import render
from .sweep_files import design_file, measured_names, verdict
from .sweeps import label_of, point_command, summary

MOST_ROWS = 2000


def _shown(result: SweepResult) -> list[SweepPoint]:
    """Those that were built come first, then the rest of the front, and then those within the constraints."""
    points = result.points
    allowed = points.within_constraints()
    order = chain(
        (point.number for point in result.pareto if point.measured),
        (point.number for point in result.pareto),
        *(np.flatnonzero(chosen)[: 2 * MOST_ROWS].tolist() for chosen in (allowed, ~allowed)),
    )
    return [points[number] for number in islice(dict.fromkeys(order), MOST_ROWS)]


def sweep_page(result: SweepResult, svg: str) -> str:
    measured = measured_names(result)
    # Each measured figure stands beside its prediction.
    columns = [(name, is_measured) for name in result.points.metrics for is_measured in (False, True)]
    columns = [(name, is_measured) for name, is_measured in columns if name in measured or not is_measured]
    return render(
        "sweep.html",
        result=result,
        svg=svg,
        rows=_shown(result),
        columns=columns,
        summary=summary(result),
        label_of=label_of,
        verdict=verdict,
        command=point_command,
        design_file=design_file,
    )
