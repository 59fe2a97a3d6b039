"""The command that writes a design's Verilog."""

from pathlib import Path
from typing import Annotated

import typer

from .. import flows
from ..flows.generation import DROP_IN_TOP, top_name
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress
from .technology_options import FlipFlopsBelow, InputDelay, Macros, OutputDelay, Uncertainty


def generate(
    design: Design,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Folder to write to. [default: build/TOP]")
    ] = None,
    top: Annotated[str | None, typer.Option(help="Name of the top module, and prefix of all the others.")] = None,
    drop_in: Annotated[bool, typer.Option("--drop-in", help="Lay a chip out for nano-kpu's test bench.")] = False,
    clock_mhz: Annotated[float, clock_option("Clock for the SDC file.")] = DEFAULT_CLOCK_MHZ,
    macros: Macros = None,
    flip_flops_below: FlipFlopsBelow = None,
    input_delay: InputDelay = "0",
    output_delay: OutputDelay = "0",
    uncertainty: Uncertainty = "0",
    bench: Annotated[bool, typer.Option(help="Also write a self-checking bench, with its vectors.")] = True,
    as_json: AsJson = False,
) -> None:
    """Write Verilog, with its SDC, data sheet and bench."""
    params = load_design(design, *overrides or ())
    with shown_progress() as progress:
        folder = output or Path("build", DROP_IN_TOP if drop_in else top_name(params, top))
        result = flows.generate(
            params,
            folder,
            top=top,
            drop_in=drop_in,
            clock_mhz=clock_mhz,
            input_delay=input_delay,
            output_delay=output_delay,
            uncertainty=uncertainty,
            bench=bench,
            macros=macros,
            flip_flops_below=flip_flops_below,
            progress=progress,
        )
    show_result(result, as_json)
