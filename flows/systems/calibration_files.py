"""A calibration as a JSON file."""

import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...hw.technology.assumptions import Efficiencies
from ...inputs.errors import InputError
from ...inputs.files import parse_settings, read_limited
from ...inputs.messages import show, suggest
from ...inputs.numerals import read_number
from ...models.systems.calibration import NAMES, Calibration
from ...models.systems.coverage import Coverage

CALIBRATION_FORMAT_VERSION = 2
MAX_CALIBRATION_BYTES, MAX_FACTOR = 1 << 22, 1e6
_GROUP_KINDS = ("all", "family", "device", "model", "engine")
# A version 1 file has no entries for these costs, and times a prompt with a step's figures.
_ABSENT_IN_1 = {"doubling_us": 0, "launch_us": 0, "request_ms": 0}
_SHARED_IN_1 = {"attention_efficiency": "compute_efficiency", "prompt_token_ns": "token_ns"}
SHIPPED = Path(__file__).with_name("k3_calibration.json")

CalibrationSource = Calibration | str | os.PathLike[str] | None


def calibration_json(calibration: Calibration) -> str:
    entries = {
        "format_version": CALIBRATION_FORMAT_VERSION,
        "start": calibration.start.choices,
        "factors": calibration.factors,
        "sources": calibration.sources,
        "coverage": [vars(each) for each in calibration.coverage],
    }
    return json.dumps(entries, indent=2, ensure_ascii=False) + "\n"


def open_calibration(source: CalibrationSource) -> Calibration:
    """Opens a calibration. With None, it is the built-in one, which was fitted to published measurements."""
    if isinstance(source, Calibration):
        return source
    return _shipped() if source is None else _read(Path(source))


@cache
def _shipped() -> Calibration:
    return _read(SHIPPED)


def _read(path: Path) -> Calibration:
    entries = parse_settings(read_limited(path, MAX_CALIBRATION_BYTES, "a calibration"), path)
    version, again = entries.get("format_version"), "write one with `kpugen calibrate -o`"
    entries.take_version(CALIBRATION_FORMAT_VERSION)
    start, factors, sources = entries.get("start"), entries.get("factors"), entries.get("sources", [])
    if not (version and isinstance(start, dict) and isinstance(factors, dict) and isinstance(sources, list)):
        raise InputError(f"{path} is not a calibration; {again}")
    for group, own in factors.items():
        if (kind := group.partition(" ")[0]) not in _GROUP_KINDS:
            raise InputError(f"{path}: no group starts with {show(kind)}; {suggest(kind, _GROUP_KINDS)}")
        if not isinstance(own, dict):
            raise InputError(f"{path}: the factors of {show(group)} are not an object; {again}")
        for name, given in own.items():
            own[name] = factor = read_number(given)
            if name not in NAMES:
                raise InputError(f"{path}: there is no efficiency {show(name)}; {suggest(name, NAMES)}")
            if type(factor) not in (int, float) or not 1 / MAX_FACTOR <= factor <= MAX_FACTOR:
                raise InputError(f"{path}: {name} of {show(group)} is {show(factor)}; give a factor such as 1.2")
    try:
        if read_number(str(version)) == 1:
            start = _from_version_1(dict(Efficiencies(**start)) | _ABSENT_IN_1)
            factors = {group: _from_version_1(own) for group, own in factors.items()}
        coverage = TypeAdapter(tuple[Coverage, ...]).validate_python(entries.get("coverage", ()))
        return Calibration(Efficiencies(**start), factors, tuple(map(str, sources)), coverage)
    except ValidationError:
        raise InputError(f"{path}: its coverage is not valid; {again}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_version_1(values: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, **{new: values[old] for new, old in _SHARED_IN_1.items() if old in values}}
