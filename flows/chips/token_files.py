"""Reads token ids from an `.npy` array, or from text as a person, a program or a spreadsheet saves it."""

import io
import math
import re
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ...hw.core.chip import MAX_POSITIONS
from ...inputs.errors import InputError
from ...inputs.files import decode_text, read_limited
from ...inputs.messages import show
from ...inputs.numerals import NO_NUMBER, read_size

MAX_TOKEN_FILE_BYTES, MAX_TITLE_ROWS, MAX_SEQUENCES = 1 << 24, 50, 4096
_AS_SPACES = str.maketrans(dict.fromkeys(";[]()\"'", " "))
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*+)[\])]")
# pandas heads its column of row labels with an empty cell. A tab marks one only if the next row is not indented too.
_EMPTY_CORNER = re.compile(r'("")?([,;][^,;\s]|\t\S.*+\n\S++\t)')
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_DECIMAL, _WHOLE_DECIMAL = re.compile(r"[0-9]+,[0-9]+"), re.compile(r"[0-9]+,00?")


def read_token_file(path: Path, vocabulary: int) -> list[list[Any]]:
    """Returns the file's sequences, unchecked.

    A sequence that is longer than `MAX_POSITIONS` is cut short just past that limit.
    """
    data = read_limited(path, MAX_TOKEN_FILE_BYTES, "a file of tokens")
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return _from_array(path, data)
    # Python's csv module ends rows in this way on Windows, unless it is told not to.
    text = decode_text(data.replace(b"\r\r\n", b"\n"), path)
    if re.search(r'\n""$', text, re.M):
        raise InputError(f'{path} has a row of "", which marks a missing id; fill it in, or remove the row')
    # A spreadsheet's #N/A or #REF! stands for an id, and is no remark.
    saved = _without_titles(path, re.sub(r"#(?![A-Z/0]+[!?]|N/A).*", "", text).lstrip(" \n"))
    return [_ids(path, each, vocabulary) for each in _sequences(path, saved)]


def _sequences(path: Path, text: str) -> list[str]:
    """Splits the text into sequences. Each list in brackets is one, unless all the lists hold a single id."""
    lists, outside = _BRACKETED.findall(text), _BRACKETED.sub(" ", text)
    is_numbered = re.search(r"^[ \t]*+[0-9]++\)[ \t]++[0-9]", outside, re.M) and "(" not in text
    if is_numbered or (lists and re.search(r"[0-9]", outside)):
        raise InputError(f"{path} has numbers outside its brackets, as a numbered list does; save the ids alone")
    if len(lists) < 2 or not any(re.search(r"[0-9][\s,;\"']++[0-9]", each) for each in lists):
        return [text]
    if len(lists) > MAX_SEQUENCES:
        raise InputError(f"{path} has over {MAX_SEQUENCES:,} sequences; give fewer")
    if _is_numbered([re.findall(r"[0-9]+", each[:1000]) for each in lists], widest=2):
        raise _as_table(path)
    return lists


def _ids(path: Path, saved: str, vocabulary: int) -> list[Any]:
    text = saved.translate(_AS_SPACES)
    words = text.replace(",", " ").split(maxsplit=MAX_POSITIONS)
    if len(words) > MAX_POSITIONS:
        return words
    # NumPy prints every whole float with a point.
    if "." in text and _has_list_markers(text) and any(word[-1] != "." for word in words):
        raise InputError(
            f"{path} looks like a numbered list, since only some numbers end in a point; save the ids alone"
        )
    if "," in text:
        words = _with_commas(path, text.split(), vocabulary, has_semicolons=";" in saved) or words
    return [int(word) if word.isdecimal() and len(word) < 19 else read_size(word) for word in words]


def _has_list_markers(text: str) -> bool:
    """Whether a number ends in a point that is no full stop. A full stop ends the text, or a line of several words."""
    rows = map(str.split, text.replace(",", " ").strip().removesuffix(".").split("\n"))
    words = (word for row in rows for word in (row[:-1] if len(row) > 1 else row))
    return any(word[-1] == "." and word[0].isdecimal() for word in words)


