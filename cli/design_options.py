"""The arguments that name a design and its clock, which most commands share."""

from typing import Annotated, Any

import typer

from ..hw.designs import PRESETS

Design = Annotated[str, typer.Argument(metavar="DESIGN", help=f"A preset ({', '.join(PRESETS)}) or a TOML file.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Parameters to change, such as rows=32.")
]


def clock_option(purpose: str) -> Any:
    return typer.Option("--clock-mhz", help=purpose)
