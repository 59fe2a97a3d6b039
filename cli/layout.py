"""The command that places and routes a design."""

from pathlib import Path
from typing import Annotated

import typer

from .. import flows
from ..flows.placement import DEFAULT_UTILIZATION
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import RecipeName
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress
from .technology_options import InputDelay, OutputDelay, Uncertainty


def layout(
    design: Design,
    overrides: Overrides = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder to write to.")] = Path("build/layout"),
    clock_mhz: Annotated[float, clock_option("Clock to map and repair for.")] = DEFAULT_CLOCK_MHZ,
    detailed: Annotated[bool, typer.Option("--detailed", help="Also route in detail, which is far slower.")] = False,
    recipe: Annotated[RecipeName, typer.Option(help="What to map for.")] = "area",
    utilization: Annotated[float, typer.Option(help="The share of the rows that cells fill.")] = DEFAULT_UTILIZATION,
    input_delay: InputDelay = "0",
    output_delay: OutputDelay = "0",
    uncertainty: Uncertainty = "0",
    fetch_openroad: Annotated[
        bool, typer.Option("--fetch-openroad", help="If it is missing, run PyPI's build, whose uploader is unverified.")
    ] = False,
    as_json: AsJson = False,
) -> int:
    """Place and route on Nangate45, with OpenROAD."""
    params = load_design(design, *overrides or ())
    with shown_progress() as progress:
        result = flows.layout(
            params,
            output,
            clock_mhz=clock_mhz,
            detailed=detailed,
            recipe=recipe,
            utilization=utilization,
            input_delay=input_delay,
            output_delay=output_delay,
            uncertainty=uncertainty,
            fetch_openroad=fetch_openroad,
            progress=progress,
        )
    show_result(result, as_json)
    return 1 if result.violations else 0
