"""A run of a model on a chip, for a terminal."""

import sys
from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import RunResult
from ..inputs.messages import counted, printable
from .figures import scaled
from .tables import table
from .wording import command_words, phases, speed


def run_parts(result: RunResult) -> Iterator[RenderableType]:
    yield command_words(result.design)
    for at, sequence in enumerate(result.sequences):
        which = f" of sequence {at}" if len(result.sequences) > 1 else ""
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
        yield f"Worst row of logits against the float reference: 1 - cos = {result.worst_cosine_gap:.1e}"
    if result.engine == "rtl":
        yield (
            f"RTL differs from the exact model: {result.difference}"
            if result.difference
            else "RTL equals the exact model."
        )
        if result.arithmetic == result.design.arithmetic:
            yield f"Simulated with arithmetic={result.arithmetic}."
        else:
            yield "Simulated with arithmetic=plain, for speed; arithmetic=heaps simulates the carry-save adders too."
        yield speed(result)
        yield from phases(result)
    else:
        yield f"{counted(result.tokens, 'token')} from the {result.engine} engine, which counts no cycles."
    yield from (f"Warning: {each}" for each in result.warnings)
    files = {"Logits": result.logits_file, "Prefix": result.prefix_file, "Trace": result.trace_file}
    yield from (f"{name}: {file}" for name, file in files.items() if file)


def _layer_table(result: RunResult) -> RenderableType:
    columns = {
        "layer": [row.name for row in result.layers],
        "weights per token": [scaled(row.weight_bytes, "B") for row in result.layers],
        "cycles per token": [f"{row.cycles:,.0f}" for row in result.layers if row.cycles is not None],
        "relative error of its output": [f"{row.error:.1e}" for row in result.layers],
    }
    shown = {title: cells for title, cells in columns.items() if len(cells) == len(result.layers)}
    return table(list(shown), zip(*shown.values(), strict=True), numbers=range(1, len(shown)))
