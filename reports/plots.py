"""The demo's plots, as SVG text."""

from collections.abc import Sequence

from ..flows import SynthResult
from ..flows.demonstration import UnitDemo
from ..flows.runs.profile import UNITS, Profile
from .drawing import BLUE, GREEN, GREY, ORANGE, PALE, new_plot, svg_text

_MOST_PATH_POINTS = 9


def area_plot(result: SynthResult) -> str:
    figure, axes = new_plot(0.9 + 0.24 * (len(result.modules) + len(result.macros)))
    for label, colour, rows in (("logic", BLUE, result.modules), ("macro", ORANGE, result.macros)):
        if rows:
            names = [f"{row.name} × {row.instances}" for row in rows]
            axes.bar_label(
                axes.barh(names, [row.total_um2 for row in rows], color=colour, label=label),
                fmt="{:,.0f}",
                padding=3,
            )
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("µm², all instances")
    axes.legend(frameon=False, loc="center right")
    return svg_text(figure)


def path_plot(result: SynthResult) -> str:
    """Each bar is the delay up to a named signal. A long path shows its slowest steps."""
    points = result.critical_path
    by_delay = sorted(range(1, len(points) - 1), key=lambda at: points[at - 1].arrival_ns - points[at].arrival_ns)
    shown = [points[at] for at in sorted({0, len(points) - 1, *by_delay[: _MOST_PATH_POINTS - 2]})]
    starts = [0.0, *(point.arrival_ns for point in shown[:-1])]
    figure, axes = new_plot(0.9 + 0.24 * len(shown))
    delays = [point.arrival_ns - start for point, start in zip(shown, starts, strict=True)]
    axes.barh([point.signal for point in shown], delays, left=starts, color=BLUE)
    axes.axvline(1000 / result.clock_mhz, color=GREY, linestyle="--", label=f"{result.clock_mhz:g} MHz")
    axes.invert_yaxis()
    axes.set_xlabel("ns after the clock edge")
    axes.legend(frameon=False, loc="upper right", bbox_to_anchor=(0.94, 1))
    return svg_text(figure)


def accuracy_plot(units: Sequence[UnitDemo]) -> str:
    figure, axes = new_plot(2.8)
    labels = [f"$2^{{{row.scale_power}}}$" + ("\nwith outliers" if row.outliers else "") for row in units[0].accuracy]
    for unit, colour, marker in zip(units, (BLUE, ORANGE, GREEN), "os^", strict=False):
        axes.semilogy(labels, [row.error for row in unit.accuracy], marker, color=colour, label=unit.generated.top)
    axes.set(xlabel="input scale", ylabel="relative RMS error", ylim=(1e-8, max(1e-4, 2 * axes.get_ylim()[1])))
    axes.grid(axis="y", color=PALE)
    axes.legend(frameon=False, ncols=len(units), loc="lower center", bbox_to_anchor=(0.5, 1))
    return svg_text(figure)


def timeline_plot(profile: Profile) -> str:
    names = [*(part.name for part in profile.parts), *UNITS]
    figure, axes = new_plot(0.9 + 0.22 * len(names))
    for colour, spans in ((BLUE, profile.part_spans), (ORANGE, profile.unit_spans)):
        for row, name in enumerate(names):
            bars = [(span.start, span.end - span.start) for span in spans if span.name == name]
            axes.broken_barh(bars, (row - 0.35, 0.7), color=colour, linewidth=0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=f"cycles into the step at position {profile.timeline_position}", xlim=(0, profile.timeline_cycles))
    axes.invert_yaxis()
    return svg_text(figure)
