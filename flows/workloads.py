"""Opens the files that say what a chip runs: weights, an image and tokens."""

import math
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..hw.chip import BUILT_IN_MODELS, MAX_POSITIONS
from ..hw.designs import decode_text
from ..hw.errors import InputError
from ..hw.params import show
from ..hw.streaming import StreamingMachine
from ..models.mapping.compiler import Compiled
from ..models.mapping.layout import Layout, Workload
from ..models.mapping.nano_layout import NanoLayout
from ..models.mapping.streaming_layout import StreamingLayout
from ..models.network.description import Network
from ..models.network.k3_workload import K3Workload
from ..models.network.nano import NanoShape
from .model_files import open_image, open_k3, read_limited

MAX_TOKEN_FILE_BYTES, MAX_PARAMETERS, MAX_LOGITS = 1 << 24, 1 << 30, 1 << 28
# By whether the model is a checkpoint, whose tokens take far longer to simulate.
SEEDED_POSITIONS = {False: 48, True: 8}

FilePath = str | os.PathLike[str]
Tokens = FilePath | Iterable[int]


@dataclass(frozen=True)
class Job:
    """A workload, and the file that holds it, if a chip can be given that as it is."""

    workload: Workload
    image: bytes | None = None


def check_size(network: Network) -> int:
    """Returns the number of parameters."""
    count = 0
    for _, shape in network.tensors():
        if (count := count + math.prod(shape)) > MAX_PARAMETERS:
            raise InputError(
                f"the model has over {MAX_PARAMETERS:,} parameters, too many to hold and run; give a smaller one, "
                "or compile it without weights"
            )
    return count


def streaming_machine(built: Compiled, wish: str) -> StreamingMachine:
    if not isinstance(built.machine, StreamingMachine):
        fix = "add program=memory" if built.machine.tiled else "choose k3-mini program=memory"
        raise InputError(f"only a streaming chip can {wish}, and this one keeps its programs and state; {fix}")
    return built.machine


def guest_layout(built: Compiled, checkpoint: FilePath) -> StreamingLayout:
    """Another model on a chip that is built already."""
    machine, model = streaming_machine(built, "run another checkpoint"), open_k3(os.fspath(checkpoint))
    if not model:
        raise InputError(f"{checkpoint} is not a checkpoint; give the folder that holds its config.json")
    return StreamingLayout(machine.params, model.network, packed_experts=model.packed_experts, built=machine)


def open_job(
    layout: Layout,
    image: FilePath | None,
    tokens: Tokens | None,
    generate: int,
    seed: int,
    checkpoint: FilePath | None = None,
) -> Job:
    """What neither the options nor the design's model give comes from the seed."""
    model, most = layout.params.model if checkpoint is None else os.fspath(checkpoint), layout.network.max_positions
    if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
        raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
    workload: Any
    positions = min(SEEDED_POSITIONS[layout.tiled], most - generate)
    if isinstance(layout, NanoLayout) and (image is not None or model not in BUILT_IN_MODELS):
        workload, content = open_image(path := Path(model if image is None else image))
        _check_fit(layout, workload.shape, path)
        if tokens is None and not generate:
            return Job(workload, content)
    elif image is not None:
        raise InputError(
            "a chip for a checkpoint takes no image; give the checkpoint as model=FOLDER, and leave it out"
        )
    else:
        if layout.tiled:
            check_size(layout.network)
        workload = layout.seeded(seed, positions) if model in BUILT_IN_MODELS else _stored(model, seed, positions)
    prompt = workload.prompt if tokens is None else read_ids(tokens, layout.network.vocabulary)
    return Job(with_tokens(layout, workload, prompt, generate))


def _stored(model: str, seed: int, positions: int) -> K3Workload:
    opened = open_k3(model)
    if not (opened and opened.checkpoint):
        fix = f"kpugen checkpoint {shlex.quote(model)} -o FOLDER"
        raise InputError(f"{model} has no weights beside it; give a checkpoint's folder, or make one with `{fix}`")
    tokens = np.random.default_rng(seed).integers(opened.network.vocabulary, size=positions)
    return K3Workload(opened.checkpoint.tensors(), tuple(tokens.tolist()))


def with_tokens(layout: Layout, workload: Any, prompt: tuple[int, ...], generate: int, others: int = 0) -> Any:
    """The sequence also holds so many `others`: a prefix, or drafts."""
    most, given = layout.network.max_positions, len(prompt) + others
    if given + generate > most:
        can_grow = most == layout.params.cache_positions < MAX_POSITIONS
        fix = "give or generate fewer, or raise cache.positions" if can_grow else "give or generate fewer"
        raise InputError(f"{given:,} tokens and {generate} more pass the model's {most} positions; {fix}")
    if (given + generate) * layout.network.vocabulary > MAX_LOGITS:
        raise InputError(f"the sequence would have over {MAX_LOGITS:,} logits; give or generate fewer tokens")
    return replace(workload, tokens=(*prompt, *[0] * generate), prompt_length=len(prompt) * (generate > 0))


def _check_fit(layout: NanoLayout, shape: NanoShape, path: Path) -> None:
    built, given = ({**each.sizes._asdict(), "mla_mask": each.mla_mask} for each in (layout.shape, shape))
    causes = [f"{name} {given[name]}, not {built[name]}" for name in built if given[name] != built[name]]
    if shape.group not in layout.groups:
        causes.append(f"groups of {shape.group}")
    if causes:
        fix = shlex.quote(f"model={path.absolute()}")
        raise InputError(f"{path} holds another model ({'; '.join(causes)}); add {fix} to build a chip for it")


def read_ids(tokens: Tokens, vocabulary: int) -> tuple[int, ...]:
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
    data = read_limited(path, MAX_TOKEN_FILE_BYTES, "a file of tokens")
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
        text = decode_text(data)
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither an .npy array nor UTF-8 text; save the ids as one of those") from None
    words = re.findall(r"[^\s,;\[\]\"]+", text)
    return [int(word) if re.fullmatch(r"[0-9]{1,18}", word) else word for word in words]
