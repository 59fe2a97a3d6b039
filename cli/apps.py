"""Makes and runs a group of commands."""

import signal
from functools import cache
from typing import Any, get_args, get_type_hints

import typer

from ..inputs.errors import InputError
from ..inputs.messages import show
from ..inputs.numerals import read_number, read_size, why_unread


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower},
    )


@cache
def _group(app: typer.Typer, commands: int) -> Any:
    """Made anew when the app has gained `commands`."""
    group: Any = typer.main.get_command(app)
    for command in group.commands.values():
        hints = get_type_hints(command.callback)
        for option in command.params:
            hint = hints.get(option.name)
            if kinds := {int, float} & {hint, *get_args(hint)}:
                _read_as_typed(option, is_count=float not in kinds)
    return group


def invoke(app: typer.Typer, arguments: list[str]) -> int:
    group = _group(app, len(app.registered_commands))
    try:
        status = group(arguments or ["--help"], prog_name="kpugen", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        raise InputError(f"{error.format_message()} See `kpugen --help`.") from None
    if status == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
        raise KeyboardInterrupt
    return status or 0


def _read_as_typed(option: Any, *, is_count: bool) -> None:
    """Lets a numeric option take what a file or an override does, such as `8k` and `0,5`."""
    convert = option.process_value

    def process_value(context: typer.Context, given: Any) -> Any:
        value = (read_size if is_count else read_number)(given)
        if isinstance(value, str) and "ambiguous" in (cause := why_unread(given, is_count=is_count)):
            raise InputError(f"{option.opts[0]} {show(given)} {cause}; write it as {'8192' if is_count else '1500.5'}")
        return convert(context, value)

    option.process_value = process_value
