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

from ...compiler.images.job import Request
from ...hw.core.chip import DENSE_FIELDS, MAX_POSITIONS, SAMPLED_TEXT, ChipParams
from ...hw.core.instructions import ROW
from ...hw.formats.blocks import round_up
from ...hw.formats.mx import MxBlocks
from ...inputs.errors import InputError
from ...inputs.messages import show
from ...networks.context import Context
from ...networks.uniform import released_settings
from ...toolchain.progress import Progress
from ..chips.chip_model import Loaded
from ..chips.run_plans import Target
from .runner import run_exactly

PREFIX_FORMAT, PREFIX_FORMAT_VERSION = "kpugen prefix", 2
_HEADER_BYTES = 1 << 16
# A version 1 file pads its state and cache, by less than this factor.
_MOST_PADDING = 8
# The choices that decide the state's values, or how they lie.
_DECIDING = (
    *("dense", "expert_activations", "mac.rows", "mac.cols", "mac.activations", "kda.state_bits", "kda.vector_bits"),
    *("attnres.lanes", "attnres.vector_bits", "vector.bits", "cache.bits", "cache.window"),
    *map(ChipParams.key_of, DENSE_FIELDS),
)


@dataclass(frozen=True)
class Prefix:
    """The decoded tokens, the token that follows them, and the state and cache that they left."""

    tokens: tuple[int, ...]
    following: int
    context: Context


def _model_hash(target: Target, loaded: Loaded) -> str:
    workload, digest = loaded.weights, hashlib.sha256(json.dumps(released_settings(target.network)).encode())
    for name, tensor in workload.tensors.items():
        digest.update(json.dumps([name, (tensor.codes if isinstance(tensor, MxBlocks) else tensor).shape]).encode())
        parts = (tensor.codes, tensor.scales) if isinstance(tensor, MxBlocks) else (workload.values(name),)
        for part in parts:
            digest.update(part.astype("u1" if isinstance(tensor, MxBlocks) else "<f4").tobytes())
    return digest.hexdigest()


def _chip(target: Target) -> dict[str, Any]:
    """Returns the choices that decide a prefix's contents, as built. Those of a unit that the chip lacks are None."""
    build, design = target.compiled.build, target.design
    kda, mix = build.kda, build.attnres
    choices = design.choices | {
        "kda.state_bits": kda and kda.state_bits,
        "kda.vector_bits": kda and kda.vector_bits,
        "attnres.lanes": mix and mix.lanes,
        "attnres.vector_bits": mix and mix.vector_bits,
        "vector.bits": build.vector_bits,
        "cache.bits": design.stored_cache_bits,
        "cache.window": round_up(design.cache_window, ROW),
    }
    # A text counts by what it holds, wherever its file is.
    text = target.model.given_calibration(target.design)
    choices["dense.calibration"] = SAMPLED_TEXT if text is None else _checksum({"ids": text.astype("<u4")})[:16]
    return {key: choices[key] for key in _DECIDING} | {"KDA unit": kda and f"{kda.size_label} with {kda.lanes} lanes"}


def prefix_bytes(prefix: Prefix, target: Target, loaded: Loaded) -> bytes:
    arrays = {name: np.frombuffer(getattr(prefix.context, name), np.uint8) for name in ("state", "cache")}
    arrays["tokens"] = np.array([*prefix.tokens, prefix.following], "<u4")
    about = {"format": PREFIX_FORMAT, "format_version": str(PREFIX_FORMAT_VERSION), "sha256": _checksum(arrays)}
    return save(arrays, about | {"origin": json.dumps({"model": _model_hash(target, loaded), **_chip(target)})})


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


def check_prefix_file(path: Path) -> tuple[int, dict[str, Any]]:
    """Reads only the header. Returns the format's version, and the model and the chip that saved the file."""
    with _opened(path) as file:
        about = file.metadata() or {}
        kind, version = about["format"], about.get("format_version", "")
        is_readable = version in map(str, range(1, PREFIX_FORMAT_VERSION + 1))
        origin = dict(json.loads(about["origin"])) if is_readable else {}
    if kind != PREFIX_FORMAT:
        raise _damaged(path)
    if not is_readable:
        raise InputError(
            f"{path} has format_version {show(version)}, and this kpugen reads up to {PREFIX_FORMAT_VERSION}; "
            "upgrade kpugen"
        )
    return int(version), origin


def read_prefix(path: Path, target: Target, loaded: Loaded, *, rebuild: bool, progress: Progress) -> Prefix:
    """Reads a prefix that suits the chip.

    The state in a version 1 file has another layout, so with `rebuild` the exact model computes it again from the
    tokens.
    """
    (version, origin), damaged, placement = check_prefix_file(path), _damaged(path), target.compiled.placement
    if origin.get("model") != _model_hash(target, loaded):
        raise InputError(f"{path} was saved with other weights; give the same model and seed")
    ours, entry_bytes = _chip(target) if version > 1 else {}, sum(placement.cache_widths)
    if causes := [f"{key} {show(origin.get(key))}, not {ours[key]}" for key in ours if origin.get(key) != ours[key]]:
        raise InputError(f"{path} was saved by another chip ({'; '.join(causes)}); give the same design")
    if path.stat().st_size > _MOST_PADDING * (
        placement.state_bytes + MAX_POSITIONS * (entry_bytes + 4) + _HEADER_BYTES
    ):
        raise damaged
    with _opened(path) as file:
        arrays = {name: file.get_tensor(name) for name in ("state", "cache", "tokens")}
        checksum = file.metadata()["sha256"]
    ids, state, cache = arrays["tokens"].ravel().tolist(), arrays["state"].tobytes(), arrays["cache"].tobytes()
    if checksum != _checksum(arrays) or len(ids) < 2 or not 0 <= min(ids) <= max(ids) < target.network.vocabulary:
        raise damaged
    tokens, context = tuple(ids[:-1]), Context(len(ids) - 1, state, cache)
    if version > 1 and (len(state), len(cache)) != (placement.state_bytes, len(tokens) * entry_bytes):
        raise damaged
    if version == 1 and rebuild:
        progress("making the saved state again, for this core")
        target.check_lengths(requests := [Request(tokens)])
        job, fixed = (
            target.model.job(target.compiled, loaded, requests),
            target.model.fixed_segments(target.compiled, loaded),
        )
        context = run_exactly(target.compiled, fixed, job).sequences[0].context or context
    return Prefix(tokens, ids[-1], context)
