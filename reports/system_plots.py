"""An estimate's plots, as PNG and SVG files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..flows.checks import make_folder, output_file
from ..flows.systems.estimation import EstimateResult
from ..flows.systems.scores import SystemScore
from ..inputs.errors import InputError
from ..toolchain.files import write_files
from .drawing import BLUE, GREEN, GREY, ORANGE, PALE, new_plot, saved

_COLOURS = {"memory bandwidth": BLUE, "compute": ORANGE, "links": GREEN}
# A model's or a device's name is shown as it is, dollar signs included.
_STYLE: Any = {"text.parse_math": False}
_SMALLEST_SHARE = 0.002


def write_plots(result: EstimateResult, folder: str | os.PathLike[str]) -> list[Path]:
    """Five plots, each as PNG and SVG. The result must have its `curves`."""
    if not (curves := result.curves):
        raise InputError("the estimate has no curves to plot; make it with curves=True")
    plots: dict[str, Callable[[Axes], None]] = {
        "roofline": lambda axes: _roofline(axes, result),
        "parts": lambda axes: _time_by_part(axes, result),
        "batch": lambda axes: _speed(axes, curves.by_batch, "batch", f"at a context of {result.context:,}"),
        "context": lambda axes: _speed(axes, curves.by_context, "context", f"at a batch of {result.batch:,}"),
        "throughput": lambda axes: _throughput(axes, curves.by_batch),
    }
    files: dict[str, bytes] = {}
    with matplotlib.rc_context(_STYLE):
        for name, draw in plots.items():
            figure, axes = new_plot(4.6, 8)
            draw(axes)
            axes.set_title(f"{Path(result.model).name} on {result.layout.count:,} × {result.device}, modelled", size=11)
            files |= {f"{name}.{kind}": saved(figure, kind) for kind in ("png", "svg")}
    made = make_folder(Path(folder))
    paths = [output_file(made / name, *result.inputs) for name in files]
    write_files(made, files)
    return paths


def _logarithmic(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        plain = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
        axis.set_major_formatter(plain)
        axis.set_minor_formatter(plain if high < 8 * low else NullFormatter())
    axes.grid(color=PALE)
    axes.legend(frameon=False, fontsize=9)


def _roofline(axes: Axes, result: EstimateResult) -> None:
    intensities = [0.5, *(4e3 * peak / result.peak_tb_s for peak in result.peak_pflops.values())]
    stages = (("decode", result.parts, BLUE, -10), ("prefill", result.prefill.parts, ORANGE, 6))
    for label, parts, colour, lift in stages:
        shown = [part for part in parts if part.size_bytes and part.operations]
        xs, ys = [p.operations / p.size_bytes for p in shown], [p.operations / p.ms / 1e9 for p in shown]
        axes.plot(xs, ys, "o", color=colour, label=f"{label}, by part")
        # Most dense parts fall on one spot, which takes the name of the slowest.
        named = {round(2 * np.log(x)): (part.name, x, y) for part, x, y in reversed([*zip(shown, xs, ys, strict=True)])}
        for name, x, y in named.values():
            axes.annotate(name, (x, y), xytext=(4, lift), textcoords="offset points", size=8, color=colour)
        intensities += xs
    span = np.geomspace(min(intensities), 2 * max(intensities), 200)
    for (name, peak), style in zip(result.peak_pflops.items(), ("-", "--"), strict=True):
        axes.plot(span, np.minimum(span * result.peak_tb_s, 1000 * peak), style, color=GREY, label=f"peak, {name}")
    _logarithmic(axes, "operations per byte of memory traffic", "TFLOP/s of the fullest device")


def _time_by_part(axes: Axes, result: EstimateResult) -> None:
    parts = [part for part in result.parts if part.ms >= _SMALLEST_SHARE * result.step_ms]
    for label, colour in (*_COLOURS.items(), ("latency and overhead", GREY)):
        own = [(row, part.ms) for row, part in enumerate(parts) if _COLOURS.get(part.limit, GREY) == colour]
        if own:
            axes.bar_label(axes.barh(*zip(*own, strict=True), color=colour, label=label), fmt="{:.3g}", padding=3)
    axes.set_yticks(range(len(parts)), [part.name for part in parts])
    axes.invert_yaxis()
    axes.set_xlabel(f"ms, of a step of {result.step_ms:.3g} at batch {result.batch:,} with {result.layout}")
    axes.legend(frameon=False, title="limited by", loc="lower right")


def _line(axes: Axes, scores: Sequence[SystemScore], xs: Sequence[float], ys: Sequence[float]) -> None:
    axes.plot(xs, ys, color=BLUE, label="expected")
    for fits, marker, colour, label in ((True, "o", BLUE, None), (False, "x", ORANGE, "does not fit")):
        if own := [(x, y) for score, x, y in zip(scores, xs, ys, strict=True) if score.fits == fits]:
            axes.plot(*zip(*own, strict=True), marker, color=colour, label=label)


def _speed(axes: Axes, scores: Sequence[SystemScore], key: str, condition: str) -> None:
    sizes, speeds = [getattr(score, key) for score in scores], [score.tokens_per_s_per_user for score in scores]
    bounds = [speed * score.step_ms / score.bound_ms for speed, score in zip(speeds, scores, strict=True)]
    axes.plot(sizes, bounds, "--", color=GREY, label="physical bound")
    _line(axes, scores, sizes, speeds)
    _logarithmic(axes, f"{key}, {condition}", "tok/s per user")


def _throughput(axes: Axes, scores: Sequence[SystemScore]) -> None:
    xs, ys = [score.tokens_per_s_per_user for score in scores], [score.tokens_per_s for score in scores]
    _line(axes, scores, xs, ys)
    for score, x, y in [*zip(scores, xs, ys, strict=True)][::2]:
        axes.annotate(f"batch {score.batch:,}", (x, y), xytext=(5, 4), textcoords="offset points", size=8, color=GREY)
    _logarithmic(axes, "tok/s per user", "tok/s in all")
