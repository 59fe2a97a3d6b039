"""Results as JSON."""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from ..hw.params import Choices, UnitParams

RESULT_FORMAT_VERSION = 1


def to_json(result: Any, **extra: Any) -> str:
    """One JSON object with the result's fields as keys, and `format_version`."""
    return json.dumps(
        {"format_version": RESULT_FORMAT_VERSION, **plain(result), **extra},
        default=plain,
        indent=2,
        allow_nan=False,
    )


def plain(value: Any) -> Any:
    if isinstance(value, UnitParams):
        return {"design": value.kind, **value.choices}
    if isinstance(value, Choices):
        return value.choices
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.metadata.get("json", True)}
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"{type(value).__name__} is not part of a result")
