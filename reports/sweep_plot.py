"""A sweep's first objective against each of the others."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..flows import SweepResult
from ..flows.sweeps.metrics import METRICS
from ..hw.technology.cells import NANO_KPU
from .drawing import BLUE, GREEN, GREY, ORANGE, PALE, WIDTH_INCHES, saved
from .figures import fine_figure
from .sweeps import recipe_note

# More dots than these hide each other, and make a file large.
_MOST_DOTS, _MOST_VECTOR_DOTS = 20_000, 300
_DPI = 150


def pareto_images(result: SweepResult) -> tuple[bytes, str]:
    """As PNG and as SVG."""
    across, *others = result.objectives
    figure = Figure(figsize=(WIDTH_INCHES, 1 + 3.8 * len(others)), layout="constrained")
    panels = figure.subplots(len(others), squeeze=False)[:, 0]
    for axes, up in zip(panels, others, strict=True):
        _panel(axes, result, across, up)
    panels[0].set_title(result.name, parse_math=False, loc="left")
    if result.kind != "system" or "area_mm2" in result.objectives:
        panels[0].set_title(recipe_note(result), loc="right", size=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return saved(figure, "png", _DPI), saved(figure, "svg", _DPI).decode()


def _panel(axes: Axes, result: SweepResult, across: str, up: str) -> None:
    points = result.points
    both, allowed = np.column_stack([points.column(across), points.column(up)]), points.within_constraints()
    outside = ~allowed & ~np.isnan(both).any(axis=1)
    for chosen, colour, label in ((outside, PALE, "outside the constraints"), (allowed, "#a0aec0", "modelled")):
        if len(dots := both[chosen]):
            dots = dots[np.random.default_rng(0).permutation(len(dots))[:_MOST_DOTS]]
            axes.plot(*dots.T, ".", color=colour, markersize=4, label=label, rasterized=len(dots) > _MOST_VECTOR_DOTS)
    if len(front := both[[point.number for point in result.pareto]]):
        style, is_many = "o-" if len(result.objectives) == 2 else "o", len(front) > _MOST_VECTOR_DOTS
        axes.plot(
            *front.T,
            style,
            drawstyle="steps-post",
            color=BLUE,
            markersize=4,
            label="front, modelled",
            rasterized=is_many,
        )
    _confirmed(axes, result, across, up)
    if theirs := _nano_kpu(result, across, up):
        axes.plot(*theirs, "*", color=GREEN, markersize=13, label="nano-kpu, quoted")
    for axis, set_scale, name in ((axes.xaxis, axes.set_xscale, across), (axes.yaxis, axes.set_yscale, up)):
        values = points.column(name)[allowed | outside]
        if len(values) and 0 < 8 * values.min() < values.max():
            set_scale("log")
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 1000 * values.min() else (1,)))
            axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(FuncFormatter(lambda value, _: fine_figure(value)))
        axis.set_label_text(METRICS[result.kind][name].label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#edf2f7")


def _confirmed(axes: Axes, result: SweepResult, across: str, up: str) -> None:
    """A point that was built stands where it was measured. On an axis with no measurement, the legend says so."""
    built = [(point, point.measured) for point in result.pareto if point.measured and point.measured.passed]
    if not built:
        return
    modelled = [name for name in (across, up) if name not in built[0][1].figures]
    if len(modelled) == 2:
        return
    note = "".join(f" ({METRICS[result.kind][name].label} modelled)" for name in modelled)
    places = [[(point.predicted | measured.figures)[name] for name in (across, up)] for point, measured in built]
    style = {"markerfacecolor": "none", "markeredgewidth": 1.6, "markersize": 9}
    axes.plot(*np.transpose(places), "D", color=ORANGE, label=f"simulated and synthesized{note}", **style)  # type: ignore[arg-type]
    for (point, _), (x, y) in zip(built, places, strict=True):
        axes.annotate(
            str(point.number), (x, y), (-7, 7), textcoords="offset points", ha="right", color=GREY, fontsize=8
        )


def _nano_kpu(result: SweepResult, across: str, up: str) -> tuple[float, float] | None:
    """Its figures are for nano's model."""
    if result.kind != "chip" or not result.runs_nano:
        return None
    figures = {
        "area_mm2": NANO_KPU.area_mm2,
        "cycles_per_token": NANO_KPU.cycles_per_token,
        "tokens_per_s": result.clock_mhz * 1e6 / NANO_KPU.cycles_per_token,
        "critical_path_ns": NANO_KPU.critical_path_ns,
        "max_tokens_per_s": 1e9 / NANO_KPU.critical_path_ns / NANO_KPU.cycles_per_token,
    }
    return (figures[across], figures[up]) if {across, up} <= set(figures) else None
