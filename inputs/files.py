"""Reads users' files: never past a limit, in any Unicode encoding, and JSON and TOML in any letter case."""

import json
import os
import re
import select
import stat
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from .errors import InputError
from .messages import show, suggest

MAX_TOML_BYTES, MAX_DEPTH, MAX_DIGITS = 1 << 16, 64, 40
_PIPE_WAIT_S = 0.1
# Strings and comments are matched too, so that what is in them is passed over.
_BARE_WORD = re.compile(
    r""""(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?|#.*|\u00a0|(?<![\w.+-])([0-9][0-9.]*+[km]i?|true|false)(?![\w.-])""", re.I
)


def read_limited(path: Path, limit: int, what: str, presets: Collection[str] = ()) -> bytes:
    """Returns the bytes of a file or a pipe. If the path does not exist, the error suggests one of the `presets`."""
    too_large = InputError(f"{path} is over {limit:,} bytes, too large for {what}; check the path")
    try:
        # A pipe that nothing writes to would otherwise never open.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            about = os.fstat(file.fileno())
            if is_pipe := stat.S_ISFIFO(about.st_mode):
                select.select([file], [], [], _PIPE_WAIT_S)
            elif not (stat.S_ISREG(about.st_mode) or file.isatty()):
                raise InputError(f"{path} is a device, not a file; give the path of {what}")
            if about.st_size > limit:
                raise too_large
            os.set_blocking(file.fileno(), True)
            data = file.read(limit + 1)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError) and presets:
            hint = "check the path" if path.suffix else suggest(path.name, presets)
            raise InputError(f"{path} is neither a preset nor a file; {hint}") from None
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; give the path of {what}") from None
    if len(data) > limit:
        raise too_large
    if is_pipe and not data:
        raise InputError(f"{path} is a pipe that nothing wrote to; start its writer first, or give the path of {what}")
    return data


def is_hub_name(model: str, folder: Path = Path()) -> bool:
    """Whether a model is `owner/name` on Hugging Face. A folder that has the owner's name makes it a path."""
    match = re.fullmatch(r"(\w[\w-]{0,95})/\w[\w.-]{0,95}", model, re.ASCII)
    is_file = model.lower().endswith((".json", ".toml", ".bin", ".safetensors"))
    return match is not None and not is_file and not os.path.lexists(folder / match[1])


def decode_text(data: bytes, where: object) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, and turns every kind of line end into a newline."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError(f"{where} is not UTF-8 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Entries(dict[str, Any]):
    """A file's entries.

    Asking for a key that the file has misspelt raises an error, so a slip never gets the default.
    """

    def __init__(self, where: object, entries: Mapping[str, Any]) -> None:
        super().__init__(entries)
        self.where = where

    def get(self, key: str, default: Any = None, /) -> Any:
        if key not in self and (slip := next((each for each in self if is_slip(each, key)), None)):
            raise InputError(f"{self.where} has a key {show(slip)}; did you mean {key}? If not, remove it")
        return super().get(key, default)

    def take(self, key: str, default: Any = None) -> Any:
        value = self.get(key, default)
        self.pop(key, None)
        return value

    def take_version(self, newest: int) -> None:
        """Checks `format_version`, which a file may leave out."""
        version = self.take("format_version", newest)
        if str(version) not in map(str, range(1, newest + 1)) and version != newest:
            raise InputError(
                f"{self.where} has format_version {show(version)}, and this kpugen reads {newest}; "
                "correct it, or upgrade kpugen"
            )


def is_slip(typed: str, meant: str) -> bool:
    """Whether two keys differ only in what joins their words, and by one letter or a swap of two."""
    if len(typed) > 2 * len(meant):
        return False
    one, other = (key.replace("_", "").replace("-", "").replace(" ", "") for key in (typed, meant))
    start = len(os.path.commonprefix([one, other]))  # noqa: RUF071  # these are not paths
    one, other = one[start:], other[start:]
    return one[1:] in (other, other[1:]) or one == other[1:] or one[1::-1] + one[2:] == other


