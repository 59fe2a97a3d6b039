"""How many steps, of a cycle each, the engines that use the memory port take for a command.

In each function, `first` is the address of the command's first byte.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..formats.blocks import Ints, ceil_div
from ..units.kda import KdaParams
from .build import word_bytes
from .instructions import ROW, LoadRows, Space, Transfer
from .weight_words import STRIP_COLUMNS, PanelLayout


class Steps(NamedTuple):
    """The port carries `beats`. The engine takes `asking` steps for the requests, and `using` steps for the data."""

    beats: int
    asking: int
    using: int


def piece_sizes(spaces: Iterable[Space], port_bytes: int, cache_passes: int, kda: KdaParams | None) -> dict[Space, int]:
    """A piece is a word, but a row of the scratchpad moves a beat's worth at a time, so that none has to be held."""
    words = {space: word_bytes(space, cache_passes, kda) for space in sorted(spaces)}
    return {space: min(size, port_bytes) if space == Space.SCRATCH else size for space, size in words.items() if size}


def load_steps(load: Transfer, first: int, records: int, piece_bytes: int, port_bytes: int) -> Steps:
    """A load takes a step for each piece, and one for each beat in which no piece ends."""
    last_beats = (_piece_ends(load, first % port_bytes, records, piece_bytes) - 1) // port_bytes
    beats = int(last_beats[-1]) + 1
    steps = len(last_beats) + beats - len(np.unique(last_beats))
    return Steps(beats, steps, steps)


def store_steps(store: Transfer, first: int, records: int, piece_bytes: int, port_bytes: int) -> Steps:
    """A store takes a step for each beat, and one for each piece but the last that completes no beat."""
    ends = _piece_ends(store, first % port_bytes, records, piece_bytes)
    beats = ceil_div(int(ends[-1]), port_bytes)
    steps = beats + int(np.sum(np.diff(ends[:-1] // port_bytes, prepend=0) == 0))
    return Steps(beats, steps, steps)


def weight_steps(layout: PanelLayout, first: int, panels: int, port_bytes: int) -> Steps:
    """A step takes a beat or, if words are shorter, a word or any beat before the first word's last."""
    offset = first % port_bytes
    steps = beats = ceil_div(offset + panels * layout.size_bytes, port_bytes)
    if layout.code_bytes < port_bytes:
        steps = panels * layout.words + (offset + layout.group_bytes + layout.code_bytes - 1) // port_bytes
    return Steps(beats, steps, steps)


def row_steps(load: LoadRows, group_order: int) -> Steps:
    """A step takes a 16-byte block that a strip's row touches, or a row that fills the last segment."""
    rows, segments = load.inputs // 2, ceil_div(load.inputs, ROW)
    strips = np.arange(0, load.outputs, STRIP_COLUMNS)[:, None]

    def blocks(count: int, size: int) -> tuple[Ints, Ints]:
        """The first and the last block of each strip's rows, in an array of items of `size` bytes."""
        starts = load.first + strips + np.arange(count) * load.columns
        ends = starts + np.minimum(STRIP_COLUMNS, load.outputs - strips)
        return starts * size // STRIP_COLUMNS, (ends * size - 1) // STRIP_COLUMNS

    groups = ceil_div(segments, 1 << group_order)
    scales, zeros, codes = blocks(groups, 2), blocks(groups, 1), blocks(rows, 1)
    touched = sum(int(np.sum(last - start + 1)) for start, last in (scales, zeros, codes))
    shared = int(np.sum(codes[0][:, 1:] == codes[1][:, :-1]))
    using = touched + len(strips) * (segments * ROW // 2 - rows)
    rows_at_once = STRIP_COLUMNS // load.columns if STRIP_COLUMNS % load.columns == 0 else 1
    return Steps(touched - shared, using - segments * (ROW // 2 - ROW // 2 // rows_at_once), using)


def _piece_ends(transfer: Transfer, offset: int, records: int, piece_bytes: int) -> Ints:
    """Returns the byte after each piece. Only the first word of a `SCALAR` record is a piece."""
    pieces = 1 if transfer.space == Space.SCALAR else ceil_div(transfer.record_bytes, piece_bytes)
    ends = np.minimum(np.arange(1, pieces + 1) * piece_bytes, transfer.record_bytes)
    return (offset + np.arange(records)[:, None] * transfer.record_bytes + ends).ravel()
