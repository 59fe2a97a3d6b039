"""The values that a sweep tries for one key."""

import math
import re
from typing import Any

from ...inputs.errors import InputError
from ...inputs.messages import show
from ...inputs.numerals import read_number, read_size, read_value

MAX_VALUES = 10_000
_SIZE = r"[0-9][0-9_]*(?:(?:\.[0-9]+)?[km]i?)?"

Value = bool | int | float | str


def split_values(key: str, text: str) -> list[str]:
    """Commas part a word's values, unless semicolons do, which leaves commas free to mark decimals or thousands."""
    if ";" in text and not _is_path(key):
        return text.strip("; ").split(";")
    if not _is_path(key) and (match := re.search(r"\b[0-9]+,0[0-9]+\b", text)):
        raise InputError(f"{key} holds {show(match[0])}, which may be one number or two; part values with semicolons")
    return text.split(",")


def read_range(key: str, given: Any) -> tuple[Value, ...]:
    """Reads a list or a single value. A text may also be a span: `8..24`, `8..24+4` or `4..64x2`."""
    values: list[Value] = []
    for each in given if isinstance(given, list | tuple | range) else [given]:
        if not isinstance(each, bool | int | float | str) or each == "" or not _is_finite(each):
            raise InputError(f"{key} holds {show(each)!r}; give numbers or words, such as 16,32 or 4..64x2")
        values += _steps(key, each) if isinstance(each, str) and _is_span(key, each) else [_value(key, each)]
        if len(values) > MAX_VALUES:
            raise InputError(f"{key} has over {MAX_VALUES:,} values; give fewer, or a larger step")
    if not values:
        raise InputError(f"{key} has no values; give at least one")
    # True equals 1, but is another value.
    return tuple({(type(value), value): value for value in values}.values())


def _is_finite(value: Value) -> bool:
    number = read_number(value) if isinstance(value, str) else value
    return not isinstance(number, float) or math.isfinite(number)


def _is_path(key: str) -> bool:
    return key in ("model", "device", "dense.calibration")


def _is_span(key: str, text: str) -> bool:
    return ".." in text and not _is_path(key)


def _value(key: str, value: Value) -> Value:
    if not isinstance(value, str):
        return value
    if _is_path(key):
        return value.strip()
    if not isinstance(word := read_value(value), str):
        return word
    # Of `1,500` and `8.000`, only the key's parameter can tell whether they are ambiguous.
    size, number = read_size(word), read_number(word)
    return size if word.endswith(("k", "m", "i")) or size == number else number if "," in word else word


def _steps(key: str, text: str) -> list[Value]:
    match = re.fullmatch(rf"({_SIZE})\.\.({_SIZE})(?:([+x*])({_SIZE}))?", text.lower().replace(" ", "")[:100])
    first, last = (read_size(match[at]) for at in (1, 2)) if match else (None, None)
    step = read_size(match[4] or "1") if match else None
    if not (match and isinstance(first, int) and isinstance(last, int) and isinstance(step, int)):
        raise InputError(f"{key}={show(text)} is not a range; write whole numbers as 8..24, 8..24+4 or 4..64x2")
    multiplies = match[3] in ("x", "*")
    if first > last or (first * step if multiplies else first + step) <= first:
        raise InputError(f"{key}={show(text)} never gets from its start to its end; start lower, or take a larger step")
    values: list[Value] = []
    while first <= last and len(values) <= MAX_VALUES:
        values.append(first)
        first = first * step if multiplies else first + step
    return values
