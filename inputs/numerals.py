"""Reads numbers and switches as people type them.

What cannot be read is returned unchanged, for the caller to refuse.
"""

import re
from decimal import Decimal
from typing import Any

MAX_NUMERAL = 100
SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
NO_NUMBER = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none")

_MULTIPLES = {"k": 1 << 10, "m": 1 << 20}
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")
_MULTIPLE = re.compile(r"(.*[0-9]) ?([km])i?")
_GAP = re.compile(r"(?<=[0-9])[_'\u2019 \u00a0\u202f](?=[0-9]{3}(?![0-9]))")


def read_number(value: Any) -> Any:
    """Reads a measure, such as a clock. A point or a comma marks decimals, but `1,500` is ambiguous and is not read."""
    text = _tidy(value)
    plain = None if _could_be_thousands(text, ",") else _plain(text)
    return value if plain is None else float(plain)


def read_size(value: Any) -> Any:
    """Reads a count: `8k` and `8,192` are 8,192, and `1M` is 1,048,576. `8.000` is ambiguous and is not read."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    text, multiple = _tidy(value), 1
    if match := _MULTIPLE.fullmatch(text):
        text, multiple = match[1], _MULTIPLES[match[2]]
    elif _could_be_thousands(text, ","):
        text = text.replace(",", "")
    plain = None if _could_be_thousands(text, "," if match else ".") else _plain(text)
    size = None if plain is None else Decimal(plain) * multiple
    return int(size) if size is not None and size == size.to_integral_value() and abs(size) < 1e27 else value


def read_value(text: str) -> Any:
    """Reads a plain number or a switch. Anything else becomes a word in lower case, which may yet be read as a size."""
    word = text.strip().lower()
    if re.fullmatch(r"[+-]?[0-9]{1,30}", word):
        return int(word)
    if len(word) <= MAX_NUMERAL and _PLAIN.fullmatch(word) and not re.fullmatch(r"\+?[1-9][0-9]{0,2}\.000", word):
        return float(word)
    return SWITCHES.get(word, word)


def why_unread(value: Any, *, is_count: bool) -> str:
    """Says why `read_size`, or else `read_number`, left a value unread, as the middle of an error message."""
    text = _tidy(value)
    if _could_be_thousands(text, mark := "." if is_count else ","):
        return f"is ambiguous, as {mark!r} may mark decimals or thousands"
    if not is_count and isinstance(read_size(text), int):
        return "is ambiguous, as k and M are multiples of 1,024 and only for counts"
    return "is not a whole number" if is_count else "is not a number"


def _tidy(value: Any) -> str:
    if not isinstance(value, str) or len(text := value.strip()) > MAX_NUMERAL:
        return ""
    return _GAP.sub("", text.lower().replace("\u2212", "-"))


def _could_be_thousands(text: str, mark: str) -> bool:
    return bool(re.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}", text))


def _plain(text: str) -> str | None:
    """Returns the number as Python writes it. A mark groups thousands if it comes twice, or before the other mark."""
    for mark, point in (",.", ".,"):
        is_grouped = re.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}})+([{point}][0-9]*)?", text)
        if is_grouped and (text.count(mark) > 1 or point in text):
            text = text.replace(mark, "")
            break
    return plain if _PLAIN.fullmatch(plain := text.replace(",", ".")) else None
