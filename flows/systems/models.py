"""Opens a `MODEL`: a preset, a `config.json`, a checkpoint folder or name, or a nano image. No weight is read."""

import os
from functools import cache
from pathlib import Path

from ...hw.core.chip import BUILT_IN_MODELS, SEEDED_MODELS
from ...hw.designs import model_path
from ...hw.formats.storage import value_storage, weight_storage
from ...hw.technology.systems import SystemParams
from ...inputs.errors import InputError
from ...inputs.files import read_limited
from ...models.systems.points import Served
from ...networks.census import Census
from ...networks.checkpoint_writer import config_of
from ...networks.config import CONFIG_FILE, MAX_CONFIG_BYTES, parse_config
from ...networks.counting import count_nano
from ...networks.folders import named_folder
from ...networks.importers.families import count_config
from ...networks.k3_workload import K3_MINI
from ...networks.nano import NanoShape
from ...networks.nano_image import MAGIC, MAX_IMAGE_BYTES, read_header
from ...networks.presets import KIMI_K3
from ...networks.tensor_files import checkpoint_folder

Source = str | os.PathLike[str]


def open_census(source: Source, folder: Path = Path()) -> Census:
    """Counts a model's sizes. A relative path starts from `folder`."""
    if isinstance(source, str) and model_path(source, folder) in SEEDED_MODELS:
        return _preset(model_path(source, folder))
    path, name = Path(model_path(source, folder)) if isinstance(source, str) else folder / source, os.fspath(source)
    named = named_folder(model_path(source, folder)) if isinstance(source, str) else None
    if checkpoint := named or checkpoint_folder(path):
        path = checkpoint / CONFIG_FILE
    data = read_limited(path, MAX_IMAGE_BYTES, "a config or a nano image", () if checkpoint else BUILT_IN_MODELS)
    if data.startswith(MAGIC.to_bytes(4, "little")):
        try:
            return count_nano(name, read_header(data)[0])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is no nano image, and at over {MAX_CONFIG_BYTES:,} bytes no config; check the path")
    return count_config(name, parse_config(data, path), path)


def served(census: Census, params: SystemParams) -> Served:
    dense, experts = (weight_storage(name) if name else None for name in (params.dense, params.experts))
    state, cache = value_storage(params.state or "fp32"), value_storage(params.cache) if params.cache else census.cache
    return Served(census.stored_as(dense, experts), state, cache)


@cache
def _preset(name: str) -> Census:
    if name == "nano":
        return count_nano(name, NanoShape())
    return count_config(name, KIMI_K3 if name == "kimi-k3" else config_of(K3_MINI, is_packed=True), Path(name))
