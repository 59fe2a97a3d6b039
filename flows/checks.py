"""Checks on the options that flows share, made before any slow work."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..hw.core.chip import ChipParams
from ..hw.designs import CHIPS, DesignSource, load_design
from ..inputs.errors import InputError
from ..inputs.messages import show, suggest
from ..inputs.outputs import check_output

CLOCK_RANGE_MHZ = (0.001, 100_000)
MAX_SEED = 2**63 - 1


def load_chip(design: DesignSource, job: str) -> ChipParams:
    params = load_design(design)
    if not isinstance(params, ChipParams):
        raise InputError(f"{params.kind} is a unit, and only a chip {job}; choose {', '.join(CHIPS)}")
    return params


def check_choice(what: str, value: str, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise InputError(f"there is no {what} {show(value)}; {suggest(str(value), known)}")


def check_clock(clock_mhz: float) -> None:
    low, high = CLOCK_RANGE_MHZ
    if not (isinstance(clock_mhz, int | float) and low <= clock_mhz <= high):
        raise InputError(f"a clock of {clock_mhz!r} MHz is out of range; choose a number from {low:g} to {high:,}")


def check_seed(seed: int) -> int:
    if not (isinstance(seed, int | np.integer) and 0 <= seed <= MAX_SEED):
        raise InputError(f"the seed {show(repr(seed))} is out of range; choose a whole number from 0 to {MAX_SEED}")
    return int(seed)


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot make the folder {folder}: {cause}; choose another output folder") from None
    return folder.absolute()


def output_file(file: Path, *inputs: object) -> Path:
    """Checks that the file may be written, makes its folder, and returns its absolute path."""
    check_output(file, inputs)
    return make_folder(file.parent) / file.name


def output_files(
    wanted: Mapping[str, str | os.PathLike[str] | None],
    inputs: Iterable[object],
    replaces: Mapping[str, object] | None = None,
) -> dict[str, Path]:
    """Checks each output that has a path, and returns them by name.

    `replaces` maps an output's name to the one input that it may overwrite.
    """
    files, replaces = dict[str, Path](), replaces or {}
    for name, path in wanted.items():
        if path is not None:
            file = output_file(Path(path), *inputs, *(each for owner, each in replaces.items() if owner != name))
            if other := next((other for other, taken in files.items() if taken.resolve() == file.resolve()), None):
                raise InputError(f"{other} and {name} would both be {file}; give two names")
            files[name] = file
    return files
