"""Opens the files that say what a chip runs: its model, an image and tokens."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..hw.chip import BUILT_IN_MODEL, ChipParams
from ..hw.errors import InputError
from ..hw.params import show
from ..models.mapping.compiler import Compiled, compile_chip
from ..models.network.nano import NanoShape, NanoWorkload, seeded_workload
from ..models.network.nano_image import read_image, write_image

MAX_IMAGE_BYTES, MAX_TOKEN_FILE_BYTES = 1 << 26, 1 << 22
SEEDED_POSITIONS = 48

FilePath = str | os.PathLike[str]
Tokens = FilePath | Iterable[int]


@dataclass(frozen=True)
class Job:
    """A workload, and the image of it that the chip is given."""

    workload: NanoWorkload
    image: bytes


def model_shape(design: ChipParams) -> NanoShape:
    return NanoShape() if design.model == BUILT_IN_MODEL else _open_image(Path(design.model)).workload.shape


def compile_design(design: ChipParams) -> Compiled:
    return compile_chip(design, model_shape(design))


def open_job(compiled: Compiled, image: FilePath | None, tokens: Tokens | None, generate: int, seed: int) -> Job:
    """Without an image, the design's model is the image, or else the weights and tokens come from the seed."""
    model, most = compiled.machine.params.model, compiled.shape.sizes.max_positions
    if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
        raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
    if image is None and model == BUILT_IN_MODEL:
        workload = seeded_workload(seed, min(SEEDED_POSITIONS, most - generate))
        job = Job(workload, write_image(workload))
    else:
        job = _open_image(path := Path(model if image is None else image))
        _check_fit(compiled, job.workload.shape, path)
    if tokens is None and not generate:
        return job

    prompt = job.workload.prompt if tokens is None else _prompt(tokens, compiled.shape.sizes.vocabulary)
    if len(prompt) + generate > most:
        raise InputError(
            f"{len(prompt):,} tokens and {generate} more pass the model's {most} positions; give or generate fewer"
        )
    workload = replace(job.workload, tokens=(*prompt, *[0] * generate), prompt_length=len(prompt) * (generate > 0))
    return Job(workload, write_image(workload))


def _read(path: Path, limit: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; give the path of {what}") from None
    if len(data) > limit:
        raise InputError(f"{path} is over {limit:,} bytes, too large for {what}; check the path")
    return data


def _open_image(path: Path) -> Job:
    image = _read(path, MAX_IMAGE_BYTES, "a nano image")
    try:
        workload = read_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Job(workload, image)


def _check_fit(compiled: Compiled, shape: NanoShape, path: Path) -> None:
    built, given = ({**each.sizes._asdict(), "mla_mask": each.mla_mask} for each in (compiled.shape, shape))
    causes = [f"{name} {given[name]}, not {built[name]}" for name in built if given[name] != built[name]]
    if shape.group not in compiled.groups:
        causes.append(f"groups of {shape.group}")
    if causes:
        fix = shlex.quote(f"model={path.absolute()}")
        raise InputError(f"{path} holds another model ({'; '.join(causes)}); add {fix} to build a chip for it")


def _prompt(tokens: Tokens, vocabulary: int) -> tuple[int, ...]:
    is_file = isinstance(tokens, str | os.PathLike)
    ids, where = (_read_tokens(Path(tokens)), str(tokens)) if is_file else (list(tokens), "the list of tokens")
    if not ids:
        raise InputError(f"{where} has no tokens; give at least one id")
    for token in ids:
        if isinstance(token, bool) or not (isinstance(token, int | np.integer) and 0 <= token < vocabulary):
            raise InputError(f"{where} holds {show(token)!r}; ids are whole numbers from 0 to {vocabulary - 1}")
    return tuple(map(int, ids))


def _read_tokens(path: Path) -> list[Any]:
    """An `.npy` array, or ids in text between spaces, commas, semicolons or brackets."""
    data = _read(path, MAX_TOKEN_FILE_BYTES, "a file of tokens")
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            array = np.load(path, mmap_mode="r")
        except (ValueError, EOFError, OSError):
            raise InputError(f"{path} is not a whole array of numbers; save the ids again with numpy.save") from None
        if array.size != max(array.shape, default=1):
            raise InputError(f"{path} has the shape {array.shape}; give one sequence of ids")
        values = array.ravel().tolist()
        return [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither an .npy array nor UTF-8 text; save the ids as one of those") from None
    words = re.findall(r"[^\s,;\[\]\"]+", text)
    return [int(word) if re.fullmatch(r"[0-9]{1,18}", word) else word for word in words]
