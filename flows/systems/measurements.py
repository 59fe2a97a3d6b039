"""Reads measured times: a table as a spreadsheet or a person saves it, or the result of an engine's benchmark."""

import csv
import difflib
import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ...hw.core.chip import BUILT_IN_MODELS
from ...hw.technology.devices import GPUS
from ...hw.technology.systems import DEGREES
from ...inputs.errors import InputError
from ...inputs.files import decode_text, is_slip, read_limited
from ...inputs.messages import show
from ...inputs.numerals import NO_NUMBER, read_number, read_size, why_unread
from ...models.systems.coverage import Timed
from .result_files import is_result_file, read_runs

MAX_TABLE_BYTES, MAX_RESULT_BYTES, MAX_ROWS, MAX_TITLE_ROWS, MAX_TIME_MS = 1 << 22, 1 << 26, 10_000, 50, 1e7
_REQUIRED = ("device", "count", "batch", "context")
_SIZES = ("count", "nodes", *DEGREES, "batch", "context", "prompt")
_WORDS = {"engine": "engine", "kv_dtype": "cache", "dense": "dense", "experts": "experts", "state": "state"}
_TIMES: dict[str, Timed] = {"step_ms": "step", "first_token_ms": "first token"}
_COLUMNS = ("model", "device", *_SIZES, *_WORDS, *_TIMES, "source")
# What the engines call these columns.
_ALIASES = {
    **{f"{degree}_size": degree for degree in DEGREES},
    **dict.fromkeys(("dcp", "dcp_size", "decode_context_parallel_size"), "cp"),
    **{f"{kind}_parallel_size": f"{kind[0]}p" for kind in ("tensor", "pipeline", "data", "expert")},
    "kv_cache_dtype": "kv_dtype",
    "ttft_ms": "first_token_ms",
}
# The keys of `calibrate` that stand in for a column.
STATED = ("model", "device", "count", "nodes", *DEGREES, *_WORDS.values())


@dataclass(frozen=True, kw_only=True)
class Row:
    """`keys` are a `SystemParams`'s, and a degree that the table leaves out is 1. `times` are in ms."""

    file: Path
    line: int
    model: str
    device: str
    keys: dict[str, Any]
    times: dict[Timed, float]
    source: str


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    unused_columns: list[str]


def read_table(path: Path, stated: Mapping[str, Any] | None = None) -> Table:
    """`stated` fills the cells that the file lacks. Its paths start from the working folder, and not the file's."""
    columns = {key: name for name, key in _WORDS.items()}
    filled = {columns.get(key, key): str(value) for key, value in (stated or {}).items() if value is not None}
    for key in ("model", "device"):
        if key in filled and os.path.exists(filled[key]) and filled[key].lower() not in (*BUILT_IN_MODELS, *GPUS):  # noqa: PTH110
            filled[key] = str(Path(filled[key]).absolute())
    text = decode_text(read_limited(path, MAX_RESULT_BYTES, "a table of times, or a benchmark's result"), path)
    if path.suffix.lower() in (".json", ".jsonl") or is_result_file(text):
        if "device" not in filled or not {"count", *DEGREES} & filled.keys():
            raise InputError(f"{path} does not say what it ran on; give that, as in --device b300 --count 8 --tp 8")
        records = ((line, cells | filled) for line, cells in read_runs(path, text, "model" in filled))
        unused, delimiter = [], ","
    else:
        records, unused, delimiter = _table_records(path, text, filled)
    rows = []
    for line, cells in records:
        if len(rows) == MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows; split it")
        try:
            given = {name: cell for name, cell in cells.items() if cell.lower() not in NO_NUMBER}
            rows.append(_row(path, line, filled | given, delimiter))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return Table(rows, unused)


