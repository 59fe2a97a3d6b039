"""Finds out what `model=` names, and lays that model out for a chip."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..compiler.compiler import Compiled, compile_chip
from ..compiler.layout import Layout
from ..compiler.nano_layout import NanoLayout
from ..compiler.sizing import must_stream
from ..compiler.streaming_layout import StreamingLayout
from ..compiler.tiled_layout import TiledLayout
from ..hw.core.chip import BUILT_IN_MODELS, ChipParams
from ..inputs.errors import InputError
from ..inputs.files import read_limited as read_limited
from ..networks.checkpoint import Checkpoint
from ..networks.config import CONFIG_FILE, config_entries
from ..networks.description import Network
from ..networks.importers.families import describe, packs_experts
from ..networks.k3_workload import K3_MINI
from ..networks.nano import NanoShape, NanoWorkload
from ..networks.nano_image import MAX_IMAGE_BYTES, read_image
from ..networks.presets import KIMI_K3
from ..networks.tensor_files import checkpoint_folder, weight_files

_FOR_CHECKPOINTS = ("dense", "expert_activations", "program")


@dataclass(frozen=True)
class K3Model:
    """A model in K3's form. One that is built in, or is only a config, has no `checkpoint`."""

    name: str
    network: Network
    packed_experts: bool
    checkpoint: Checkpoint | None = None


def open_k3(model: str) -> K3Model | None:
    """None if the name is of no model in K3's form. A checkpoint's config or weights stand for its folder."""
    path = Path(model)
    if model == "nano":
        return None
    if model in BUILT_IN_MODELS:
        return K3Model(model, K3_MINI if model == "k3-mini" else describe(KIMI_K3, path), packed_experts=True)
    folder = checkpoint_folder(path)
    if folder and weight_files(folder):
        checkpoint = Checkpoint(folder)
        return K3Model(model, checkpoint.network, checkpoint.has_packed_experts, checkpoint)
    if not folder and path.suffix.lower() != ".json":
        return None
    config = config_entries(file := folder / CONFIG_FILE if folder else path)
    return K3Model(model, describe(config, file), packs_experts(config))


def open_layout(design: ChipParams) -> Layout:
    return layout_of(design, open_k3(design.model))


def layout_of(design: ChipParams, model: K3Model | None) -> Layout:
    """`model` is what `open_k3` made of the design's."""
    if model:
        kind = StreamingLayout if must_stream(design, model.network) else TiledLayout
        return kind(design, model.network, packed_experts=model.packed_experts)
    for key in _FOR_CHECKPOINTS:
        if (value := getattr(design, key)) != ChipParams.model_fields[key].default:
            raise InputError(f"chip: {key}={value} is for checkpoints; a nano image is used as it is, so leave it out")
    if design.model == "nano":
        return NanoLayout(design, NanoShape())
    return NanoLayout(design, open_image(Path(design.model), BUILT_IN_MODELS)[0].shape)


def compile_design(design: ChipParams) -> Compiled:
    return compile_chip(open_layout(design))


def model_files(model: str | os.PathLike[str]) -> list[Path]:
    """The path, and then the other files of the checkpoint that it stands for, if any."""
    folder = checkpoint_folder(path := Path(model))
    others = [folder / CONFIG_FILE, *weight_files(folder)] if folder else []
    return [path, *others]


def open_image(path: Path, presets: tuple[str, ...] = ()) -> tuple[NanoWorkload, bytes]:
    image = read_limited(path, MAX_IMAGE_BYTES, "a nano image or a checkpoint folder", presets)
    try:
        workload = read_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return workload, image
