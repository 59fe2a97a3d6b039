"""Opens a `DEVICE`: a GPU's or a design's preset, or a TOML file."""

import os
from pathlib import Path
from typing import Any

from ...hw.chip import ChipParams
from ...hw.designs import PRESETS, read_design_file, read_toml
from ...hw.devices import GPUS, DeviceParams
from ...hw.errors import InputError
from ...hw.params import UnitParams, show, suggest
from .models import Source, read_start

DEVICE_FORMAT_VERSION = 1

DeviceSource = Source | DeviceParams | UnitParams


def open_device(source: DeviceSource, folder: Path = Path()) -> tuple[DeviceParams | UnitParams | None, dict[str, Any]]:
    """A preset, if there is one to start from, and a file's keys. A relative path starts from `folder`."""
    if isinstance(source, DeviceParams | UnitParams):
        return source, {}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{show(source)} is not a device; give a preset's name, a file's path or a parameter object")
    presets: dict[str, DeviceParams | UnitParams] = {**GPUS, **PRESETS}
    if isinstance(source, str) and source.strip().lower() in presets:
        return presets[source.strip().lower()], {}
    read_start(path := folder / source, 0, tuple(presets))
    if "design" in (entries := read_toml(path)):
        base, choices = read_design_file(path)
        # A MAC array's `batch` is not the system's.
        is_unit = not isinstance(base, ChipParams)
        return base, {
            f"{base.kind}.{key}" if is_unit and key in base.choices else key: each for key, each in choices.items()
        }
    if (version := entries.pop("format_version", DEVICE_FORMAT_VERSION)) != DEVICE_FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {show(repr(version))}, and this kpugen reads {DEVICE_FORMAT_VERSION}; "
            "correct it, or upgrade kpugen"
        )
    if (name := entries.pop("device", None)) is None:
        return None, {"name": path.stem, **entries}
    if not (isinstance(name, str) and name in GPUS):
        raise InputError(f"{path}: there is no device {show(name)}; {suggest(str(name), GPUS)}")
    return GPUS[name], entries
