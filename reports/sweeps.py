"""A sweep in words, and for a terminal."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from ..flows import SweepResult
from ..flows.sweeps.metrics import METRICS, QUALITY_METRICS
from ..flows.sweeps.results import SweepPoint
from ..hw.designs import design_words, with_choices
from ..hw.formats.blocks import ceil_div
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..inputs.errors import InputError
from ..inputs.messages import counted
from .figures import fine_figure
from .sweep_files import measured_names, verdict
from .tables import table
from .wording import is_too_near, typed

MOST_LINES = 30


def label_of(result: SweepResult, name: str) -> str:
    return METRICS[result.kind][name].label


def recipe_note(result: SweepResult) -> str:
    if result.kind == "system":
        return f"{result.recipe} recipe, scaled to each die's node"
    memories = "" if result.memories == "flat" else " with modelled memories"
    return f"{result.recipe} recipe at {result.clock_mhz:g} MHz{memories}"


def summary(result: SweepResult) -> str:
    return " ".join(_summary_sentences(result))


def _summary_sentences(result: SweepResult) -> Iterator[str]:
    counts, scored = result.counts, len(result.points)
    how = f"A search with seed {result.seed} scored {scored:,} of" if result.searched else "The cost model scored all"
    yield f"{how} {result.grid_size:,} points."
    meet, are = ("meets", "is") if counts["ok"] == 1 else ("meet", "are")
    allowed = f"{meet} {' and '.join(result.constraints)}" if result.constraints else f"{are} valid"
    if others := ", ".join(f"{counts[each]:,} {each}" for each in ("outside", "invalid", "failed") if counts[each]):
        allowed += f" ({others})"
    front = f"the front has {len(result.pareto):,}" if result.pareto else "so there is no front; loosen a limit"
    yield f"{counts['ok']:,} {allowed}; {front}."
    if result.kind != "system":
        yield f"Figures are for the {recipe_note(result)}."
    elif result.has_areas:
        yield f"Areas are for the {recipe_note(result)}."
    paths = [point.predicted.get("critical_path_ns", 0) for point in result.pareto]
    if slow := [path for path in paths if path > 1000 / result.clock_mhz]:
        near = sum(is_too_near(path, result.clock_mhz) for path in slow)
        doubt = f", though for {near:,} by less than the model's error" if near else ""
        yield f"The modelled path misses that clock for {counted(len(slow), 'point')} of the front{doubt}."
    if any(name in result.points.metrics for name in QUALITY_METRICS):
        yield f"Quality is the exact model's, on {result.text or 'text that the float model sampled itself'}."


def point_command(result: SweepResult, point: SweepPoint) -> str:
    """The command that predicts or estimates this point alone."""
    choices = result.fixed | point.choices
    if not result.base:
        model, device = str(choices.pop("model")), str(choices.pop("device"))
        # The sweep's objectives and constraints chose the layout, which `estimate` would choose for speed.
        if point.layout:
            choices |= {"tp": 1, "pp": 1, "dp": 1} | dict(word.split("=") for word in point.layout.split())
        return shlex.join(
            ["kpugen", "estimate", model, "--device", device, *(f"{k}={typed(v)}" for k, v in choices.items())]
        )
    try:
        words = design_words(with_choices(result.base, choices))
    except InputError:  # the command of an invalid point shows why it is
        words = [*design_words(result.base), *(f"{key}={typed(value)}" for key, value in choices.items())]
    clock = ["--clock-mhz", f"{result.clock_mhz:g}"] if result.clock_mhz != DEFAULT_CLOCK_MHZ else []
    memories = ["--memories", result.memories] if result.memories != "flat" else []
    return shlex.join(["kpugen", "predict", *words, "--recipe", result.recipe, *clock, *memories])


def sweep_parts(result: SweepResult) -> Iterator[RenderableType]:
    step = ceil_div(len(result.pareto), MOST_LINES) or 1
    shown = [point for at, point in enumerate(result.pareto) if point.measured or at % step == 0]
    if shown:
        some = f" ({len(shown)} of its points)" if len(shown) < len(result.pareto) else ""
        yield f"{result.name}: the front, modelled{some}"
        yield _front_table(result, shown)
    if built := [point for point in shown if point.measured]:
        yield "Simulated and synthesized, with what was modelled in brackets"
        yield _confirmed_table(result, built)
    yield summary(result)
    for status in ("invalid", "failed"):
        if result.counts[status]:
            first = next(point for point in result.points if point.status == status)
            verb = "is invalid" if status == "invalid" else status
            yield f"Point {first.number} {verb}: {first.reason}"
    yield f"Results computed: {result.computed:,}. Reused from earlier sweeps: {result.reused:,}."


def _front_table(result: SweepResult, points: Sequence[SweepPoint]) -> RenderableType:
    def choices(point: SweepPoint) -> str:
        words = [f"{key}={typed(value)}" for key, value in point.choices.items()]
        return " ".join([*words, point.layout] if point.layout else words)

    names = result.objectives
    rows = ((each.number, *(fine_figure(each.predicted[name]) for name in names), choices(each)) for each in points)
    header = ("point", *(label_of(result, name) for name in names), "choices")
    return table(header, rows, numbers=range(len(names) + 1))


def _confirmed_table(result: SweepResult, points: Sequence[SweepPoint]) -> RenderableType:
    def cell(point: SweepPoint, name: str) -> str:
        if not point.measured or name not in point.measured.figures:
            return ""
        predicted = f" ({fine_figure(point.predicted[name])})" if name in point.predicted else ""
        return fine_figure(point.measured.figures[name]) + predicted

    names = [name for name in measured_names(result) if name != "cycles_per_token"]
    rows = ((point.number, *(cell(point, name) for name in names), verdict(point)) for point in points)
    return table(("point", *(label_of(result, name) for name in names), "RTL"), rows, numbers=range(len(names) + 1))
