"""Presets, design files and `key=value` overrides."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..inputs.errors import ChoiceError, InputError
from ..inputs.files import Entries, is_hub_name, read_toml
from ..inputs.messages import show, suggest
from ..inputs.numerals import read_value
from .core.chip import BUILT_IN_MODELS, SAMPLED_TEXT, ChipParams
from .params import UnitParams
from .units.attnres import AttnResParams
from .units.kda import KdaParams
from .units.mac import MacParams

DESIGN_FORMAT_VERSION = 1

UNITS: dict[str, UnitParams] = {"mac": MacParams(), "kda": KdaParams(), "attnres": AttnResParams()}
CHIPS: dict[str, ChipParams] = {
    "nano": ChipParams(
        mac_queue=5,
        kda_lanes=64,
        kda_state_bits=23,
        attnres_lanes=16,
        vector_bits=20,
        pipeline=1,
    ),
    "nano-lite": ChipParams(
        mac_cols=4,
        kda_lanes=4,
        kda_state_bits=23,
        attnres_lanes=2,
        vector_lanes=8,
        vector_bits=20,
        weights_kept_kib=0,
        weights_prefetch_kib=5,
        pipeline=1,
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
    "k3-serve": ChipParams(
        model="k3-mini",
        state_kept_kib=0,
        mac_cols=16,
        mac_batch=8,
        step_tokens=24,
        step_sequences=8,
        kda_lanes=64,
        vector_bits=24,
        weights_kept_kib=0,
        weights_prefetch_kib=48,
        port_bits=512,
        port_address_bits=42,
    ),
}
CHIPS |= {
    "nano-fast": ChipParams(pipeline=6, memories_ports=1),
    "k3-serve-fast": CHIPS["k3-serve"].replace(pipeline=6),
}
PRESETS: dict[str, UnitParams] = {**UNITS, **CHIPS}
# A design that states every choice starts from its kind.
_BASES = {**PRESETS, ChipParams.kind: ChipParams()}
_WITHIN_VECTOR_BITS = ("kda.vector_bits", "attnres.vector_bits", "cache.bits")

DesignSource = UnitParams | str | os.PathLike[str]


def load_design(source: DesignSource, *overrides: str) -> UnitParams:
    """A preset's name, a TOML file's path or a parameter object, changed by any `key=value` overrides."""
    if isinstance(source, UnitParams):
        base, choices = source, {}
    elif isinstance(source, str) and source.strip().lower() in _BASES:
        base, choices = _BASES[source.strip().lower()], {}
    else:
        base, choices = design_in(read_toml(path := Path(source), "a design file", PRESETS), path)
    return with_choices(base, {**choices, **dict(map(parse_override, overrides))})


def with_choices(base: UnitParams, choices: Mapping[str, Any]) -> UnitParams:
    """Keys are those of files and of the command line."""
    fields = {base.key_of(field): field for field in type(base).model_fields}
    for key in choices:
        if key not in fields:
            raise ChoiceError(f"{base.kind}: there is no parameter {show(key)}; {suggest(key, fields)}", key)
    # In the first release `nano` had the default's wider vector engine, and choices that need it keep working.
    if base == CHIPS["nano"] and any(choices.get(key) in (21, 22) for key in _WITHIN_VECTOR_BITS):
        choices = {"vector.bits": ChipParams().vector_bits, **choices}
    return base.replace(**{fields[key]: value for key, value in choices.items()})


def design_words(design: UnitParams) -> list[str]:
    """The preset that is nearest to the design, and the `key=value` words that turn it into the design."""

    def changes(base: UnitParams) -> dict[str, Any]:
        own = base.choices
        return {key: value for key, value in design.choices.items() if value != own[key]}

    alike = (name for name, preset in PRESETS.items() if preset.kind == design.kind)
    name = min(alike, key=lambda name: len(changes(PRESETS[name])), default=design.kind)
    changed = changes(PRESETS[name]) if name in PRESETS else design.choices
    # A default may follow another choice, as `lanes` follows `key_dim`.
    changed |= changes(with_choices(PRESETS.get(name, design), changed))
    return [name, *(f"{key}={value if isinstance(value, str) else show(value)}" for key, value in changed.items())]


def design_toml(design: UnitParams, model: str | None = None) -> str:
    """A design file that states every choice, so that it outlives any change of defaults.

    `model` is a path from the file to a copy of the design's model.
    """
    entries = {"format_version": DESIGN_FORMAT_VERSION, "design": design.kind, **design.choices}
    if "model" in entries and entries["model"] not in BUILT_IN_MODELS and not is_hub_name(entries["model"]):
        entries["model"] = model or str(Path(entries["model"]).absolute())
    if isinstance(design, ChipParams) and design.calibration_file:
        entries["dense.calibration"] = str(Path(design.calibration_file).absolute())
    # TOML lets no key be both a value and a table, as `dense` would be.
    keys = (json.dumps(key) if key.startswith("dense.") else key for key in entries)
    values = (json.dumps(value, ensure_ascii=False) for value in entries.values())
    text = "".join(f"{key} = {value}\n" for key, value in zip(keys, values, strict=True))
    return text.replace("\x7f", "\\u007f")  # the one character that JSON leaves bare and TOML does not


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip().lower() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"{show(text)!r} is not an override; write key=value, such as rows=32")
    if key in PATH_KEYS:
        return key, PATH_KEYS[key](text.partition("=")[2].strip(), Path())
    return key, read_value(value)


def model_path(text: str, folder: Path) -> str:
    """A path keeps its letter case, and starts from `folder`. A name on Hugging Face stays as it is."""
    if text.strip().lower() in BUILT_IN_MODELS:
        return text.strip().lower()
    if is_hub_name(text, folder):
        return text
    path = folder / os.path.expanduser(text)  # noqa: PTH111  # Path's own raises on an unknown user
    return f"./{path}" if str(path) in BUILT_IN_MODELS else str(path)


def text_path(text: str, folder: Path) -> str:
    if text.strip().lower() in (SAMPLED_TEXT, ""):
        return text.strip().lower()
    path = folder / os.path.expanduser(text)  # noqa: PTH111
    return f"./{path}" if str(path).lower() == SAMPLED_TEXT else str(path)


# The keys whose values may be paths, and what finds each from a folder.
PATH_KEYS = {"model": model_path, "dense.calibration": text_path}


def design_in(entries: Entries, path: Path) -> tuple[UnitParams, dict[str, Any]]:
    """The preset that a design file's entries start from, and their changes to it."""
    entries.take_version(DESIGN_FORMAT_VERSION)
    name = entries.take("design")
    if not (name and isinstance(name, str)):
        raise InputError(f'{path} does not say what it builds; start it with a line such as design = "mac"')
    if name.strip().lower() not in _BASES:
        raise InputError(f"{path}: there is no preset {show(name)}; {suggest(name, PRESETS)}")
    choices = in_lower_case(entries)
    for key, locate in PATH_KEYS.items():
        if isinstance(text := entries.get(key), str):
            choices[key] = locate(text, path.parent)
    return _BASES[name.strip().lower()], choices


def in_lower_case(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value.strip().lower() if isinstance(value, str) else value for key, value in entries.items()}