def _from_array(path: Path, data: bytes) -> list[list[Any]]:
    """Reads an `.npy` file by hand, since `numpy.load` would allocate whatever its header claims."""
    damaged = InputError(f"{path} is not a whole array of numbers; save the ids again with numpy.save")
    file, form = io.BytesIO(data), np.lib.format
    try:
        read_header = form.read_array_header_1_0 if form.read_magic(file) == (1, 0) else form.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
    except (ValueError, TypeError, TokenError, SyntaxError, RecursionError, MemoryError):
        raise damaged from None
    count = math.prod(shape)
    if dtype.kind not in "iufb" or not 0 <= count * dtype.itemsize <= len(data) - file.tell():
        raise damaged
    if count == max(shape, default=1):
        rows = np.frombuffer(data, dtype, min(count, MAX_POSITIONS + 1), file.tell())[None]
    elif len(shape) == 2 and 0 < shape[0] <= MAX_SEQUENCES and 0 < count <= MAX_POSITIONS:
        rows = np.frombuffer(data, dtype, count, file.tell()).reshape(shape, order="F" if by_column else "C")
    else:
        raise InputError(
            f"{path} has the shape {show(shape)}; give one sequence of ids, or a row for each of up to "
            f"{MAX_SEQUENCES:,}, with {MAX_POSITIONS:,} ids in all"
        )
    return [list(map(read_size, row)) if dtype.kind == "f" else row for row in rows.tolist()]


def _without_titles(path: Path, text: str) -> str:
    """Drops title rows. A title starts with a letter, and either has no digit or stands above a blank row."""
    lines = text.split("\n", MAX_TITLE_ROWS)
    rows = [re.findall(r"[^\s,;\[\]()\"']+", line[:1000]) for line in lines]
    first = 0
    while first < len(rows) - 1 and (_is_word(rows[first][0]) if rows[first] else "[" not in lines[first]):
        if rows[first + 1] and re.search(r"[0-9]", lines[first]):
            break
        first += 1
    body = [row for row in rows[first:MAX_TITLE_ROWS] if row]
    if not body:
        return text
    has_title, widths = first > 0 and bool(rows[first - 1]), {len(row) for row in body}
    is_table = len(body) > 1 and has_title and _heads_columns(lines[first - 1], lines[first], widths)
    is_ragged = len(body) > 1 and len(body[1]) == len(body[0]) + 1
    has_labels = is_ragged and _EMPTY_CORNER.match("\n".join(lines[first : first + 2]))
    is_bare = not _BRACKETED.search(text)
    # A heading may be a number itself.
    if is_table or has_labels or (is_bare and _is_numbered(body[len(body[0]) == 1 :], widest=math.inf)):
        raise _as_table(path)
    return "\n".join(lines[first:])


def _heads_columns(title: str, row: str, widths: set[int]) -> bool:
    """Whether a title has a cell, or a name, over each column of the rows below it."""
    tab_is_indent = row.startswith("\t") or "\t" not in row
    cells = re.split(r"[,;\t]", title.lstrip("\t") if tab_is_indent else title)
    names = re.findall(r"[^\t]+" if "\t" in title else r'"[^"]*"|[^,;]+', title.strip(" "))
    return any(len(parts) > 1 and widths == {len(parts)} for parts in (cells, names))


def _is_numbered(rows: list[list[str]], widest: float) -> bool:
    """Whether the rows count up from 0 or 1 in their first cells. Two rows are enough only if they are pairs."""
    counts = ([str(start + at) for at in range(len(rows))] for start in (0, 1))
    widest = widest if len(rows) > 2 else 2
    is_table = len(rows) > 1 and all(2 <= len(row) <= widest for row in rows)
    return is_table and [row[0].rstrip(".") for row in rows] in counts


def _as_table(path: Path) -> InputError:
    return InputError(f"{path} looks like a table of several columns, or of numbered rows; save the ids alone")


def _is_word(cell: str) -> bool:
    return cell[0].isalpha() and cell.lower() not in (*NO_NUMBER, "inf", "infinity")


def _with_commas(path: Path, cells: list[str], vocabulary: int, *, has_semicolons: bool) -> list[str] | None:
    """Returns the cells if their commas surely mark decimals, or None if they part ids. Refuses a doubtful case."""
    cells = [cell for each in cells if (cell := each.strip(","))]
    if not (joined := [cell for cell in cells if "," in cell]):
        return None
    all_end_in_zero = all(map(_WHOLE_DECIMAL.fullmatch, cells))
    if has_semicolons and all_end_in_zero:
        return cells
    could_be_ids = all(
        len(cell) < 19 and _THOUSANDS.fullmatch(cell) and int(cell.replace(",", "")) < vocabulary for cell in joined
    )
    could_be_decimals = all_end_in_zero or (has_semicolons and all(map(_DECIMAL.fullmatch, joined)))
    padded = next((cell for cell in joined if _THOUSANDS.fullmatch(cell) and ",0" in cell), None)
    if padded or (len(cells) > 1 and (could_be_ids or could_be_decimals)):
        raise InputError(
            f"{path} holds {show(padded or joined[0])!r}, which may be one number or several; "
            "write ids without commas in them, or put a space after each comma"
        )
    return None
