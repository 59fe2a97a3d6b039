"""What all plots share: their colours, their frame, and files that are the same from run to run."""

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY, PALE = "#2b6cb0", "#dd7d23", "#2f855a", "#718096", "#e2e8f0"
WIDTH_INCHES = 8.5
_NO_STAMPS = {"svg": {"Date": None, "Creator": None}, "png": {"Software": None}}


def new_plot(height_inches: float, width_inches: float = WIDTH_INCHES) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width_inches, height_inches), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def saved(figure: Figure, kind: str, dpi: float | None = None) -> bytes:
    """`kind` is `png` or `svg`."""
    data = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "kpugen"}), warnings.catch_warnings():
        # A user's name may hold letters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(data, format=kind, dpi=dpi, metadata=_NO_STAMPS[kind])
    return data.getvalue()


def svg_text(figure: Figure) -> str:
    return saved(figure, "svg").decode()
