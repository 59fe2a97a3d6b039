"""Results as tables for a terminal."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from .. import flows
from ..inputs.messages import counted, printable
from .figures import area, scaled
from .profile import profile_parts
from .tables import print_parts, table
from .tiling import tiling_parts
from .wording import SYNTHESIS_CAVEAT, command_words, phases, speed, timer_note

if TYPE_CHECKING:
    from .systems import SystemResult

    Result = (
        flows.CheckpointResult
        | flows.CompileResult
        | flows.GenerateResult
        | flows.LayoutResult
        | flows.VerifyResult
        | flows.SweepResult
        | flows.SynthResult
        | flows.DoctorResult
        | flows.DemoResult
        | flows.EvaluateResult
        | flows.RunResult
        | SystemResult
        | flows.PredictResult
        | flows.CostFitResult
    )

# The module and the function that show each kind of result. They load on first use, as their flows do.
_PARTS = {
    "CheckpointResult": ("compilation", "checkpoint_parts"),
    "CompileResult": ("compilation", "compile_parts"),
    "CostFitResult": ("prediction", "cost_fit_parts"),
    "EvaluateResult": ("evaluation", "evaluation_parts"),
    "LayoutResult": ("layout", "layout_parts"),
    "PredictResult": ("prediction", "prediction_parts"),
    "SweepResult": ("sweeps", "sweep_parts"),
    "SynthResult": ("synthesis", "synth_parts"),
    "VerifyResult": ("verification", "verify_parts"),
}


def print_result(result: "Result", *, profile: bool = False) -> None:
    """With `profile`, a simulated or modelled run also shows where its cycles went."""
    details = (
        profile_parts(result.profile)
        if profile and isinstance(result, flows.RunResult | flows.PredictResult) and result.profile
        else ()
    )
    print_parts((*details, *_parts(result)))


def _parts(result: "Result") -> Iterator[RenderableType]:
    if home := _PARTS.get(type(result).__name__):
        yield from getattr(import_module(f".{home[0]}", __package__), home[1])(result)
        return
    match result:
        case flows.GenerateResult():
            yield command_words(result.design)
            yield f"Wrote {counted(len(result.sources), 'Verilog module')} to {result.folder}"
            file_list = result.files[-1].relative_to(result.folder)
            yield f"The top is {result.top}. Sources are listed in {file_list}; the data sheet is {result.top}.md."
            yield from tiling_parts(result.tiling)
            if result.bench:
                yield f"To check it there: iverilog -g2012 -o bench -f {result.bench.name} && vvp bench"
        case flows.RunResult():
            yield from _run(result)
        case flows.DoctorResult():
            for name, tool in result.tools.items():
                yield f"{name} {tool.version or 'is missing'} ({tool.purpose})\n    {tool.path or tool.advice}"
            yield f"Cache: {result.cache}"
        case flows.DemoResult():
            yield from _demo(result)
        case _:
            yield from import_module(".systems", __package__).system_parts(result)


def _run(result: "flows.RunResult") -> Iterator[RenderableType]:
    yield command_words(result.design)
    for at, sequence in enumerate(result.sequences):
        which = f" of sequence {at}" * (len(result.sequences) > 1)
        for label, ids in (("Inputs", sequence.inputs), ("Argmaxes", sequence.argmaxes)):
            yield f"{label}{which}: {' '.join(map(str, ids))}"
        if sequence.text is not None:
            yield f"Text{which}: {printable(sequence.text, sys.stdout.encoding)}"
        if sequence.stopped_at is not None:
            yield f"Generation{which} stopped at the token {sequence.stopped_at}."
    if result.first_position:
        yield f"Resumed after {counted(result.first_position, 'token')}."
    if result.accepted_drafts is not None:
        yield f"Drafts accepted: {result.accepted_drafts}"
    if result.engine != "float":
        yield _layer_table(result)
        yield f"Worst row against the float reference: 1 - cos = {result.worst_cosine_gap:.1e}"
    if result.engine == "rtl":
        yield (
            f"RTL differs from the exact model: {result.difference}"
            if result.difference
            else "RTL equals the exact model."
        )
        if result.arithmetic == result.design.arithmetic:
            yield f"Simulated with arithmetic={result.arithmetic}."
        else:
            yield "Simulated with arithmetic=plain, which is quicker; give arithmetic=heaps to simulate the trees."
        yield speed(result)
        yield from phases(result)
    else:
        yield f"{counted(result.tokens, 'token')} from the {result.engine} engine, which counts no cycles."
    yield from (f"Warning: {each}" for each in result.warnings)
    files = {"Logits": result.logits_file, "Prefix": result.prefix_file, "Trace": result.trace_file}
    yield from (f"{name}: {file}" for name, file in files.items() if file)


def _layer_table(result: "flows.RunResult") -> RenderableType:
    columns = {
        "layer": [row.name for row in result.layers],
        "weights per token": [scaled(row.weight_bytes, "B") for row in result.layers],
        "cycles per token": [f"{row.cycles:,.0f}" for row in result.layers if row.cycles is not None],
        "error so far": [f"{row.error:.1e}" for row in result.layers],
    }
    shown = {title: cells for title, cells in columns.items() if len(cells) == len(result.layers)}
    return table(list(shown), zip(*shown.values(), strict=True), numbers=range(1, len(shown)))


def _demo(result: "flows.DemoResult") -> Iterator[RenderableType]:
    from .sweeps import summary
    from .verification import verdict

    rows = (
        (
            unit.generated.top,
            verdict(all(run.passed for run in unit.verified)),
            f"{max(row.error for row in unit.accuracy):.1e}",
            area(unit.synthesized.area_um2.total),
            f"{unit.synthesized.critical_path_ns:.2f}",
        )
        for unit in result.units
    )
    yield table(("unit", "simulation", "error vs float64", "area", "critical path, ns"), rows, numbers=(2, 3, 4))
    first = result.units[0].synthesized
    yield f"Mapped by the {first.recipe} recipe, and timed by {timer_note(first)}.\n{SYNTHESIS_CAVEAT}"
    yield f"A sweep of chips for nano-kpu's model. {summary(result.sweep)}"
    yield f"\nThe RTL of a chip continues a sentence with {result.chip.design.model}:\n"
    yield Text(f"    {result.chip.sequences[0].text}\n", style="bold")
    yield Text.assemble("Against its exact model: ", verdict(result.chip.passed), f". {speed(result.chip)}")
