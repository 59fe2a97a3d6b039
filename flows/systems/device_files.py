"""Opens a `DEVICE`: a GPU's or a design's preset, or a TOML file. Also writes a die's file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...hw.core.chip import ChipParams
from ...hw.designs import PRESETS, design_in, design_toml, in_lower_case
from ...hw.params import UnitParams
from ...hw.technology.devices import GPUS, DeviceParams
from ...inputs.errors import InputError
from ...inputs.files import read_toml
from ...inputs.messages import show, suggest
from .models import Source

DEVICE_FORMAT_VERSION = 1

DeviceSource = Source | DeviceParams | UnitParams


def open_device(source: DeviceSource, folder: Path = Path()) -> tuple[DeviceParams | UnitParams | None, dict[str, Any]]:
    """Returns the preset that a device starts from, if any, and its file's keys.

    A relative path starts from `folder`.
    """
    if isinstance(source, DeviceParams | UnitParams):
        return source, {}
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{show(source)} is not a device; give a preset's name, a file's path or a parameter object")
    presets: dict[str, DeviceParams | UnitParams] = {**GPUS, **PRESETS}
    if isinstance(source, str) and source.strip().lower() in presets:
        return presets[source.strip().lower()], {}
    entries = read_toml(path := folder / source, "a device file", presets)
    if entries.get("design") is not None:
        base, choices = design_in(entries, path)
        # A MAC array's `batch` is not the system's.
        is_unit = not isinstance(base, ChipParams)
        return base, {
            f"{base.kind}.{key}" if is_unit and key in base.choices else key: each for key, each in choices.items()
        }
    entries.take_version(DEVICE_FORMAT_VERSION)
    if (name := entries.take("device")) is None:
        return None, {"name": path.stem, **in_lower_case(entries)}
    if (preset := GPUS.get(str(name).strip().lower())) is None:
        raise InputError(f"{path}: there is no device {show(name)}; {suggest(str(name), GPUS)}")
    return preset, in_lower_case(entries)


def die_toml(core: ChipParams, keys: Mapping[str, Any]) -> str:
    """A device file with every choice of the core, and those of `keys` that are not the core's."""
    own = {key.replace(".", "_") for key in core.choices}
    rest = {key.replace(".", "_"): (key, value) for key, value in keys.items() if key.replace(".", "_") not in own}
    return design_toml(core) + "".join(f"{key} = {json.dumps(value, default=float)}\n" for key, value in rest.values())