def _table_records(
    path: Path, text: str, filled: Mapping[str, str]
) -> tuple[Iterator[tuple[int, dict[str, str]]], list[str], str]:
    """Each row's cells by column, the columns that nothing reads, and the delimiter."""
    if len(text) > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over {MAX_TABLE_BYTES:,} bytes, too large for a table of times; check the path")
    delimiter = max(",;\t|", key=lambda each: max((_known(cells) for _, cells in _start(path, text, each)), default=0))
    first, header = max(_start(path, text, delimiter), key=lambda record: _known(record[1]), default=(0, []))
    names = _checked_header(path, header, filled)

    def records() -> Iterator[tuple[int, dict[str, str]]]:
        for line, cells in _records(path, text, delimiter):
            if line <= first or list(map(_column, cells)) == names or cells[0].startswith("#"):
                continue
            if any(cells[len(names) :]):
                raise InputError(
                    f"{path}, line {line}: it has {len(cells)} cells for {len(names)} columns; quote any that holds "
                    f"{delimiter!r}"
                )
            yield line, dict(zip(names, cells, strict=False))

    return records(), [name for name in names if name not in (*_COLUMNS, "notes", "")], delimiter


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
    name = "_".join(re.findall(r"[a-z0-9]+", cell.lower()))
    return _ALIASES.get(name, name)


def _known(cells: list[str]) -> int:
    return len(set(_COLUMNS).intersection(map(_column, cells)))


def _checked_header(path: Path, header: list[str], filled: Mapping[str, str]) -> list[str]:
    """Other columns are passed over, unless one looks like a mistyped column that the table lacks."""
    names = [_column(cell) for cell in header]
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}; keep one")
    lacking = [name for name in _COLUMNS if name not in names]
    for name in names:
        swapped = [each for each in lacking if sorted(each) == sorted(name) and is_slip(name, each)]
        within = [each for each in lacking if each in DEGREES and each in name.split("_")]
        close = swapped or within or difflib.get_close_matches(name, lacking, n=1, cutoff=0.8)
        if close and name not in (*_COLUMNS, "notes"):
            raise InputError(f"{path} has a column {show(name)}; did you mean {close[0]}? If not, rename or remove it")
    if missing := _missing([*names, *filled]):
        raise InputError(f"{path} has no column {missing[0]}; give a header row with at least {', '.join(_REQUIRED)}")
    return names


def _row(path: Path, line: int, given: dict[str, str], delimiter: str) -> Row:
    if missing := _missing(given):
        raise InputError(f"{missing[0]} is empty; fill it in, or remove the row")
    if "first_token_ms" in given and "prompt" not in given:
        raise InputError("it has a first_token_ms and no prompt; give the prompt's length")
    if "step_ms" in given and "context" not in given:
        raise InputError("it has a step_ms and no context; give the sequences' mean length")
    keys: dict[str, Any] = dict.fromkeys(DEGREES, 1)
    keys |= {name: _size(given[name]) for name in _SIZES if name in given}
    keys |= {key: given[name] for name, key in _WORDS.items() if given.get(name, "auto").lower() != "auto"}
    return Row(
        file=path,
        line=line,
        model=given.get("model", "kimi-k3"),
        device=given["device"],
        keys={"context": keys.get("prompt")} | keys,
        times={timed: _milliseconds(name, given[name], delimiter) for name, timed in _TIMES.items() if name in given},
        source=given.get("source", ""),
    )


def _missing(names: Collection[str]) -> list[str]:
    """The degrees can stand in for the count, and a prompt for the context."""
    implied = ["count"] * any(name in names for name in DEGREES) + ["context"] * ("prompt" in names)
    return [name for name in _REQUIRED if name not in names and name not in implied]


def _size(cell: str) -> Any:
    """A size is whole, so three digits after a point are thousands. `8.000` could be either."""
    return read_size(cell.replace(".", "") if re.fullmatch(r"[1-9][0-9]{0,2}\.(?!000)[0-9]{3}", cell) else cell)


def _milliseconds(name: str, cell: str, delimiter: str) -> float:
    text = cell.lower().removesuffix("ms")
    # Semicolons are what a spreadsheet writes where the comma marks decimals.
    value = read_number(text.replace(",", ".") if delimiter == ";" and "." not in text else text)
    if isinstance(value, str):
        raise InputError(f"{name} is {show(cell)}, which {why_unread(text, is_count=False)}; write a time as 9.5")
    if not 1 / MAX_TIME_MS <= value <= MAX_TIME_MS:
        raise InputError(f"{name} is {show(cell)}; give a time in ms, above 0 and at most {MAX_TIME_MS:,.0f}")
    return value
