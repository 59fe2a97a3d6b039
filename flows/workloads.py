"""Opens the files that say what a chip runs: its model, an image and tokens."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..hw.chip import BUILT_IN_MODELS, MAX_POSITIONS, ChipParams
from ..hw.errors import InputError
from ..hw.params import show
from ..models.mapping.compiler import Compiled, compile_chip
from ..models.mapping.layout import Layout, Workload
from ..models.mapping.nano_layout import NanoLayout
from ..models.mapping.tiled_layout import TiledLayout, check_size
from ..models.network.checkpoint import Checkpoint
from ..models.network.config import read_config
from ..models.network.k3_workload import K3_MINI
from ..models.network.nano import NanoShape, NanoWorkload
from ..models.network.nano_image import read_image

MAX_IMAGE_BYTES, MAX_TOKEN_FILE_BYTES = 1 << 26, 1 << 22
# By whether the model is a checkpoint, whose tokens take far longer to simulate.
SEEDED_POSITIONS = {False: 48, True: 8}
_CHECKPOINT_SUFFIXES = (".json", ".safetensors")

FilePath = str | os.PathLike[str]
Tokens = FilePath | Iterable[int]


@dataclass(frozen=True)
class Job:
    """A workload, and the file that holds it, if a chip can be given that as it is."""

    workload: Workload
    image: bytes | None = None


def open_layout(design: ChipParams) -> Layout:
    if design.model == "k3-mini":
        return TiledLayout(design, K3_MINI, packed_experts=True)
    if design.model != "nano" and (checkpoint := _open_checkpoint(Path(design.model))):
        return TiledLayout(design, checkpoint.network, packed_experts=checkpoint.has_packed_experts)
    if design.dense != ChipParams().dense:
        raise InputError(
            f"chip: dense={design.dense} is for checkpoints; a nano image is used as it is, so leave it out"
        )
    return NanoLayout(design, NanoShape() if design.model == "nano" else _open_image(Path(design.model))[0].shape)


def compile_design(design: ChipParams) -> Compiled:
    return compile_chip(open_layout(design))


def open_job(layout: Layout, image: FilePath | None, tokens: Tokens | None, generate: int, seed: int) -> Job:
    """What neither the options nor the design's model give comes from the seed."""
    model, network, most = layout.params.model, layout.network, layout.network.max_positions
    if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
        raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
    workload: Any
    if isinstance(layout, NanoLayout) and (image is not None or model not in BUILT_IN_MODELS):
        workload, content = _open_image(path := Path(model if image is None else image))
        _check_fit(layout, workload.shape, path)
        if tokens is None and not generate:
            return Job(workload, content)
    elif image is not None:
        raise InputError(
            "a chip for a checkpoint takes no image; give the checkpoint as model=FOLDER, and leave it out"
        )
    else:
        workload = layout.seeded(seed, min(SEEDED_POSITIONS[layout.tiled], most - generate))
        if model not in BUILT_IN_MODELS and (checkpoint := _open_checkpoint(Path(model))):
            workload = replace(workload, tensors=checkpoint.tensors())

    prompt = workload.prompt if tokens is None else _prompt(tokens, network.vocabulary)
    if len(prompt) + generate > most:
        can_grow = most == layout.params.cache_positions < MAX_POSITIONS
        fix = "give or generate fewer, or raise cache.positions" if can_grow else "give or generate fewer"
        raise InputError(f"{len(prompt):,} tokens and {generate} more pass the model's {most} positions; {fix}")
    return Job(replace(workload, tokens=(*prompt, *[0] * generate), prompt_length=len(prompt) * (generate > 0)))


def model_files(design: ChipParams) -> list[Path]:
    path = Path(design.model)
    folder = path.parent if path.suffix in _CHECKPOINT_SUFFIXES else path
    return [path, *(file for suffix in _CHECKPOINT_SUFFIXES for file in folder.glob(f"*{suffix}"))]


def _open_checkpoint(path: Path) -> Checkpoint | None:
    """A checkpoint's config or weights stand for its folder."""
    folder = path.parent if path.suffix in _CHECKPOINT_SUFFIXES and path.is_file() else path
    if not os.path.isdir(folder):  # noqa: PTH112  # Path's own raises on a name that is too long
        return None
    check_size(read_config(folder / "config.json"))
    return Checkpoint(folder)


def _read(path: Path, limit: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; give the path of {what}") from None
    if len(data) > limit:
        raise InputError(f"{path} is over {limit:,} bytes, too large for {what}; check the path")
    return data


def _open_image(path: Path) -> tuple[NanoWorkload, bytes]:
    image = _read(path, MAX_IMAGE_BYTES, "a nano image or a checkpoint folder")
    try:
        workload = read_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return workload, image


def _check_fit(layout: NanoLayout, shape: NanoShape, path: Path) -> None:
    built, given = ({**each.sizes._asdict(), "mla_mask": each.mla_mask} for each in (layout.shape, shape))
    causes = [f"{name} {given[name]}, not {built[name]}" for name in built if given[name] != built[name]]
    if shape.group not in layout.groups:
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
