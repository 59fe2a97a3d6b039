"""The cycles of a vector command: its beats, those lost to bank conflicts, and its waits for the commands before."""

from itertools import product
from typing import NamedTuple

from ....hw.core.build import Build
from ....hw.core.instructions import REDUCTIONS, ROW, Element, Finish, Index, Operand, Rows, Source, Target, Vector
from ....hw.core.latencies import Latencies, vector_beats
from ....hw.formats.blocks import ceil_div
from ...exact.core.storage import Values

# A result can hold up only the beats that start within so many of its own.
_REACH = 3
PICKS = -1


class VectorTiming(NamedTuple):
    """`reads` are the rows of its first beats, with the cycle in which each is wanted, from the command's start.

    `writes` are those of its last beats, with the cycle from which each can be read, from the start of its last beat.
    """

    cycles: int
    reads: tuple[tuple[int, int], ...]
    writes: tuple[tuple[int, int], ...]


def vector_timing(build: Build, latencies: Latencies, each: Vector, values: Values) -> VectorTiming:
    length, banks = each.length + values.z, build.banks
    sizes = each.repeats, each.tokens + values.y, ceil_div(length, ROW)
    operands = [operand for operand in (each.a, each.b, each.c) if operand.source == Source.SCRATCH]

    def row_of(rows: Rows, repeat: int, token: int, row: int) -> int:
        index = {Index.ORDINAL: token, Index.TOKEN: token + values.x, Index.REGISTER: values.w}.get(rows.index, 0)
        if not isinstance(rows, Operand) or rows.element == Element.OWN:
            return rows.address + index + row * rows.row_step + repeat * rows.repeat_step
        element = rows.lane + {Element.REPEAT: repeat, Element.REGISTER: values.w}.get(rows.element, 0)
        return rows.address + index + element // ROW * rows.row_step

    def rows_read(repeat: int, token: int, row: int) -> set[int]:
        return {
            row_of(operand, repeat, token, row) for operand in operands if operand.element == Element.OWN or not row
        }

    def lost(rows: set[int]) -> int:
        return len(rows) - len({row % banks for row in rows})

    def beats(row: int) -> int:
        return vector_beats(build.vector_lanes, each, min(ROW, length - row * ROW))

    def cycles_of(repeat: int, token: int, row: int) -> int:
        later = (
            lost({row_of(operand, repeat, token, row) for operand in operands if operand.element == Element.OWN})
            if beats(row) > 1
            else 0
        )
        return beats(row) + lost(rows_read(repeat, token, row)) + later * (beats(row) - 1)

    cycles = sizes[0] * sizes[1] * ((sizes[2] - 1) * beats(0) + beats(sizes[2] - 1))
    if len(operands) > 1:
        # Banks repeat, so one index stands for all that are a multiple of them apart.
        repeats, tokens = (_classes(0, size, banks) for size in sizes[:2])
        rows = [(0, 1), *_classes(1, sizes[2] - 1, banks), *[(sizes[2] - 1, 1)] * (sizes[2] > 1)]
        cycles = sum(
            a * b * c * cycles_of(repeat, token, row)
            for (repeat, a), (token, b), (row, c) in product(repeats, tokens, rows)
        )

    def at(index: int) -> tuple[int, int, int]:
        outer, row = divmod(index, sizes[2])
        return (*divmod(outer, sizes[1]), row)

    total, reads, writes, offset = (
        sizes[0] * sizes[1] * sizes[2],
        [(PICKS, 0)] * (each.a.source == Source.PICKED),
        [],
        0,
    )
    for index in range(min(total, _REACH)):
        if offset < _REACH:
            reads += [(row, offset) for row in rows_read(*at(index))]
            offset += cycles_of(*at(index))
    delay, offset = latencies.vector_dependency(build.vector_lanes, each.finish), 0
    writes += [(PICKS, 2)] * (each.finish == Finish.PICK)
    for index in (
        reversed(range(max(0, total - _REACH), total)) if each.target in (Target.SCRATCH, Target.SHIFTED) else ()
    ):
        repeat, token, row = at(index)
        if each.finish not in REDUCTIONS:
            # The first part of a row is read first, and was written first.
            writes.append((row_of(each.result, repeat, token, row), delay - offset - beats(row) + 1))
        elif row == sizes[2] - 1:
            element = repeat + each.first_index + values.w * (each.target == Target.SHIFTED)
            writes.append((row_of(each.result, 0, token, element // ROW), delay - offset))
        offset += cycles_of(repeat, token, row)
    return VectorTiming(cycles, tuple(reads), tuple(write for write in writes if write[1] > 1))


def _classes(start: int, stop: int, period: int) -> list[tuple[int, int]]:
    """The first of each class of indices, and how many it has."""
    return [(first, ceil_div(stop - first, period)) for first in range(start, min(stop, start + period))]
