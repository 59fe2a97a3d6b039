"""Reads a table of decode steps, as a spreadsheet or a person saves it."""

import csv
import difflib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ...hw.technology.systems import DEGREES
from ...inputs.errors import InputError
from ...inputs.files import decode_text, is_slip, read_limited
from ...inputs.messages import show
from ...inputs.numerals import NO_NUMBER, read_number, read_size, why_unread

MAX_TABLE_BYTES, MAX_ROWS, MAX_TITLE_ROWS, MAX_STEP_MS = 1 << 22, 10_000, 50, 1e7
_REQUIRED = ("device", "count", "batch", "context")
_SIZES = ("count", "nodes", *DEGREES, "batch", "context")
_WORDS = {"engine": "engine", "kv_dtype": "cache", "dense": "dense", "experts": "experts", "state": "state"}
_COLUMNS = ("model", "device", *_SIZES, *_WORDS, "step_ms", "source")


@dataclass(frozen=True, kw_only=True)
class Row:
    """`keys` are a `SystemParams`'s. A degree that the table leaves out is 1."""

    line: int
    model: str
    device: str
    keys: dict[str, Any]
    step_ms: float | None
    source: str


def read_table(path: Path) -> list[Row]:
    text = decode_text(read_limited(path, MAX_TABLE_BYTES, "a table of steps"), path)
    delimiter = max(",;\t|", key=lambda each: max((_known(cells) for _, cells in _start(path, text, each)), default=0))
    start = _start(path, text, delimiter)
    first, header = max(start, key=lambda record: _known(record[1]), default=(0, []))
    names = _checked_header(path, header)

    rows = []
    for line, cells in _records(path, text, delimiter):
        if line <= first or list(map(_column, cells)) == names or cells[0].startswith("#"):
            continue
        if len(rows) == MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows; split it")
        try:
            if any(cells[len(names) :]):
                raise InputError(
                    f"it has {len(cells)} cells for {len(names)} columns; quote any that holds {delimiter!r}"
                )
            rows.append(_row(line, dict(zip(names, cells, strict=False)), delimiter))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return rows


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with the numbers of their lines."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [" ".join(cell.split()) for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; save the table as CSV") from None


def _start(path: Path, text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    return list(islice(_records(path, text[: 1 << 16], delimiter), MAX_TITLE_ROWS))


def _column(cell: str) -> str:
    """`Step (ms)` is `step_ms`."""
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower()))


def _known(cells: list[str]) -> int:
    return len(set(_COLUMNS).intersection(map(_column, cells)))


def _checked_header(path: Path, header: list[str]) -> list[str]:
    """Other columns are passed over, unless one looks like a mistyped column that the table lacks."""
    names = [_column(cell) for cell in header]
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}; keep one")
    lacking = [name for name in _COLUMNS if name not in names]
    for name in names:
        swapped = [each for each in lacking if sorted(each) == sorted(name) and is_slip(name, each)]
        close = swapped or difflib.get_close_matches(name, lacking, n=1, cutoff=0.8)
        if close and name not in (*_COLUMNS, "notes"):
            raise InputError(f"{path} has a column {show(name)}; did you mean {close[0]}? If not, rename or remove it")
    if missing := [name for name in _REQUIRED if name in lacking]:
        raise InputError(f"{path} has no column {missing[0]}; give a header row with at least {', '.join(_REQUIRED)}")
    return names


def _row(line: int, cells: dict[str, str], delimiter: str) -> Row:
    given = {name: cell for name, cell in cells.items() if cell.lower() not in NO_NUMBER}
    if missing := [name for name in _REQUIRED if name not in given]:
        raise InputError(f"{missing[0]} is empty; fill it in, or remove the row")
    keys: dict[str, Any] = dict.fromkeys(DEGREES, 1)
    keys |= {name: _size(given[name]) for name in _SIZES if name in given}
    keys |= {key: given[name] for name, key in _WORDS.items() if given.get(name, "auto").lower() != "auto"}
    return Row(
        line=line,
        model=given.get("model", "kimi-k3"),
        device=given["device"],
        keys=keys,
        step_ms=_milliseconds(given["step_ms"], delimiter) if "step_ms" in given else None,
        source=given.get("source", ""),
    )


def _size(cell: str) -> Any:
    """A size is whole, so three digits after a point are thousands. `8.000` could be either."""
    return read_size(cell.replace(".", "") if re.fullmatch(r"[1-9][0-9]{0,2}\.(?!000)[0-9]{3}", cell) else cell)


def _milliseconds(cell: str, delimiter: str) -> float:
    text = cell.lower().removesuffix("ms")
    # Semicolons are what a spreadsheet writes where the comma marks decimals.
    value = read_number(text.replace(",", ".") if delimiter == ";" and "." not in text else text)
    if isinstance(value, str):
        raise InputError(f"step_ms is {show(cell)}, which {why_unread(text, is_count=False)}; write a time as 9.5")
    if not 1 / MAX_STEP_MS <= value <= MAX_STEP_MS:
        raise InputError(f"step_ms is {show(cell)}; give a time in ms, above 0 and at most {MAX_STEP_MS:,.0f}")
    return value
