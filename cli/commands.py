"""The table of commands, and running the one that is named."""

import re
import signal
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any, get_args, get_type_hints

import typer

from ..inputs.errors import ChoiceError, InputError
from ..inputs.messages import show
from ..inputs.numerals import read_number, read_size, why_unread
from .mistakes import option_meant, usage_message

# Each command's module and function, in the order of `--help`. Most commands are short, so only one is loaded.
_COMMANDS = {
    "demo": ("demonstration", "demo"),
    "generate": ("generation", "generate"),
    "verify": ("verification", "verify"),
    "synth": ("synthesis", "synth"),
    "layout": ("layout", "layout"),
    "run": ("chips", "run"),
    "evaluate": ("evaluation", "evaluate"),
    "compile": ("chips", "compile_model"),
    "checkpoint": ("chips", "write_checkpoint"),
    "predict": ("prediction", "predict"),
    "fit-costs": ("prediction", "fit_costs"),
    "inspect": ("systems", "inspect"),
    "estimate": ("systems", "estimate"),
    "calibrate": ("systems", "calibrate"),
    "plan": ("systems", "plan"),
    "sweep": ("sweeps", "sweep"),
    "doctor": ("tools", "doctor"),
}


def invoke(arguments: list[str]) -> int:
    """Returns the command's exit status."""
    name = arguments[0].lower() if arguments else ""
    group = _group(name) if name in _COMMANDS else _group(*_COMMANDS)
    try:
        status = group(arguments or ["--help"], prog_name="kpugen", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        raise InputError(usage_message(error, group.commands.get(name))) from None
    except ChoiceError as error:
        if option := option_meant(error, group.commands.get(name)):
            raise InputError(f"{error.key} is an option, not a key; write {option} VALUE") from None
        raise
    if status == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
        raise KeyboardInterrupt
    return status or 0


@cache
def _group(*names: str) -> Any:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower},
    )
    app.callback(invoke_without_command=True)(_kpugen)
    for name in names:
        module, function = _COMMANDS[name]
        app.command(name)(getattr(import_module(f".{module}", __package__), function))
    group: Any = typer.main.get_command(app)
    for command in group.commands.values():
        hints = get_type_hints(command.callback)
        for option in command.params:
            hint = hints.get(option.name)
            if kinds := {int, float} & {hint, *get_args(hint)}:
                _read_as_typed(option, is_count=float not in kinds)
    return group


def _kpugen(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Generate, verify and synthesize hardware for Kimi K3."""
    if show_version:
        print(f"kpugen {version('kpugen')}")
        raise typer.Exit


def _read_as_typed(option: Any, *, is_count: bool) -> None:
    """Lets a numeric option take what a file or an override does, such as `8k` and `0,5`."""
    convert = option.process_value

    def process_value(context: typer.Context, given: Any) -> Any:
        value = (read_size if is_count else read_number)(given)
        if isinstance(value, str) and "ambiguous" in (cause := why_unread(given, is_count=is_count)):
            raise InputError(f"{option.opts[0]} {show(given)} {cause}; write it as {'8192' if is_count else '1500.5'}")
        if isinstance(value, str) and re.fullmatch(r"[0-9.,]+ ?[a-zA-Zµ%/]+", value):
            raise InputError(f"{option.opts[0]} {show(given)} has a unit; give a number alone")
        return convert(context, value)

    option.process_value = process_value
