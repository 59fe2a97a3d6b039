"""The arguments that name a design and its clock, which most commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..hw.core.chip import BUILT_IN_MODELS
from ..hw.designs import PRESETS
from ..inputs.errors import InputError


def _not_a_model(name: str) -> str:
    if name in BUILT_IN_MODELS and name not in PRESETS and not Path(name).is_file():
        raise InputError(f"{name} is a model, not a design; give it to a chip, as in `k3-mini model={name}`")
    return name


Design = Annotated[
    str,
    typer.Argument(metavar="DESIGN", callback=_not_a_model, help=f"A preset ({', '.join(PRESETS)}) or a TOML file."),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Parameters to change, such as rows=32.")
]


def clock_option(purpose: str) -> Any:
    return typer.Option("--clock-mhz", help=purpose)
