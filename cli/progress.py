"""Progress on standard error, and a model's text as it arrives."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Display
from rich.progress import SpinnerColumn, TimeElapsedColumn

from ..inputs.messages import printable


class ShownProgress:
    """Called with a step, it shows a line. On a terminal, a running clock stands below the lines."""

    def __init__(self) -> None:
        self._console = console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._clock = Display(
            SpinnerColumn(), TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
        )
        self._started, self._has_clock, self._has_open_line = time.monotonic(), console.is_terminal, False
        if self._has_clock:
            self._clock.add_task("")
            self._clock.start()

    def __call__(self, step: str) -> None:
        self.end_line()
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        self._console.print(f"{minutes:2}:{seconds:02}  {step}", style="dim", soft_wrap=True)

    def write(self, text: str) -> None:
        """On standard output. The clock would write over it."""
        self.stop_clock()
        print(printable(text, sys.stdout.encoding), end="", flush=True)
        self._has_open_line = True

    def end_line(self) -> None:
        if self._has_open_line:
            print(flush=True)
            self._has_open_line = False

    def stop_clock(self) -> None:
        if self._has_clock:
            self._clock.stop()
            self._has_clock = False


class _LoggedSteps(logging.Handler):
    def __init__(self, progress: ShownProgress) -> None:
        super().__init__()
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        self._progress(record.getMessage())


@contextmanager
def shown_progress() -> Iterator[ShownProgress]:
    """The models take no `progress`, so they log their one long wait."""
    progress, models = ShownProgress(), logging.getLogger("kpugen.models")
    models.setLevel(logging.INFO)
    models.addHandler(handler := _LoggedSteps(progress))
    try:
        yield progress
    finally:
        models.removeHandler(handler)
        progress.stop_clock()
        progress.end_line()
