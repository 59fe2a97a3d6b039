"""Finds out what `model=` names."""

import os
from pathlib import Path

from ...compiler.pipeline import Compiled, compile_chip
from ...hw.core.chip import SEEDED_MODELS, ChipParams
from ...inputs.errors import InputError
from ...networks.checkpoint import Checkpoint
from ...networks.config import CONFIG_FILE, config_entries
from ...networks.folders import SETTINGS_FILES, named_folder
from ...networks.importers.families import describe, packs_experts, read_config
from ...networks.k3_workload import K3_MINI
from ...networks.presets import KIMI_K3
from ...networks.tensor_files import checkpoint_folder, weight_files
from ...networks.text import TEXT_FILES
from .checkpoint_model import MAX_PARAMETERS, K3Model
from .chip_model import ChipModel
from .nano_model import NanoModel


def open_k3(model: str) -> K3Model | None:
    """Opens a model in K3's form, or returns None for any other. A checkpoint's config or weights name its folder."""
    path = Path(model)
    if model == "nano":
        return None
    if model in SEEDED_MODELS:
        return K3Model(model, K3_MINI if model == "k3-mini" else describe(KIMI_K3, path), packed_experts=True)
    # A model that is too large to run is not worth its download.
    if (folder := named_folder(model)) and read_config(folder / CONFIG_FILE).parameter_count <= MAX_PARAMETERS:
        folder = named_folder(model, whole=True)
    folder = folder or checkpoint_folder(path)
    if folder and weight_files(folder):
        checkpoint = Checkpoint(folder)
        return K3Model(model, checkpoint.network, checkpoint.has_packed_experts, checkpoint)
    if not folder and path.suffix.lower() != ".json":
        return None
    config = config_entries(file := folder / CONFIG_FILE if folder else path)
    return K3Model(model, describe(config, file), packs_experts(config))


def open_chip_model(model: str) -> ChipModel:
    return open_k3(model) or NanoModel(model)


def open_guest(checkpoint: str | os.PathLike[str]) -> K3Model:
    if not (model := open_k3(os.fspath(checkpoint))):
        raise InputError(f"{checkpoint} is not a checkpoint; give the folder that holds its config.json")
    return model


def compile_design(design: ChipParams) -> Compiled:
    return compile_chip(open_chip_model(design.model).image(design))


def design_inputs(design: ChipParams, checkpoint: str | os.PathLike[str] | None = None) -> list[Path]:
    """The files that a design names, and those of another `checkpoint` that it runs."""
    text = [Path(design.calibration_file)] if design.calibration_file else []
    return [*model_files(design.model), *model_files(checkpoint or design.model), *text]


def model_files(model: str | os.PathLike[str]) -> list[Path]:
    """Returns the path itself and then, if it names a checkpoint, all of that checkpoint's files."""
    path = Path(model)
    folder = named_folder(os.fspath(model)) or checkpoint_folder(path)
    others = [*(folder / name for name in SETTINGS_FILES + TEXT_FILES), *weight_files(folder)] if folder else []
    return [path, *filter(Path.exists, others)]
