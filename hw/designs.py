"""Presets, design files and `key=value` overrides."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from .attnres import AttnResParams
from .errors import InputError
from .kda import KdaParams
from .mac import MacParams
from .params import UnitParams, show, suggest

DESIGN_FORMAT_VERSION = 1
MAX_DESIGN_FILE_BYTES = 1 << 16

PRESETS: dict[str, UnitParams] = {"mac": MacParams(), "kda": KdaParams(), "attnres": AttnResParams()}

DesignSource = UnitParams | str | os.PathLike[str]

_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def load_design(source: DesignSource, *overrides: str) -> UnitParams:
    """A preset's name, a TOML file's path or a parameter object, changed by any `key=value` overrides."""
    if isinstance(source, UnitParams):
        base, choices = source, {}
    elif isinstance(source, str) and source.lower() in PRESETS:
        base, choices = PRESETS[source.lower()], {}
    else:
        base, choices = _read_design_file(Path(source))
    choices = {**choices, **dict(map(_parse_override, overrides))}
    for key in choices:
        if key not in type(base).model_fields:
            raise InputError(f"{base.kind}: there is no parameter {show(key)}; {suggest(key, base.model_dump())}")
    return base.replace(**choices)


def design_toml(design: UnitParams) -> str:
    """A design file that states every choice, so that it outlives any change of defaults."""
    entries = {"format_version": DESIGN_FORMAT_VERSION, "design": design.kind, **design.model_dump()}
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in entries.items())


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip().lower() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"{show(text)!r} is not an override; write key=value, such as rows=32")
    if re.fullmatch(r"[+-]?[0-9]{1,30}", value):
        return key, int(value)
    if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+(e[+-]?[0-9]+)?", value[:100]) and len(value) <= 100:
        return key, float(value)
    return key, _SWITCHES.get(value, value)


def _read_design_file(path: Path) -> tuple[UnitParams, dict[str, Any]]:
    entries = _read_toml(path)
    version = entries.pop("format_version", DESIGN_FORMAT_VERSION)
    if not isinstance(version, int):
        raise InputError(f"{path}: format_version must be a whole number without quotes, such as 1")
    if version != DESIGN_FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {show(version)}, and this kpugen reads {DESIGN_FORMAT_VERSION}; upgrade kpugen"
        )
    name = entries.pop("design", None)
    if not (name and isinstance(name, str)):
        raise InputError(f'{path} does not say what it builds; start it with a line such as design = "mac"')
    if name not in PRESETS:
        raise InputError(f"{path}: there is no preset {show(name)}; {suggest(name, PRESETS)}")
    return PRESETS[name], entries


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DESIGN_FILE_BYTES + 1)
    except FileNotFoundError:
        hint = "check the path" if path.suffix else suggest(path.name, PRESETS)
        raise InputError(f"{path} is neither a preset nor a file; {hint}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give a preset or a TOML file") from None
    if len(data) > MAX_DESIGN_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_DESIGN_FILE_BYTES:,} bytes, too large for a design file; check the path")
    try:
        entries = tomllib.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    folded = {key.lower(): value.lower() if isinstance(value, str) else value for key, value in entries.items()}
    if len(folded) < len(entries):
        raise InputError(f"{path} gives a key twice, in different letter case; keep one")
    return folded
