"""Messages for the usual slips on a command line, where a key and an option are taken for each other."""

from typing import Any

import typer

from ..inputs.errors import ChoiceError


def usage_message(error: typer.TyperException, command: Any | None) -> str:
    """`command` is the one that was named, if any was."""
    option = getattr(error, "option_name", "")
    if command and option.startswith("--") and any(each.name == "design" for each in command.params):
        from ..hw.designs import PRESETS

        if any((key := option[2:].replace("-", "_")) in preset.choices for preset in PRESETS.values()):
            return f"{option} is not an option, but a design may have that key; write {key}=VALUE"
    sentence = error.format_message().replace("Value error, ", "")
    stop = "" if sentence.endswith((".", "?")) else "."
    return f"{sentence}{stop} See `kpugen {f'{command.name} ' if command else ''}--help`."


def option_meant(error: ChoiceError, command: Any | None) -> str | None:
    """The command's option that was written as a key, as in `clock_mhz=500`."""
    option = f"--{error.key.replace('_', '-')}"
    is_unknown = f"no parameter {error.key}" in str(error)
    return option if command and is_unknown and any(option in each.opts for each in command.params) else None
