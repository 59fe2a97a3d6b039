"""An instruction as the cycle model sees it: so many steps, and the rows of the scratchpad that they touch."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from ....hw.core import instructions as isa
from ....hw.core import timing
from ....hw.core.build import Build
from ....hw.core.instructions import INTEGER_SPACES, REDUCTIONS, ROW, Element, Finish, Index, Space, Target, Weights
from ....hw.core.transfer_steps import piece_sizes
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_div
from ...exact.core.storage import Values

NO_ROW = -1
# It stands for the picks where a vector command reads or writes them.
PICKS = -2
_MOST_READS = 5
_DECIDING_BITS = {isa.Matrix: (0, -1, -1, 0), isa.LoadWeights: (0, 0, 0, -1), isa.LoadRows: (0, 0, 0, -1)}


class Walk(NamedTuple):
    """Three nested loops over the scratchpad, which reach `row + i * inner + j * middle + k * outer`."""

    row: int = NO_ROW
    inner: int = 0
    middle: int = 0
    outer: int = 0
    # A vector operand or result of one element is touched once for all its rows. This is the element's lane.
    lane: int = -1


_NOWHERE, _FROM_PICKS = Walk(), Walk(PICKS)


def _reading(*walks: Walk) -> list[Walk]:
    return [*walks, *[_NOWHERE] * (_MOST_READS - len(walks))]


class Work(NamedTuple):
    """What an engine does for one command. The first fields are those of `timing.Loops`.

    A transfer has totals instead: its `steps`, `beats` and `words`, and the steps that it takes `asking` for the beats.
    Its rounds are the panels or heads of the command that it serves.
    """

    rounds: int = 1
    groups: int = 1
    steps: int = 1
    opening: int = 0
    delay: int = 0
    beats: int = 0
    asking: int = 0
    # The words that pass through the ring or a state queue arrive in `bursts` of `burst_words`.
    words: int = 0
    bursts: int = 0
    burst_words: int = 1
    # Steps for a row, and for a vector's last row. A product has its panels for a row here.
    per_row: int = 1
    last_row: int = 1
    # A product's vectors and the rows of each in a panel, or a vector command's rows.
    vectors: int = 0
    rows: int = 1
    # Whether it puts words into the ring or a state queue, or gives picks or a mix; and whether it takes words out.
    fills: bool = False
    drains: bool = False
    # A product whose weights are in the buffer.
    is_buffered: bool = False
    # A load of integers, a load of weights by rows, or a vector command that goes over each row twice.
    is_slow: bool = False
    reads: Annotated[list[Walk], _MOST_READS] = _reading()
    result: Walk = _NOWHERE

    def flat(self) -> tuple[Any, ...]:
        """Gives its integers in the order in which its NumPy record holds them."""
        return sum((*self.reads, self.result), self[:-2])


def work_of(build: Build, each: isa.Instruction, values: Values) -> Work:
    """For a computing engine, the `values` may be arrays. So then are the fields that depend on them."""
    return _WORK[type(each)](build, each, values)


def deciding_bits(build: Build, each: isa.Instruction) -> tuple[int, int, int, int]:
    """Masks for the bits of x, y, z and w on which the work depends."""
    if isinstance(each, isa.Scalar):
        return 0, -(each.op == isa.Op.NEXT_EXPERT), 0, 0
    if isinstance(each, isa.Transfer):
        return build.port_bytes - 1, -1, -1, 0
    return _DECIDING_BITS.get(type(each), (-1, -1, -1, -1))


def _scalar(build: Build, each: isa.Scalar, values: Values) -> Work:
    return Work(steps=build.latencies.scalar_cycles(each.op, values.y))


def _vector(build: Build, each: isa.Vector, values: Values) -> Work:
    # What each kind of index adds to the first row, and for each further token.
    indices = {Index.ORDINAL: (0, 1), Index.TOKEN: (values.x, 1), Index.REGISTER: (values.w, 0)}

    def walk(rows: isa.Rows, element: int | None = None) -> Walk:
        index, by_token = indices.get(rows.index, (0, 0))
        if element is None:
            return Walk(rows.address + index, rows.row_step, by_token, rows.repeat_step)
        return Walk(rows.address + index + element // ROW * rows.row_step, 0, by_token, 0, element % ROW)

    def operand(rows: isa.Operand) -> Walk:
        if rows.source != isa.Source.SCRATCH:
            return _FROM_PICKS if rows.source == isa.Source.PICKED else _NOWHERE
        if rows.element == Element.OWN:
            return walk(rows)
        return walk(rows, rows.lane + values.w * (rows.element == Element.REGISTER))

    result = _NOWHERE
    if each.target in (Target.SCRATCH, Target.SHIFTED):
        element = each.first_index + values.w * (each.target == Target.SHIFTED) if each.finish in REDUCTIONS else None
        result = walk(each.result, element)
    beats = timing.row_beats(build, each, values.z)
    return Work(
        *timing.vector_loops(build, each, values.y, beats),
        per_row=beats.whole,
        last_row=beats.last,
        rows=beats.rows,
        fills=each.finish == Finish.PICK,
        is_slow=beats.whole > ROW // build.vector_lanes,
        reads=_reading(operand(each.a), operand(each.b), operand(each.c)),
        result=result,
    )


def _matrix(build: Build, each: isa.Matrix, values: Values) -> Work:
    outputs, cols = values.z if each.weights == Weights.KEYS else each.outputs, build.mac.cols
    return Work(
        *timing.matrix_loops(build, each, values.y, values.z),
        per_row=ceil_div(np.minimum(outputs, ROW), cols),
        vectors=each.vectors + values.y,
        rows=ceil_div(np.minimum(outputs, cols), ROW),
        drains=each.weights == Weights.RING,
        is_buffered=each.weights in (Weights.RING, Weights.KEPT),
        result=Walk(each.result, each.row_step, each.vector_step),
    )


def _weights(build: Build, each: isa.LoadWeights | isa.LoadRows, values: Values) -> Work:
    (beats, asking, steps), mac = timing.loader_steps(build, each, values.w), build.mac
    work = Work(steps=steps, beats=beats, asking=asking, fills=not each.keeps)
    if isinstance(each, isa.LoadWeights):
        words = each.panels * each.panel_words
        return work._replace(rounds=each.panels, words=words, bursts=words)
    tiles, panels = ceil_div(each.inputs, mac.rows), ceil_div(each.outputs, mac.cols)
    strip_panels = min(panels, ceil_div(STRIP_COLUMNS, mac.cols))
    return work._replace(
        rounds=panels,
        words=panels * tiles,
        bursts=ceil_div(panels, strip_panels),
        burst_words=tiles * strip_panels,
        delay=(STRIP_COLUMNS // mac.cols + 1) * (mac.cols < STRIP_COLUMNS),
        is_slow=True,
    )


def _transfer(build: Build, each: isa.Transfer, values: Values) -> Work:
    (beats, asking, steps), records = timing.transfer_steps(build, each, values.x, values.y), each.records + values.y
    work, word_bytes = Work(steps=steps, beats=beats, asking=asking), build.word_bytes(each.space)
    if each.space == Space.STATE:
        words = records * ceil_div(each.record_bytes, word_bytes)
        return work._replace(rounds=records, words=words, bursts=words, fills=True)
    if each.space == Space.SCALAR or (each.space == Space.CACHE and isinstance(each, isa.Load)):
        return work
    if each.space in INTEGER_SPACES:
        depth = each.record_bytes // word_bytes
        rows = Walk(each.address + values.z, inner=1, middle=each.step)
        return work._replace(per_row=ROW * depth, rows=depth, is_slow=True, result=rows)
    (piece_bytes,) = piece_sizes([each.space], build.port_bytes, build.cache_passes, build.kda).values()
    per_row = ceil_div(word_bytes, min(piece_bytes, build.port_bytes))
    return work._replace(per_row=per_row, result=Walk(each.address + values.z, middle=each.step))


def _recur(build: Build, each: isa.Recur, values: Values) -> Work:
    assert build.kda
    rows = ceil_div(build.kda.key_dim, ROW)

    def walk(first: int) -> Walk:
        return Walk(first + values.x, each.row_step, 1, rows * each.row_step)

    return Work(
        *timing.recur_loops(build, each, values.y),
        rows=rows,
        fills=each.sink == isa.State.QUEUE,
        drains=(each.source == isa.State.QUEUE) & (values.z > 0),
        reads=_reading(*map(walk, (each.q, each.k, each.v, each.alpha)), Walk(each.beta + values.x, middle=1)),
        result=walk(each.result),
    )


def _blend(build: Build, each: isa.Blend, values: Values) -> Work:
    unit = build.attnres
    assert unit
    sources = Walk(each.first, each.row_step, ceil_div(unit.width, ROW) * each.row_step, 1)
    return Work(
        *timing.blend_loops(build, each, values.y),
        per_row=ceil_div(ROW, unit.lanes),
        fills=each.closes,
        reads=_reading(Walk(each.query, 1), sources),
        result=Walk(each.result, each.row_step, outer=1),
    )


_WORK: dict[type, Callable[[Build, Any, Values], Work]] = {
    isa.Scalar: _scalar,
    isa.Vector: _vector,
    isa.Matrix: _matrix,
    isa.LoadWeights: _weights,
    isa.LoadRows: _weights,
    isa.Load: _transfer,
    isa.Store: _transfer,
    isa.Recur: _recur,
    isa.Blend: _blend,
}
