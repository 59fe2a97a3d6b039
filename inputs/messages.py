"""Parts of messages."""

import difflib
import re
import reprlib
from collections.abc import Iterable


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of an error message: the likely meaning of a mistyped word, or else all the choices."""
    choices = list(known)
    close = difflib.get_close_matches(wrong[:200].lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


def show(value: object) -> str:
    """A value as a user would type it, cut short if it is long."""
    if isinstance(value, int) and value.bit_length() > 1000:
        return "a number of hundreds of digits"
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
    text = text.lower() if isinstance(value, bool) else text
    return text if len(text) <= 40 else f"{text[:40]}..."


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as `1 token` or `1,024 tokens`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str, encoding: str | None) -> str:
    """Replaces characters that would steer a terminal, or that its `encoding` lacks. A model can write any."""
    encoding = encoding or "utf-8"
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text).encode(encoding, "replace").decode(encoding)
