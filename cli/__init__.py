"""The `kpugen` command: parses arguments, calls a flow, and hands its result to a report."""

import json
import signal
import sys

from ..hw.errors import InputError, ToolError


def main(arguments: list[str] | None = None) -> int:
    """Returns 0 when done, 1 when a check failed or a tool broke, and 2 for bad input."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Tools run in process groups of their own, so they must be stopped from here whichever signal comes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        return _run(arguments)
    except InputError as error:
        message, status = str(error), 2
    except (ToolError, OSError) as error:
        message, status = str(error), 1
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print(f"kpugen: {message}", file=sys.stderr)
    if "--json" in arguments:
        print(json.dumps({"error": message}))
    return status


def _run(arguments: list[str]) -> int:
    from . import systems
    from .apps import invoke

    if arguments and arguments[0] in systems.COMMANDS:
        return invoke(systems.app, arguments)
    from . import prediction, sweeps, synthesis, verification  # noqa: F401  # they add their commands
    from .commands import app

    app.add_typer(systems.app)
    return invoke(app, arguments)
