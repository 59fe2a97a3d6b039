"""The cost model's errors as a plot."""

from collections.abc import Sequence

from ..flows.prediction_checks import PredictionCheck
from .drawing import BLUE, GREY, ORANGE, new_plot, svg_text


def prediction_plot(checks: Sequence[PredictionCheck], cycle_limit: float, area_limit: float) -> str:
    """SVG text. The chips are numbered from 1."""
    figure, axes = new_plot(2.8)
    numbers = range(1, len(checks) + 1)
    series = (
        ("cycles against simulation", BLUE, "o", cycle_limit, [check.cycle_error for check in checks]),
        ("area against synthesis", ORANGE, "s", area_limit, [check.area_error for check in checks]),
    )
    axes.axhline(0, color=GREY, linewidth=0.5)
    for label, colour, marker, limit, errors in series:
        axes.plot(numbers, errors, marker, color=colour, label=f"{label} (limit {limit:.0%})")
        for bound in (-limit, limit):
            axes.axhline(bound, color=colour, linestyle="--", linewidth=0.8)
    axes.set(xticks=numbers, xlabel="chip", ylabel="predicted is off by")
    axes.yaxis.set_major_formatter("{x:+.1%}")
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return svg_text(figure)
