"""The command that sweeps a design or a system."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from .. import flows, reports
from ..hw.technology.mapping import RecipeName
from ..hw.technology.memories import MemoryPricing
from .design_options import clock_option
from .output import AsJson
from .progress import shown_progress


def sweep(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A sweep file, a design, or a model for a system.")],
    ranges: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUES]...", help="Such as rows=16,32,64 or cols=4..64x2 or state_bits=16..24+2."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder to write to.")] = Path("build/sweep"),
    objective: Annotated[list[str] | None, typer.Option(help="Two or more. [default: area or devices, speed]")] = None,
    constraint: Annotated[list[str] | None, typer.Option(help="A limit, such as 'area <= 2'.")] = None,
    confirm: Annotated[int | None, typer.Option(help="Simulate and synthesize so many points of the front.")] = None,
    budget: Annotated[int | None, typer.Option(help="With more points than this, search among them.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides the search.")] = None,
    name: Annotated[str | None, typer.Option(help="For the plot, the page and the table.")] = None,
    recipe: Annotated[RecipeName | None, typer.Option(help="The synthesis recipe. [default: baseline]")] = None,
    clock_mhz: Annotated[float | None, clock_option("Clock for speed and power. [default: 100]")] = None,
    memories: Annotated[MemoryPricing | None, typer.Option(help="As for synth. [default: flat]")] = None,
    text: Annotated[Path | None, typer.Option(help="For perplexity and kl. [default: sampled from the model]")] = None,
    windows: Annotated[int | None, typer.Option(help="Windows of that text. [default: up to 16]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler that is running.")] = None,
    workers: Annotated[int | None, typer.Option(help="Local workers. [default: by cores and memory]")] = None,
    as_json: AsJson = False,
) -> int:
    """Find the trade-off between area, speed and more."""
    from ..reports.sweep_files import JSON_FILE, sweep_folder

    folder = sweep_folder(output, [spec, text])
    with shown_progress() as progress:
        result = flows.sweep(
            spec,
            *ranges or (),
            objectives=objective,
            constraints=constraint,
            confirm=confirm,
            budget=budget,
            seed=seed,
            name=name,
            recipe=recipe,
            clock_mhz=clock_mhz,
            memories=memories,
            text=text,
            windows=windows,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
        progress("writing the report")
        report = reports.write_sweep(result, folder)
    if as_json:
        with (folder / JSON_FILE).open(encoding="utf-8") as file:
            shutil.copyfileobj(file, sys.stdout)
    else:
        reports.print_result(result)
        print(f"Report: {report}")
    return 0 if result.passed else 1
