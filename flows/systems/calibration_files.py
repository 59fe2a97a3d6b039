"""A calibration as a JSON file."""

import json
import os
from functools import cache
from pathlib import Path

from ...hw.technology.assumptions import Efficiencies
from ...inputs.errors import InputError
from ...inputs.files import parse_settings, read_limited
from ...inputs.messages import show, suggest
from ...inputs.numerals import read_number
from ...models.systems.calibration import NAMES, Calibration

CALIBRATION_FORMAT_VERSION = 1
MAX_CALIBRATION_BYTES, MAX_FACTOR = 1 << 22, 1e6
_GROUP_KINDS = ("all", "family", "device", "engine")
SHIPPED = Path(__file__).with_name("k3_calibration.json")

CalibrationSource = Calibration | str | os.PathLike[str] | None


def calibration_json(calibration: Calibration) -> str:
    entries = {
        "format_version": CALIBRATION_FORMAT_VERSION,
        "start": calibration.start.choices,
        "factors": calibration.factors,
        "sources": calibration.sources,
    }
    return json.dumps(entries, indent=2, ensure_ascii=False) + "\n"


def open_calibration(source: CalibrationSource) -> Calibration:
    """None is the one that was fitted to published K3 measurements."""
    if isinstance(source, Calibration):
        return source
    return _shipped() if source is None else _read(Path(source))


@cache
def _shipped() -> Calibration:
    return _read(SHIPPED)


def _read(path: Path) -> Calibration:
    entries = parse_settings(read_limited(path, MAX_CALIBRATION_BYTES, "a calibration"), path)
    is_versioned, again = entries.get("format_version") is not None, "write one with `kpugen calibrate -o`"
    entries.take_version(CALIBRATION_FORMAT_VERSION)
    start, factors, sources = entries.get("start"), entries.get("factors"), entries.get("sources", [])
    if not (is_versioned and isinstance(start, dict) and isinstance(factors, dict) and isinstance(sources, list)):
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
        return Calibration(Efficiencies(**start), factors, tuple(map(str, sources)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
