"""The commands of the cost model for one design."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .. import flows
from ..flows.checks import load_chip
from ..hw.designs import load_design
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ, NANGATE45
from ..hw.technology.mapping import RecipeName
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..inputs.numerals import read_size
from ..models.cost.costs import DEFAULT_RECIPE
from ..sim.chip.memory import MemoryName
from .design_options import Design, Overrides, clock_option
from .output import AsJson, show_result
from .progress import shown_progress
from .technology_options import DontUse, Liberty, Memories


def predict(
    design: Design,
    overrides: Overrides = None,
    image: Annotated[Path | None, typer.Option(help="A nano image. [default: the model's, or a seeded one]")] = None,
    tokens: Annotated[list[Path] | None, typer.Option(help="Ids, as .npy or text, once for each sequence.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="N", help="Sequences, in place of tokens. [default: 1]")] = None,
    context: Annotated[str | None, typer.Option(metavar="N", help="Positions that each has already.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="N", help="Tokens that each is given. [default: none]")] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Show what limits the speed, and a timeline.")] = False,
    generate: Annotated[int, typer.Option(help="Further positions, each fed by the argmax before it.")] = 0,
    memory: Annotated[MemoryName, typer.Option(help="The memory's delays; slow doubles its latency.")] = "timed",
    recipe: Annotated[RecipeName, typer.Option(help="The synthesis recipe, for area and path.")] = DEFAULT_RECIPE,
    clock_mhz: Annotated[
        float, clock_option("Clock for speed and power. It steers the area recipe.")
    ] = DEFAULT_CLOCK_MHZ,
    memories: Memories = "flat",
    costs: Annotated[Path | None, typer.Option(help="A file from fit-costs. [default: Nangate45's]")] = None,
    assume: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Change a power assumption.")] = None,
    as_json: AsJson = False,
) -> None:
    """Model cycles, area, critical path and power, with no EDA tool."""
    given = {"batch": batch, "context": context, "prompt": prompt}
    sizes: dict[str, Any] = {name: read_size(text) for name, text in given.items() if text is not None}
    params = load_design(design, *overrides or ())
    with shown_progress():
        result = flows.predict(
            load_chip(params, "has a profile") if profile else params,
            image=image,
            tokens=tokens or None,
            generate=generate,
            **sizes,
            memory=memory,
            recipe=recipe,
            clock_mhz=clock_mhz,
            memories=memories,
            costs=costs,
            assume=dict(map(_assumption, assume or ())),
        )
    show_result(result, as_json, profile=profile)


def fit_costs(
    output: Annotated[Path, typer.Option("--output", "-o", help="File to write.")] = Path("build/costs.json"),
    liberty: Liberty = None,
    dont_use: DontUse = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="area, speed or baseline; repeat it for several. [default: baseline]")
    ] = None,
    macro_um2_per_bit: Annotated[float, typer.Option(help="The price of memory.")] = NANGATE45.macro_um2_per_bit,
    as_json: AsJson = False,
) -> None:
    """Fit predict's unit costs to synthesis with a cell library."""
    recipes: Any = recipe or [DEFAULT_RECIPE]
    with shown_progress() as progress:
        result = flows.fit_costs(
            output,
            liberty=liberty,
            dont_use=dont_use or (),
            recipes=recipes,
            macro_um2_per_bit=macro_um2_per_bit,
            progress=progress,
        )
    show_result(result, as_json)


def _assumption(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip().lower(), float(value)
    except ValueError:
        raise InputError(f"{show(text)!r} is not an assumption; write name=number, such as busy_toggles=0.2") from None
