"""Keeps a command's outputs from replacing its inputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError
from .messages import show


def paths_among(*inputs: object) -> tuple[Path, ...]:
    """Returns the inputs that may name files, and leaves out those that were given as objects."""
    return tuple(Path(each) for each in inputs if isinstance(each, str | os.PathLike))


def check_output(file: Path, inputs: Iterable[object]) -> None:
    """Refuses an output that is not an ordinary file, or that is one of the `inputs` under any name."""
    try:
        if file.exists() and not file.is_file():
            kind = "a folder" if file.is_dir() else "not an ordinary file"
            raise InputError(f"{file} is {kind}; give the path of a file to write")
        if file.exists() and any(path.exists() and path.samefile(file) for path in paths_among(*inputs)):
            raise InputError(f"{file} is also an input, and would be lost; write to another name or folder")
    except OSError as error:
        raise InputError(f"cannot write {show(file)}: {error.strerror}; choose another name") from None
