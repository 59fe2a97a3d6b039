"""An instruction as the cycle model sees it: so many steps, and the rows of the scratchpad that they touch."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from ....hw.core import instructions as isa
from ....hw.core.build import Build
from ....hw.core.instructions import INTEGER_SPACES, REDUCTIONS, ROW, Element, Finish, Index, Space, Target, Weights
from ....hw.core.kda_tokens import gathering_cycles
from ....hw.core.latencies import Latencies, vector_beats
from ....hw.core.timing import loader_steps, matrix_shape, transfer_steps
from ....hw.core.transfer_steps import piece_sizes
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_div
from ...exact.core.storage import Values

NO_ROW = -1
# It stands for the picks where a vector command reads or writes them.
PICKS = -2
_MOST_READS = 5


class Walk(NamedTuple):
    """Three nested loops over the scratchpad, which reach `row + i * inner + j * middle + k * outer`."""

    row: int = NO_ROW
    inner: int = 0
    middle: int = 0
    outer: int = 0
    # A vector operand or result of one element is touched once for all its rows. This is the element's lane.
    lane: int = -1


def _reading(*walks: Walk) -> list[Walk]:
    return [*walks, *[Walk()] * (_MOST_READS - len(walks))]


class Work(NamedTuple):
    """A command is `rounds` that are alike. Each is `groups` of so many `steps`, and a step takes a cycle at least.

    | engine | round | group | step |
    | --- | --- | --- | --- |
    | vector | a repeat | a token | a beat |
    | matrix | a panel | `mac.batch` vectors | a word |
    | KDA | a head | a token | a read |
    | AttnRes | a token | a source | a beat |

    A transfer has totals instead: its `steps`, `beats` and `words`, and the steps that it takes `asking` for the beats.
    Its rounds are the panels or heads of the command that it serves.
    """

    rounds: int = 1
    groups: int = 1
    steps: int = 1
    beats: int = 0
    asking: int = 0
    # Those that pass through the ring or a state queue. They come in `sheaves`, so many `together`.
    words: int = 0
    sheaves: int = 0
    together: int = 1
    # From a step to what follows from it.
    delay: int = 0
    # Steps for a row, and for a vector's last row. A product has its panels for a row here.
    per_row: int = 1
    last_row: int = 1
    # A product's vectors and the rows of each in a panel, or a vector command's rows.
    vectors: int = 0
    rows: int = 1
    # Steps before the first round.
    opening: int = 0
    fills: bool = False
    drains: bool = False
    # A product whose weights are in the buffer.
    is_buffered: bool = False
    # A load of integers, a load of weights by rows, or a vector command that goes over each row twice.
    is_slow: bool = False
    reads: Annotated[list[Walk], _MOST_READS] = _reading()
    result: Walk = Walk()


def work_of(build: Build, latencies: Latencies, each: isa.Instruction, values: Values) -> Work:
    return _WORK[type(each)](build, latencies, each, values)


def _scalar(build: Build, latencies: Latencies, each: isa.Scalar, values: Values) -> Work:
    return Work(steps=latencies.scalar_cycles(each.op, values.y))


def _vector(build: Build, latencies: Latencies, each: isa.Vector, values: Values) -> Work:
    def walk(rows: isa.Rows, element: int | None = None) -> Walk:
        index = {Index.TOKEN: values.x, Index.REGISTER: values.w}.get(rows.index, 0)
        by_token = int(rows.index in (Index.ORDINAL, Index.TOKEN))
        if element is None:
            return Walk(rows.address + index, rows.row_step, by_token, rows.repeat_step)
        return Walk(rows.address + index + element // ROW * rows.row_step, 0, by_token, 0, element % ROW)

    def operand(rows: isa.Operand) -> Walk:
        if rows.source != isa.Source.SCRATCH:
            return Walk(PICKS if rows.source == isa.Source.PICKED else NO_ROW)
        element = rows.lane + values.w * (rows.element == Element.REGISTER)
        return walk(rows, None if rows.element == Element.OWN else element)

    result, lanes = Walk(), build.vector_lanes
    if each.target in (Target.SCRATCH, Target.SHIFTED):
        element = each.first_index + values.w * (each.target == Target.SHIFTED)
        result = walk(each.result, element if each.finish in REDUCTIONS else None)
    full_rows, rest = divmod(each.length + values.z - 1, ROW)
    per_row, last_row = vector_beats(lanes, each, ROW), vector_beats(lanes, each, rest + 1)
    return Work(
        rounds=each.repeats,
        groups=each.tokens + values.y,
        steps=full_rows * per_row + last_row,
        delay=latencies.vector_dependency(lanes, each.finish),
        per_row=per_row,
        last_row=last_row,
        rows=full_rows + 1,
        fills=each.finish == Finish.PICK,
        is_slow=per_row > ROW // lanes,
        reads=_reading(*map(operand, (each.a, each.b, each.c))),
        result=result,
    )


def _matrix(build: Build, latencies: Latencies, each: isa.Matrix, values: Values) -> Work:
    (panels, words), mac, vectors = matrix_shape(build, each, values.z), build.mac, each.vectors + values.y
    outputs = values.z if each.weights == Weights.KEYS else each.outputs
    return Work(
        rounds=panels,
        groups=max(1, ceil_div(vectors, mac.batch)),
        steps=words,
        delay=latencies.matrix_write + mac.latency,
        per_row=ceil_div(min(outputs, ROW), mac.cols),
        vectors=vectors,
        rows=ceil_div(min(outputs, mac.cols), ROW),
        drains=each.weights == Weights.RING,
        is_buffered=each.weights in (Weights.RING, Weights.KEPT),
        result=Walk(each.result, each.row_step, each.vector_step),
    )


def _weights(build: Build, latencies: Latencies, each: isa.LoadWeights | isa.LoadRows, values: Values) -> Work:
    (beats, asking, steps), mac = loader_steps(build, each, values.w), build.mac
    work = Work(steps=steps, beats=beats, asking=asking, fills=not each.keeps)
    if isinstance(each, isa.LoadWeights):
        words = each.panels * each.panel_words
        return work._replace(rounds=each.panels, words=words, sheaves=words)
    tiles, panels = ceil_div(each.inputs, mac.rows), ceil_div(each.outputs, mac.cols)
    strip_panels = min(panels, ceil_div(STRIP_COLUMNS, mac.cols))
    return work._replace(
        rounds=panels,
        words=panels * tiles,
        sheaves=ceil_div(panels, strip_panels),
        together=tiles * strip_panels,
        delay=(STRIP_COLUMNS // mac.cols + 1) * (mac.cols < STRIP_COLUMNS),
        is_slow=True,
    )


def _transfer(build: Build, latencies: Latencies, each: isa.Transfer, values: Values) -> Work:
    (beats, asking, steps), records = transfer_steps(build, each, values.x, values.y), each.records + values.y
    work, word_bytes = Work(steps=steps, beats=beats, asking=asking), build.word_bytes(each.space)
    if each.space == Space.STATE:
        words = records * ceil_div(each.record_bytes, word_bytes)
        return work._replace(rounds=records, words=words, sheaves=words, fills=True)
    if each.space == Space.SCALAR or (each.space == Space.CACHE and isinstance(each, isa.Load)):
        return work
    if each.space in INTEGER_SPACES:
        depth = each.record_bytes // word_bytes
        rows = Walk(each.address + values.z, inner=1, middle=each.step)
        return work._replace(per_row=ROW * depth, rows=depth, is_slow=True, result=rows)
    (piece_bytes,) = piece_sizes([each.space], build.port_bytes, build.cache_passes, build.kda).values()
    per_row = ceil_div(word_bytes, min(piece_bytes, build.port_bytes))
    return work._replace(per_row=per_row, result=Walk(each.address + values.z, middle=each.step))


def _recur(build: Build, latencies: Latencies, each: isa.Recur, values: Values) -> Work:
    assert build.kda
    rows, tokens = ceil_div(build.kda.key_dim, ROW), values.y

    def walk(first: int) -> Walk:
        return Walk(first + values.x, each.row_step, 1, rows * each.row_step)

    return Work(
        rounds=each.heads,
        groups=max(1, tokens),
        steps=gathering_cycles(build.kda) * (tokens > 0),
        delay=latencies.kda_read if tokens else latencies.kda_fetch,
        rows=rows,
        fills=each.sink == isa.State.QUEUE,
        drains=each.source == isa.State.QUEUE and values.z > 0,
        reads=_reading(*map(walk, (each.q, each.k, each.v, each.alpha)), Walk(each.beta + values.x, middle=1)),
        result=walk(each.result),
    )


def _blend(build: Build, latencies: Latencies, each: isa.Blend, values: Values) -> Work:
    unit = build.attnres
    assert unit
    return Work(
        rounds=values.y,
        groups=each.sources,
        steps=unit.beats,
        delay=latencies.blend_read + unit.latency if each.closes else latencies.blend_finish,
        per_row=ceil_div(ROW, unit.lanes),
        opening=unit.beats * each.opens,
        fills=each.closes,
        reads=_reading(
            Walk(each.query, 1), Walk(each.first, each.row_step, ceil_div(unit.width, ROW) * each.row_step, 1)
        ),
        result=Walk(each.result, each.row_step, outer=1),
    )


_WORK: dict[type, Callable[[Build, Latencies, Any, Values], Work]] = {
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
