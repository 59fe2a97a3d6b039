"""The command that maps and times a design."""

from pathlib import Path
from typing import Annotated

import typer

from .. import flows
from ..flows.synthesis.measurement import TimerChoice, YosysChoice
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import RecipeName
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress
from .technology_options import DontUse, FlipFlopsBelow, InputDelay, Liberty, Macros, Memories, OutputDelay, Uncertainty


def synth(
    design: Design,
    overrides: Overrides = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Folder for the netlist, scripts and reports.")
    ] = None,
    recipe: Annotated[RecipeName, typer.Option(help="What to map for; baseline is nano-kpu's recipe.")] = "area",
    clock_mhz: Annotated[float, clock_option("Clock to meet. It steers the area recipe.")] = DEFAULT_CLOCK_MHZ,
    timer: Annotated[TimerChoice, typer.Option(help="auto is OpenSTA, or ABC where that cannot be had.")] = "auto",
    yosys: Annotated[YosysChoice, typer.Option(help="Which build of Yosys maps the design.")] = "yowasp",
    liberty: Liberty = None,
    dont_use: DontUse = None,
    memories: Memories = "flat",
    macros: Macros = None,
    flip_flops_below: FlipFlopsBelow = None,
    input_delay: InputDelay = "0",
    output_delay: OutputDelay = "0",
    uncertainty: Uncertainty = "0",
    power: Annotated[bool, typer.Option("--power", help="Also simulate it, for power and energy.")] = False,
    as_json: AsJson = False,
) -> None:
    """Map to a cell library, for area, timing and power."""
    params = load_design(design, *overrides or ())
    with shown_progress() as progress:
        result = flows.synthesize(
            params,
            recipe=recipe,
            clock_mhz=clock_mhz,
            timer=timer,
            yosys=yosys,
            liberty=liberty,
            dont_use=dont_use or (),
            memories=memories,
            macros=macros,
            flip_flops_below=flip_flops_below,
            input_delay=input_delay,
            output_delay=output_delay,
            uncertainty=uncertainty,
            power=power,
            output=output,
            progress=progress,
        )
    show_result(result, as_json)
