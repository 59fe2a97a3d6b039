"""The options that choose a cell library and set timing budgets, which several commands share."""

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
InputDelay = Annotated[str, typer.Option(metavar="TIME", help="Spent before each input: ns, or a share such as 20%.")]
OutputDelay = Annotated[str, typer.Option(metavar="TIME", help="Needed after each output: ns, or a share such as 20%.")]
Uncertainty = Annotated[
    str, typer.Option(metavar="TIME", help="The clock's skew and jitter: ns, or a share such as 5%.")
]
