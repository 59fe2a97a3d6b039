"""Opens the files that say what a chip runs: weights, an image and tokens."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.compiler import Compiled
from ..compiler.layout import Layout, Workload
from ..compiler.nano_layout import NanoLayout
from ..compiler.streaming_layout import StreamingLayout
from ..hw.core.chip import BUILT_IN_MODELS, MAX_POSITIONS
from ..hw.core.streaming import StreamingMachine
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..networks.description import Network
from ..networks.k3_workload import K3Workload
from ..networks.nano import NanoShape
from .model_files import K3Model, open_image, open_k3
from .token_files import read_token_file

MAX_PARAMETERS, MAX_LOGITS = 1 << 30, 1 << 28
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
    count = network.parameter_count
    if count > MAX_PARAMETERS:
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


def open_guest(checkpoint: FilePath) -> K3Model:
    if not (model := open_k3(os.fspath(checkpoint))):
        raise InputError(f"{checkpoint} is not a checkpoint; give the folder that holds its config.json")
    return model


def guest_layout(machine: StreamingMachine, model: K3Model) -> StreamingLayout:
    """Another model on a chip that is built already."""
    return StreamingLayout(machine.params, model.network, packed_experts=model.packed_experts, built=machine)


def open_job(
    layout: Layout,
    image: FilePath | None,
    tokens: Tokens | None,
    generate: int,
    seed: int,
    opened: K3Model | None = None,
) -> Job:
    """`opened` takes the place of the design's model. What neither that nor the options give comes from the seed."""
    model, most = opened.name if opened else layout.params.model, layout.network.max_positions
    if not (isinstance(generate, int | np.integer) and 0 <= generate < most):
        raise InputError(f"cannot generate {show(generate)} tokens; choose a whole number from 0 to {most - 1}")
    workload: Any
    positions = min(SEEDED_POSITIONS[layout.tiled], most - generate)
    prompt = None if tokens is None else read_ids(tokens, layout.network.vocabulary)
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
        check_length(layout, len(prompt) if prompt else positions, generate)
        if model in BUILT_IN_MODELS:
            workload = layout.seeded(seed, positions)
        else:
            workload = _stored(opened or open_guest(model), seed, positions)
    return Job(with_tokens(layout, workload, prompt or workload.prompt, generate))


def _stored(model: K3Model, seed: int, positions: int) -> K3Workload:
    if not model.checkpoint:
        command = f"kpugen checkpoint {shlex.quote(model.name)} -o FOLDER"
        fix = f"give a folder with safetensors files, or make one with `{command}`"
        raise InputError(f"{model.name} has no weights beside it; {fix}")
    tokens = np.random.default_rng(seed).integers(model.network.vocabulary, size=positions)
    return K3Workload(model.checkpoint.tensors(), tuple(tokens.tolist()))


def with_tokens(layout: Layout, workload: Any, prompt: tuple[int, ...], generate: int, others: int = 0) -> Any:
    """The sequence also holds so many `others`: a prefix, or drafts."""
    check_length(layout, len(prompt) + others, generate)
    return replace(workload, tokens=(*prompt, *[0] * generate), prompt_length=len(prompt) * (generate > 0))


def check_length(layout: Layout, given: int, generate: int) -> None:
    most = layout.network.max_positions
    if given + generate > most:
        can_grow = most == layout.params.cache_positions < MAX_POSITIONS
        fix = "give or generate fewer, or raise cache.positions" if can_grow else "give or generate fewer"
        raise InputError(f"{given:,} tokens and {generate} more pass the model's {most} positions; {fix}")
    if (given + generate) * layout.network.vocabulary > MAX_LOGITS:
        raise InputError(f"the sequence would have over {MAX_LOGITS:,} logits; give or generate fewer tokens")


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
    ids = read_token_file(Path(tokens), vocabulary) if is_file else list(islice(tokens, MAX_POSITIONS + 1))
    where = tokens if is_file else "the list of tokens"
    if not ids:
        raise InputError(f"{where} has no tokens; give at least one id")
    if len(ids) > MAX_POSITIONS:
        raise InputError(f"{where} has over {MAX_POSITIONS:,} tokens, more than any chip holds; give fewer")
    is_whole = all(kind is int or issubclass(kind, np.integer) for kind in set(map(type, ids)))
    for token in () if is_whole and min(ids) >= 0 and max(ids) < vocabulary else ids:
        if isinstance(token, bool) or not (isinstance(token, int | np.integer) and 0 <= token < vocabulary):
            raise InputError(f"{where} holds {show(token)!r}; ids are whole numbers from 0 to {vocabulary - 1}")
    return tuple(map(int, ids))
