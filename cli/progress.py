"""Progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Display
from rich.progress import SpinnerColumn, TimeElapsedColumn

from ..toolchain.progress import Progress


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A line for each step as it starts, and on a terminal a running clock below them."""
    console, started = Console(stderr=True, markup=False, highlight=False, emoji=False), time.monotonic()

    def show(step: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        console.print(f"{minutes:2}:{seconds:02}  {step}", style="dim", soft_wrap=True)

    if not console.is_terminal:
        yield show
        return
    with Display(SpinnerColumn(), TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as clock:
        clock.add_task("")
        yield show
