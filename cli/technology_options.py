"""The options that choose a cell library, which several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Liberty = Annotated[
    list[Path] | None,
    typer.Option(help="A cell library's .lib or .lib.gz file, or a folder of them; may repeat. [default: Nangate45]"),
]
DontUse = Annotated[
    list[str] | None, typer.Option(metavar="PATTERN", help="Cells to leave out, such as '*_X1'; may repeat.")
]
