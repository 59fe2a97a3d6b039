"""Presets, design files and `key=value` overrides."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .attnres import AttnResParams
from .chip import BUILT_IN_MODELS, ChipParams
from .errors import InputError
from .kda import KdaParams
from .mac import MacParams
from .params import UnitParams, show, suggest

DESIGN_FORMAT_VERSION = 1
MAX_DESIGN_FILE_BYTES = 1 << 16

UNITS: dict[str, UnitParams] = {"mac": MacParams(), "kda": KdaParams(), "attnres": AttnResParams()}
CHIPS: dict[str, ChipParams] = {
    "nano": ChipParams(),
    "nano-lite": ChipParams(
        mac_cols=2,
        mac_queue=0,
        kda_lanes=4,
        attnres_lanes=2,
        vector_lanes=16,
        vector_bits=20,
        weights_kept_kib=0,
        weights_prefetch_kib=5,
    ),
    "k3-mini": ChipParams(
        model="k3-mini",
        mac_cols=8,
        mac_queue=4,
        kda_lanes=16,
        attnres_lanes=16,
        vector_lanes=16,
        vector_bits=24,
        cache_bits=20,
        cache_positions=128,
        weights_kept_kib=0,
        weights_prefetch_kib=80,
        port_bits=512,
        port_address_bits=42,
    ),
}
PRESETS: dict[str, UnitParams] = {**UNITS, **CHIPS}
# A design that states every choice starts from its kind.
_BASES = {**PRESETS, ChipParams.kind: ChipParams()}

DesignSource = UnitParams | str | os.PathLike[str]

_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def load_design(source: DesignSource, *overrides: str) -> UnitParams:
    """A preset's name, a TOML file's path or a parameter object, changed by any `key=value` overrides."""
    if isinstance(source, UnitParams):
        base, choices = source, {}
    elif isinstance(source, str) and source.lower() in _BASES:
        base, choices = _BASES[source.lower()], {}
    else:
        base, choices = read_design_file(Path(source))
    return with_choices(base, {**choices, **dict(map(parse_override, overrides))})


def with_choices(base: UnitParams, choices: Mapping[str, Any]) -> UnitParams:
    """Keys are those of files and of the command line."""
    fields = {base.key_of(field): field for field in type(base).model_fields}
    for key in choices:
        if key not in fields:
            raise InputError(f"{base.kind}: there is no parameter {show(key)}; {suggest(key, fields)}")
    return base.replace(**{fields[key]: value for key, value in choices.items()})


def design_toml(design: UnitParams) -> str:
    """A design file that states every choice, so that it outlives any change of defaults."""
    entries = {"format_version": DESIGN_FORMAT_VERSION, "design": design.kind, **design.choices}
    if "model" in entries and entries["model"] not in BUILT_IN_MODELS:
        entries["model"] = str(Path(entries["model"]).absolute())
    text = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries.items())
    return text.replace("\x7f", "\\u007f")  # the one character that JSON leaves bare and TOML does not


def decode_text(data: bytes) -> str:
    """UTF-8, or UTF-16 with its byte-order mark."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip().lower() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"{show(text)!r} is not an override; write key=value, such as rows=32")
    if key == "model":
        return key, model_path(text.partition("=")[2].strip(), Path())
    return key, read_value(value)


def read_value(text: str) -> Any:
    """A number, a switch or a word, as it is typed."""
    value = text.strip().lower()
    if re.fullmatch(r"[+-]?[0-9]{1,30}", value):
        return int(value)
    if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+(e[+-]?[0-9]+)?", value[:100]) and len(value) <= 100:
        return float(value)
    return _SWITCHES.get(value, value)


def model_path(text: str, folder: Path) -> str:
    """A path keeps its letter case, and starts from `folder`."""
    if text.lower() in BUILT_IN_MODELS:
        return text.lower()
    path = folder / os.path.expanduser(text)  # noqa: PTH111  # Path's own raises on an unknown user
    return f"./{path}" if str(path) in BUILT_IN_MODELS else str(path)


def read_design_file(path: Path) -> tuple[UnitParams, dict[str, Any]]:
    entries = read_toml(path)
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
    if name not in _BASES:
        raise InputError(f"{path}: there is no preset {show(name)}; {suggest(name, PRESETS)}")
    if isinstance(model := entries.get("model"), str):
        entries["model"] = model_path(model, path.parent)
    return _BASES[name], entries


def parse_toml(path: Path) -> dict[str, Any]:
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
    # The parser's time grows with the square of a key's depth.
    if re.search(rb"(?:\.[^.,=\n]++){64}", data):
        raise InputError(f"{path} has a key that is nested over 64 deep; check its dots")
    try:
        return tomllib.loads(decode_text(data))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """With dotted keys for tables, and in lower case."""
    pairs: list[tuple[str, Any]] = []
    for key, value in parse_toml(path).items():
        inner = value.items() if value and isinstance(value, dict) else None
        pairs += [(f"{key}.{name}".lower(), each) for name, each in inner] if inner else [(key.lower(), value)]
    folded = {key: value.lower() if isinstance(value, str) and key != "model" else value for key, value in pairs}
    if len(folded) < len(pairs):
        raise InputError(f"{path} gives a key twice, in different letter case; keep one")
    return folded
