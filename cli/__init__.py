"""The `kpugen` command: parses arguments, calls a flow, and hands its result to a report."""

import json
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_CLEAN_UP_S = 5


def main(arguments: list[str] | None = None) -> int:
    """Returns 0 when done, 1 when a check failed or a tool broke, 2 for bad input and 130 when interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if sys.platform == "win32":
            status, message = 1, "Windows is not supported; run kpugen on Linux, or in WSL"
        else:
            with _interruptible():
                status, message = _outcome(arguments)
    except KeyboardInterrupt:
        status, message = 130, "interrupted"
    if message is not None:
        print(f"kpugen: {message}", file=sys.stderr)
        if "--json" in map(str.lower, arguments):
            print(json.dumps({"error": message}))
    return status


@contextmanager
def _interruptible() -> Iterator[None]:
    """Tools run in process groups of their own, so they must be stopped from here whichever signal comes."""
    interrupts: list[float] = []

    def interrupt(number: int, frame: object) -> None:
        # A second Ctrl-C must not cut short what the first one is cleaning up.
        if not interrupts or time.monotonic() > interrupts[-1] + _CLEAN_UP_S:
            interrupts.append(time.monotonic())
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = [each for each in numbers if signal.getsignal(each) in (signal.SIG_DFL, signal.default_int_handler)]
    earlier = {number: signal.signal(number, interrupt) for number in usual}
    try:
        yield
    except Exception:
        # A library that is interrupted, as NumPy is while it loads, may raise something else.
        if not interrupts:
            raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if interrupts:
        raise KeyboardInterrupt


def _outcome(arguments: list[str]) -> tuple[int, str | None]:
    from ..inputs.errors import InputError, ToolError  # here, so that Ctrl-C during the imports is caught too

    try:
        return _run(arguments), None
    except InputError as error:
        # Amaranth would list every part of a design that was refused while it was being built.
        warnings.filterwarnings("ignore", ".* created but never used")
        return 2, str(error)
    except ToolError as error:
        return 1, str(error)
    except OSError as error:
        place = error.filename or "a file in the output folder, the cache or the temporary folder"
        return 1, f"cannot use {place}: {error.strerror}" if error.strerror else str(error)
    except MemoryError:
        return 1, "ran out of memory; choose a smaller design or model, or free some"


def _run(arguments: list[str]) -> int:
    from ..toolchain.garbage import collecting_seldom, spare_the_last_collection

    spare_the_last_collection()
    with collecting_seldom():
        from .commands import invoke

        return invoke(arguments)
