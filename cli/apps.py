"""Makes and runs a group of commands."""

import signal

import typer

from ..hw.errors import InputError


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def invoke(app: typer.Typer, arguments: list[str]) -> int:
    try:
        status = app(arguments or ["--help"], prog_name="kpugen", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        raise InputError(f"{error.format_message()} See `kpugen --help`.") from None
    if status == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
        raise KeyboardInterrupt
    return status or 0