def parse_json(data: bytes, where: object) -> dict[str, Any]:
    """Parses a JSON object, and keeps its keys' letter case, which tensors' names need."""

    def each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = dict(pairs)
        for key, value in pairs if len(entries) < len(pairs) else ():
            if entries[key] is not value and entries[key] != value:
                raise InputError(f"{where} gives {show(key)} twice; keep one")
        return entries

    try:
        entries = json.loads(decode_text(data, where), object_pairs_hook=each_once)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise InputError(f"{where} is empty, and holds no JSON; copy it again") from None
        line = error.doc[error.pos - error.colno + 1 :][:200].partition("\n")[0]
        raise InputError(
            f"{where} is not valid JSON: {error.msg.lower()} in line {error.lineno}, {show(line.strip())!r}; JSON has "
            "no comments, no comma before a closing bracket, and words and sizes such as 8k in straight double quotes"
        ) from None
    except (ValueError, RecursionError) as error:
        raise _past_limit(where, "JSON", error) from None
    if not isinstance(entries, dict):
        raise InputError(f"{where} does not hold a JSON object; check the path")
    return entries


def parse_settings(data: bytes, where: object) -> Entries:
    """Parses a JSON object, and puts its keys in lower case at every depth."""
    return Entries(where, _folded(parse_json(data, where), where, "JSON"))


def read_toml(path: Path, what: str, presets: Collection[str] = ()) -> Entries:
    """Returns a TOML file's entries under dotted keys in lower case. Sizes such as `8k`, and `True`, need no quotes."""
    text = decode_text(read_limited(path, MAX_TOML_BYTES, what, presets), path)
    # The parser's time grows with the square of a key's depth.
    if re.search(rf"(?:\.[^.,=\n]++){{{MAX_DEPTH}}}", text):
        raise InputError(f"{path} has a key that is nested over {MAX_DEPTH} deep; check its dots")
    try:
        try:
            table = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            table = tomllib.loads(_BARE_WORD.sub(_as_toml, text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {_explained(error, text)}") from None
    except (ValueError, RecursionError) as error:
        raise _past_limit(path, "TOML", error) from None
    entries = Entries(path, {})
    for key, value in _dotted(_folded(table, path, "TOML")):
        if entries.setdefault(key, value) is not value:
            raise InputError(f"{path} gives {show(key)} twice; keep one")
    return entries


def _as_toml(match: re.Match[str]) -> str:
    if not (word := match[1]):
        return " " if match[0].isspace() else match[0]
    return word.lower() if word.isalpha() else f'"{word}"'


def _explained(error: tomllib.TOMLDecodeError, text: str) -> str:
    cause, place = str(error).partition(" (at ")[0].lower(), re.search(r"at line (\d+)", str(error))
    lines = text.rstrip().split("\n")
    number = min(len(lines), int(place[1])) if place else len(lines)
    if clash := _clashing_key(lines[:number]) if cause.startswith("cannot") else None:
        return f'line {number} uses a key both as a value and as a table; put the longer one in quotes, as in "{clash}"'
    fix = "give each key once, as key = value, with words in straight quotes and decimals after a point"
    return f"{cause} in line {number}, {show(lines[number - 1].strip())!r}; {fix}, and start a remark with #"


def _clashing_key(lines: list[str]) -> str | None:
    """The dotted key that clashes with a shorter one, if the last line has either."""
    *earlier, last = (line.partition("=")[0].strip() for line in lines)
    pairs = (sorted((key, last), key=len) for key in earlier)
    return next((show(longer) for shorter, longer in pairs if shorter and longer.startswith(f"{shorter}.")), None)


def _past_limit(where: object, kind: str, error: Exception) -> InputError:
    is_deep = isinstance(error, RecursionError)
    cause = f"is nested over {MAX_DEPTH} deep" if is_deep else f"has a number of over {MAX_DIGITS} digits"
    return InputError(f"{where} is not valid {kind} for kpugen: it {cause}; check the path")


def _folded(value: Any, where: object, kind: str, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise _past_limit(where, kind, RecursionError())
    if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise _past_limit(where, kind, ValueError())
    if isinstance(value, list):
        return [_folded(each, where, kind, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    folded: dict[str, Any] = {}
    for key, each in value.items():
        inner = _folded(each, where, kind, depth + 1)
        if folded.setdefault(key.strip().lower(), inner) is not inner and folded[key.strip().lower()] != inner:
            raise InputError(f"{where} gives {show(key)} twice, in different letter case; keep one")
    return folded


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
