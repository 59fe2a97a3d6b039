"""Reads the keys of a `config.json`, for the importers."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..inputs.errors import InputError
from ..inputs.files import Entries, parse_settings, read_limited
from ..inputs.messages import show
from ..inputs.numerals import read_number, read_size, read_value

CONFIG_FILE = "config.json"
MAX_CONFIG_BYTES, MAX_LAYERS, MAX_EXPERTS, MAX_SIZE = 1 << 22, 1024, 1 << 14, 1 << 24
# A rotation's base is the largest number in a config, at up to a few billions.
MAX_NUMBER = 10**12
MXFP4_FORMAT = "mxfp4-pack-quantized"


def parse_config(data: bytes, path: Path) -> dict[str, Any]:
    """Puts keys and words in lower case, and takes numbers and switches out of any quotes."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_SIZE:
            return int(value)
        # In a regular expression, `\D` is the opposite of `\d`.
        return read_value(value) if isinstance(value, str) and not value.startswith("re:") else value

    return plain(parse_settings(data, path))


def config_entries(path: Path) -> dict[str, Any]:
    return parse_config(read_limited(path, MAX_CONFIG_BYTES, "a config"), path)


class Settings:
    """One object of a config, whose errors name the file and the key. It remembers which keys were asked for.

    `obstacles` are the settings that change no count, but keep the model from being run. Inner objects share them.
    """

    def __init__(self, path: Path, entries: dict[str, Any], obstacles: list[str] | None = None) -> None:
        self.path, self.entries = path, Entries(path, entries)
        self.obstacles = [] if obstacles is None else obstacles
        self._asked, self._inner = set[str](), dict[str, Settings]()

    def refusal(self, key: str, wanted: str) -> InputError:
        given = f"is {show(json.dumps(self.entries[key]))}" if key in self.entries else "is missing"
        return InputError(f"{self.path}: {key} {given}; give {wanted}")

    def get(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        return self.entries.get(key, default)

    def has(self, key: str) -> bool:
        return self.get(key) is not None

    def first_of(self, *keys: str) -> str:
        """The first of a setting's spellings that is given, or else the last."""
        self.pass_over(*keys)
        return next((key for key in keys if key in self.entries and self.has(key)), keys[-1])

    def inner(self, key: str) -> "Settings":
        if not isinstance(self.get(key), dict):
            raise self.refusal(key, "an object")
        if key not in self._inner:
            self._inner[key] = Settings(self.path, self.entries[key], self.obstacles)
        return self._inner[key]

    def items(self, key: str, what: str) -> list[Any]:
        if not isinstance(self.get(key), list):
            raise self.refusal(key, f"a list of {what}")
        return self.entries[key]

    def size(self, key: str, low: int = 1, high: int = MAX_SIZE) -> int:
        value = read_size(self.get(key)) if self.has(key) or low else 0
        if type(value) is not int or not low <= value <= high:
            raise self.refusal(key, f"a whole number from {low} to {high:,}")
        return value

    def optional_size(self, key: str) -> int | None:
        return self.size(key) if self.has(key) else None

    def number(self, key: str, sign: int = 1, default: float | None = None) -> float:
        value = read_number(self.get(key)) if self.has(key) else default
        if not isinstance(value, int | float) or isinstance(value, bool) or not 0 < sign * value <= MAX_NUMBER:
            raise self.refusal(key, f"a number {'above' if sign > 0 else 'below'} zero, to {sign * MAX_NUMBER:,}")
        return float(value)

    def switch(self, key: str, *, default: bool = False) -> bool:
        if self.get(key) not in (None, True, False):
            raise self.refusal(key, "true or false")
        return self.get(key) == 1 if self.has(key) else default

    def layers_of(self, key: str, kind: str, other: str, count: int) -> list[bool] | None:
        """Whether each layer is of one kind, by a list of two kinds that may be left out."""
        if (kinds := self.get(key)) is None:
            return None
        if not (isinstance(kinds, list) and len(kinds) == count and all(each in (kind, other) for each in kinds)):
            raise self.refusal(key, f"{kind} or {other} for each of the {count} layers")
        return [each == kind for each in kinds]

    def require(self, key: str, *values: object) -> None:
        """Refuses any other value, since it would change a count. A key that is left out has the first."""
        if self.get(key, values[0]) not in values:
            wanted = " or ".join(json.dumps(each) for each in values)
            raise self.refusal(key, f"{wanted}, since kpugen understands no other")

    def expect(self, key: str, *values: object) -> None:
        """Notes any other value as an obstacle. A key that is left out has the first."""
        self.expect_value(key, self.get(key, values[0]), *values)

    def expect_value(self, name: str, value: object, *values: object) -> None:
        if value not in values:
            self.obstruct(f"{name} is {show(json.dumps(value))}, not {' or '.join(map(json.dumps, values))}")

    def obstruct(self, cause: str) -> None:
        if cause not in self.obstacles:
            self.obstacles.append(cause)

    def pass_over(self, *keys: str) -> None:
        self._asked.update(keys)

    def unread(self) -> Iterator[tuple[str, Any]]:
        """The entries that nothing asked for, with those of the inner objects that were opened."""
        yield from ((key, value) for key, value in self.entries.items() if key not in self._asked)
        for inner in self._inner.values():
            yield from inner.unread()
