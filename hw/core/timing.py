"""How long a command occupies its engine when nothing holds it up, and how much later it has finished."""

from typing import NamedTuple

from ..formats.blocks import ceil_div, round_up
from .build import Build
from .instructions import (
    ROW,
    Blend,
    Instruction,
    Load,
    LoadRows,
    LoadWeights,
    Matrix,
    Recur,
    Space,
    Transfer,
    Vector,
    Weights,
)
from .kda_tokens import cycles_per_token, gathering_cycles
from .latencies import Latencies, vector_beats
from .weight_words import STRIP_COLUMNS, PanelLayout

# What the compiler expects of a memory. The cycle model is told.
USUAL_READ_LATENCY = 36


class Cost(NamedTuple):
    busy: int
    latency: int


def vector_cycles(build: Build, each: Vector, y: int, z: int) -> int:
    """Without bank conflicts."""
    rows, rest = divmod(each.length + z, ROW)
    last = vector_beats(build.vector_lanes, each, rest) if rest else 0
    return each.repeats * (each.tokens + y) * (rows * vector_beats(build.vector_lanes, each, ROW) + last)


def matrix_shape(build: Build, each: Matrix, z: int) -> tuple[int, int]:
    """The panels of all heads, and the words in each."""
    inputs, outputs = (z if each.weights == Weights.VALUES else each.inputs), each.outputs
    outputs = z if each.weights == Weights.KEYS else outputs
    passes = build.cache_passes if each.weights in (Weights.KEYS, Weights.VALUES) else each.format.passes
    return each.heads * ceil_div(outputs, build.mac.cols), ceil_div(inputs, build.mac.rows) * passes


def matrix_cycles(build: Build, each: Matrix, y: int, z: int) -> int:
    mac, (panels, words) = build.mac, matrix_shape(build, each, z)
    whole, rest = divmod(each.vectors + y, mac.batch)
    writes = ceil_div(mac.cols, ROW)
    return panels * (whole * max(words, mac.batch * writes) + (max(words, rest * writes) if rest else 0))


def weight_bytes(build: Build, each: LoadWeights | LoadRows, group_order: int = 2) -> int:
    """A `LoadRows` has its `group_order` in a register."""
    if isinstance(each, LoadWeights):
        return each.panels * PanelLayout(build.mac, each.format, each.group_order, each.panel_words).size_bytes
    return each.outputs * (each.inputs // 2 + 3 * ceil_div(each.inputs, ROW << group_order))


def row_loader_steps(build: Build, each: LoadRows, group_order: int) -> tuple[int, int]:
    """Its steps and its beats. A row that spans two blocks is counted as often as its alignment makes it."""
    groups, pairs = ceil_div(each.inputs, ROW << group_order), each.inputs // 2
    steps, beats = 0, 0
    for first in range(each.first, each.first + each.outputs, STRIP_COLUMNS):
        columns = min(STRIP_COLUMNS, each.first + each.outputs - first)
        for rows, size in ((groups, 2), (groups, 1), (pairs, 1)):
            starts = [(row * each.columns + first) * size for row in range(min(rows, STRIP_COLUMNS))]
            blocks = [ceil_div(start % STRIP_COLUMNS + columns * size, STRIP_COLUMNS) for start in starts]
            own = sum(blocks) * rows // len(blocks)
            steps, beats = steps + own, beats + min(own, ceil_div(rows * each.columns * size, STRIP_COLUMNS))
        steps += -pairs % (ROW // 2)
    return steps, beats


def transfer_steps(build: Build, each: Transfer, x: int, y: int) -> tuple[int, int]:
    """Its steps and its beats."""
    records, piece = each.records + y, build.word_bytes(each.space)
    piece = min(piece, build.port_bytes) if each.space == Space.SCRATCH else piece
    pieces = records * (1 if each.space == Space.SCALAR else ceil_div(each.record_bytes, piece))
    beats = ceil_div((x + each.offset) % build.port_bytes + records * each.record_bytes, build.port_bytes)
    return max(pieces, beats), beats


def cost(build: Build, latencies: Latencies, each: Instruction, y: int, z: int) -> Cost:
    """`latency` counts from the last busy cycle to `finished`."""
    if isinstance(each, Vector):
        return Cost(vector_cycles(build, each, y, z), latencies.vector_write)
    if isinstance(each, Matrix):
        return Cost(matrix_cycles(build, each, y, z), latencies.matrix_write + build.mac.latency)
    if isinstance(each, Transfer):
        return Cost(
            transfer_steps(build, each, 0, y)[0],
            USUAL_READ_LATENCY if isinstance(each, Load) else latencies.store_write,
        )
    if isinstance(each, LoadWeights | LoadRows):
        return Cost(round_up(weight_bytes(build, each), build.port_bytes) // build.port_bytes, USUAL_READ_LATENCY)
    if isinstance(each, Recur) and build.kda:
        period = cycles_per_token(build.kda)
        return Cost(each.heads * max(1, y) * period, gathering_cycles(build.kda) + 2 + build.kda.latency - period)
    if isinstance(each, Blend) and build.attnres:
        beats = build.attnres.beats
        return Cost(
            (y * each.sources + each.opens) * beats,
            (build.attnres.latency + beats - 1) * each.closes + latencies.blend_read,
        )
    return Cost(1, 0)
