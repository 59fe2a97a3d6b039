"""A sequence so far as a file, from which another run can go on."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..compiler.streaming_layout import StreamingLayout
from ..hw.core.chip import MAX_POSITIONS
from ..hw.formats.mx import MxBlocks
from ..inputs.errors import InputError
from ..inputs.messages import show
from ..networks.context import Context
from ..networks.k3_workload import K3Workload
from ..networks.uniform import released_settings

PREFIX_FORMAT, PREFIX_FORMAT_VERSION = "kpugen prefix", 1
_HEADER_BYTES = 1 << 16
# The choices that decide the state's values, or how they lie.
_DECIDING = (
    *("dense", "expert_activations", "mac.rows", "mac.cols", "mac.activations", "kda.state_bits", "kda.vector_bits"),
    *("attnres.lanes", "attnres.vector_bits", "vector.lanes", "vector.bits", "cache.bits", "cache.window"),
)


@dataclass(frozen=True)
class Prefix:
    """The tokens that were decoded, the argmax after them, and what they left."""

    tokens: tuple[int, ...]
    following: int
    context: Context


def _origin(layout: StreamingLayout, workload: K3Workload) -> dict[str, Any]:
    weights = hashlib.sha256(json.dumps(released_settings(layout.network)).encode())
    for name, tensor in workload.tensors.items():
        weights.update(json.dumps([name, (tensor.codes if isinstance(tensor, MxBlocks) else tensor).shape]).encode())
        parts = (tensor.codes, tensor.scales) if isinstance(tensor, MxBlocks) else (workload.values(name),)
        for part in parts:
            weights.update(part.astype("u1" if isinstance(tensor, MxBlocks) else "<f4").tobytes())
    kda, choices = layout.machine.kda, layout.params.choices
    units = {"KDA unit": kda and f"{kda.size_label} with {kda.lanes} lanes", "heads together": layout.machine.kda_queue}
    return {"model": weights.hexdigest(), **{key: choices[key] for key in _DECIDING}, **units}


def prefix_bytes(prefix: Prefix, layout: StreamingLayout, workload: K3Workload) -> bytes:
    arrays = {name: np.frombuffer(getattr(prefix.context, name), np.uint8) for name in ("state", "cache")}
    arrays["tokens"] = np.array([*prefix.tokens, prefix.following], "<u4")
    about = {"format": PREFIX_FORMAT, "format_version": str(PREFIX_FORMAT_VERSION), "sha256": _checksum(arrays)}
    return save(arrays, about | {"origin": json.dumps(_origin(layout, workload))})


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is not a whole saved prefix; give a file that --save wrote")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Path's own tests raise on a name that is too long.
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"there is no file {path}; give one that --save wrote")
    if not path.is_file():
        raise _damaged(path)
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError, MemoryError):
        raise _damaged(path) from None


def prefix_origin(path: Path) -> dict[str, Any]:
    """The model and the chip that saved a prefix. Only the file's header is read."""
    with _opened(path) as file:
        about = file.metadata() or {}
        kind, version = about["format"], about.get("format_version")
        is_readable = version == str(PREFIX_FORMAT_VERSION)
        origin = dict(json.loads(about["origin"])) if is_readable else {}
    if kind != PREFIX_FORMAT:
        raise _damaged(path)
    if not is_readable:
        raise InputError(
            f"{path} has format_version {show(version)}, and this kpugen reads {PREFIX_FORMAT_VERSION}; upgrade kpugen"
        )
    return origin


def read_prefix(path: Path, layout: StreamingLayout, workload: K3Workload) -> Prefix:
    origin, damaged = prefix_origin(path), _damaged(path)
    ours = _origin(layout, workload)
    if origin.get("model") != ours["model"]:
        raise InputError(f"{path} was saved with other weights; give the same model and seed")
    if causes := [f"{key} {show(origin.get(key))}, not {ours[key]}" for key in ours if origin.get(key) != ours[key]]:
        raise InputError(f"{path} was saved by another chip ({'; '.join(causes)}); give the same design")
    most_bytes = layout.memory["state"].bytes + MAX_POSITIONS * (layout.sizes.entry_bytes + 4) + _HEADER_BYTES
    if path.stat().st_size > most_bytes:
        raise damaged
    with _opened(path) as file:
        arrays = {name: file.get_tensor(name) for name in ("state", "cache", "tokens")}
        checksum = file.metadata()["sha256"]
    if checksum != _checksum(arrays):
        raise damaged
    ids, state, cache = arrays["tokens"].ravel().tolist(), arrays["state"].tobytes(), arrays["cache"].tobytes()
    sizes = layout.memory["state"].bytes, (len(ids) - 1) * layout.sizes.entry_bytes
    if len(ids) < 2 or not 0 <= min(ids) <= max(ids) < layout.network.vocabulary or (len(state), len(cache)) != sizes:
        raise damaged
    return Prefix(tuple(ids[:-1]), ids[-1], Context(len(ids) - 1, state, cache))
