"""Finds out what `model=` names, and lays that model out for a chip."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..hw.chip import BUILT_IN_MODELS, ChipParams
from ..hw.errors import InputError
from ..models.mapping.compiler import Compiled, compile_chip
from ..models.mapping.layout import Layout
from ..models.mapping.nano_layout import NanoLayout
from ..models.mapping.sizing import must_stream
from ..models.mapping.streaming_layout import StreamingLayout
from ..models.mapping.tiled_layout import TiledLayout
from ..models.network.checkpoint import Checkpoint
from ..models.network.config import describe, packs_experts, read_json
from ..models.network.description import Network
from ..models.network.k3_workload import K3_MINI
from ..models.network.nano import NanoShape, NanoWorkload
from ..models.network.nano_image import read_image
from ..models.network.presets import KIMI_K3
from ..models.network.tensor_files import INDEX_FILE, SINGLE_FILE

MAX_IMAGE_BYTES = 1 << 26
_FOR_CHECKPOINTS = ("dense", "expert_activations", "program")


@dataclass(frozen=True)
class K3Model:
    """A model in K3's form. One that is built in, or is only a config, has no `checkpoint`."""

    network: Network
    packed_experts: bool
    checkpoint: Checkpoint | None = None


def _checkpoint_folder(path: Path) -> Path | None:
    # Path's own tests raise on a name that is too long.
    if os.path.isdir(path):  # noqa: PTH112
        return path
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    has_weights = any((path.parent / name).exists() for name in (SINGLE_FILE, INDEX_FILE))
    is_part = path.suffix.lower() == ".safetensors" or (has_weights and path.name in ("config.json", INDEX_FILE))
    return path.parent if is_part else None


def open_k3(model: str) -> K3Model | None:
    """None if the name is of no model in K3's form. A checkpoint's config or weights stand for its folder."""
    path = Path(model)
    if model == "nano":
        return None
    if model in BUILT_IN_MODELS:
        return K3Model(K3_MINI if model == "k3-mini" else describe(KIMI_K3, path), packed_experts=True)
    if not (folder := _checkpoint_folder(path)):
        if path.suffix.lower() != ".json":
            return None
        config = read_json(path)
        return K3Model(describe(config, path), packs_experts(config))
    checkpoint = Checkpoint(folder)
    return K3Model(checkpoint.network, checkpoint.has_packed_experts, checkpoint)


def open_layout(design: ChipParams) -> Layout:
    if model := open_k3(design.model):
        kind = StreamingLayout if must_stream(design, model.network) else TiledLayout
        return kind(design, model.network, packed_experts=model.packed_experts)
    for key in _FOR_CHECKPOINTS:
        if (value := getattr(design, key)) != ChipParams.model_fields[key].default:
            raise InputError(f"chip: {key}={value} is for checkpoints; a nano image is used as it is, so leave it out")
    return NanoLayout(design, NanoShape() if design.model == "nano" else open_image(Path(design.model))[0].shape)


def compile_design(design: ChipParams) -> Compiled:
    return compile_chip(open_layout(design))


def model_files(model: str | os.PathLike[str]) -> list[Path]:
    """The path, and then the other files of the checkpoint that it stands for, if any."""
    folder = _checkpoint_folder(path := Path(model))
    others = [folder / "config.json", *folder.glob(INDEX_FILE), *folder.glob("*.safetensors")] if folder else []
    return [path, *others]


def read_limited(path: Path, limit: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; give the path of {what}") from None
    if len(data) > limit:
        raise InputError(f"{path} is over {limit:,} bytes, too large for {what}; check the path")
    return data


def open_image(path: Path) -> tuple[NanoWorkload, bytes]:
    image = read_limited(path, MAX_IMAGE_BYTES, "a nano image or a checkpoint folder")
    try:
        workload = read_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return workload, image
