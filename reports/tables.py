"""The look of a table in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text


def print_parts(parts: Iterable[RenderableType]) -> None:
    # Without markup, brackets in signal names and paths stay text.
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part, soft_wrap=not isinstance(part, Table))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[int] = ()) -> Table:
    columns = (
        Column(title, justify="right" if at in numbers else "left", overflow="fold") for at, title in enumerate(header)
    )
    result = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, int(len(header) <= 6)))
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else str(cell) for cell in row))
    return result
