"""The options that choose a cell library and macros, and set timing budgets, which several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from ..hw.technology.memories import MemoryPricing
from ..hw.technology.tiling import DEFAULT_FLIP_FLOPS_BELOW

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
Memories = Annotated[MemoryPricing, typer.Option(help="A flat price per bit, or area and access time by shape.")]
Macros = Annotated[
    list[str] | None,
    typer.Option(metavar="SIZES", help="Tile the memories onto these macros, such as 256x32,1024x64:1rw."),
]
FlipFlopsBelow = Annotated[
    int | None,
    typer.Option(
        metavar="BITS", help=f"With --macros, smaller memories are flip-flops. [default: {DEFAULT_FLIP_FLOPS_BELOW}]"
    ),
]
