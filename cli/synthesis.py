"""The command that maps and times a design."""

from typing import Annotated

import typer

from .. import flows
from ..flows.synthesis.measurement import TimerChoice, YosysChoice
from ..flows.synthesis.recipes import RecipeName
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from .commands import AsJson, Design, Overrides, app, clock_option, show_result
from .progress import shown_progress
from .technology_options import DontUse, Liberty


@app.command()
def synth(
    design: Design,
    overrides: Overrides = None,
    recipe: Annotated[RecipeName, typer.Option(help="What to map for; baseline is nano-kpu's recipe.")] = "area",
    clock_mhz: Annotated[float, clock_option("Clock to meet. It steers the area recipe.")] = DEFAULT_CLOCK_MHZ,
    timer: Annotated[TimerChoice, typer.Option(help="auto is OpenSTA, or ABC where that cannot be had.")] = "auto",
    yosys: Annotated[YosysChoice, typer.Option(help="Which build of Yosys maps the design.")] = "yowasp",
    liberty: Liberty = None,
    dont_use: DontUse = None,
    power: Annotated[bool, typer.Option("--power", help="Also simulate it, for power and energy.")] = False,
    as_json: AsJson = False,
) -> None:
    """Estimate area, timing and power on Nangate45, or on another library."""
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
            power=power,
            progress=progress,
        )
    show_result(result, as_json)
