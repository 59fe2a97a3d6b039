"""Opens a `MODEL`: a preset, a `config.json`, a checkpoint folder or a nano image. No weight is read."""

import os
from functools import cache
from pathlib import Path

from ...hw.errors import InputError
from ...hw.params import suggest
from ...hw.storage import BF16, MXFP4, value_storage, weight_storage
from ...hw.systems import SystemParams
from ...models.cost.census.configs import config_census
from ...models.cost.census.inventory import ROUTED, Census
from ...models.cost.census.latent import checkpoint_storage, latent_census, nano_census
from ...models.cost.system.points import Served
from ...models.network.config import parse_json
from ...models.network.nano import NanoShape
from ...models.network.nano_image import MAGIC, read_header
from ...models.network.presets import KIMI_K3

MODEL_PRESETS = ("kimi-k3", "k3-mini", "nano")
MAX_CONFIG_BYTES = 1 << 22

Source = str | os.PathLike[str]


def open_model(source: Source, folder: Path = Path()) -> Census:
    """A relative path starts from `folder`."""
    if isinstance(source, str) and source.strip().lower() in MODEL_PRESETS:
        return _preset(source.strip().lower())
    path = folder / source
    if os.path.isdir(path):  # noqa: PTH112  # Path's own raises on a name that is too long
        path = path / "config.json"
    elif path.suffix == ".safetensors" and os.path.isfile(path):  # noqa: PTH113
        path = path.with_name("config.json")
    data, name = read_start(path, MAX_CONFIG_BYTES + 1, MODEL_PRESETS), os.fspath(source)
    if data.startswith(MAGIC.to_bytes(4, "little")):
        try:
            return nano_census(name, read_header(data)[0])
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is no nano image, and at over {MAX_CONFIG_BYTES:,} bytes no config; check the path")
    return config_census(name, path, parse_json(data, path))


def served(census: Census, params: SystemParams) -> Served:
    dense, experts = (weight_storage(name) if name else None for name in (params.dense, params.experts))
    state, cache = value_storage(params.state or "fp32"), value_storage(params.cache or "bf16")
    return Served(census.stored_as(dense, experts), state, cache)


def read_start(path: Path, size: int, presets: tuple[str, ...] = ()) -> bytes:
    """At most `size` bytes of a file, whose name may be a mistyped preset's."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError) and presets and not path.suffix:
            raise InputError(f"{path} is neither a preset nor a file; {suggest(path.name, presets)}") from None
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; check the path") from None


@cache
def _preset(name: str) -> Census:
    if name == "kimi-k3":
        return config_census(name, Path(name), KIMI_K3)
    if name == "nano":
        return nano_census(name, NanoShape())
    from ...models.network.k3_workload import K3_MINI  # its number formats are slow to import

    storage_of = checkpoint_storage(lambda part: MXFP4 if part == ROUTED else BF16)
    return latent_census(name, K3_MINI, storage_of, pads_slopes=True)
