"""How long a command occupies its engine when nothing holds it up, and how much later it has finished."""

from functools import lru_cache
from typing import NamedTuple

from ..formats.blocks import ceil_div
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
from .transfer_steps import Steps, load_steps, piece_sizes, row_steps, store_steps, weight_steps
from .weight_words import PanelLayout

# What the compiler expects of a memory and of a nano image. The cycle model is told.
USUAL_READ_LATENCY, _USUAL_GROUP_ORDER = 36, 2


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


def loader_steps(build: Build, each: LoadWeights | LoadRows, group_order: int) -> Steps:
    """A `LoadRows` has its `group_order` in a register. Any other matrix starts on a beat."""
    if isinstance(each, LoadRows):
        return _row_steps(each.inputs, each.columns, each.first, each.outputs, group_order)
    return weight_steps(
        PanelLayout(build.mac, each.format, each.group_order, each.panel_words), 0, each.panels, build.port_bytes
    )


@lru_cache(maxsize=4096)
def _row_steps(inputs: int, columns: int, first: int, outputs: int, group_order: int) -> Steps:
    return row_steps(LoadRows(inputs=inputs, columns=columns, first=first, outputs=outputs), group_order)


def transfer_steps(build: Build, each: Transfer, x: int, y: int) -> Steps:
    (piece_bytes,) = piece_sizes([each.space], build.port_bytes, build.cache_passes, build.kda).values()
    sizes = (x + each.offset) % build.port_bytes, max(1, each.records + y), piece_bytes, build.port_bytes
    return _transfer_steps(type(each), each.space, each.record_bytes, sizes)


@lru_cache(maxsize=4096)
def _transfer_steps(kind: type[Transfer], space: Space, record_bytes: int, sizes: tuple[int, int, int, int]) -> Steps:
    return (load_steps if kind is Load else store_steps)(kind(space=space, record_bytes=record_bytes), *sizes)


def cost(build: Build, latencies: Latencies, each: Instruction, y: int, z: int) -> Cost:
    """`latency` counts from the last busy cycle to `finished`."""
    if isinstance(each, Vector):
        return Cost(vector_cycles(build, each, y, z), latencies.vector_write)
    if isinstance(each, Matrix):
        return Cost(matrix_cycles(build, each, y, z), latencies.matrix_write + build.mac.latency)
    if isinstance(each, Transfer):
        return Cost(
            transfer_steps(build, each, 0, y).using,
            latencies.read_request + USUAL_READ_LATENCY + latencies.load_write
            if isinstance(each, Load)
            else latencies.store_write,
        )
    if isinstance(each, LoadWeights | LoadRows):
        return Cost(loader_steps(build, each, _USUAL_GROUP_ORDER).using, latencies.read_request + USUAL_READ_LATENCY)
    if isinstance(each, Recur) and build.kda:
        period = cycles_per_token(build.kda)
        around = gathering_cycles(build.kda) + latencies.kda_read + latencies.kda_write
        return Cost(each.heads * max(1, y) * period, around + build.kda.latency - period)
    if isinstance(each, Blend) and build.attnres:
        beats = build.attnres.beats
        return Cost(
            (y * each.sources + each.opens) * beats,
            latencies.blend_read + build.attnres.latency + beats - 1 if each.closes else latencies.blend_finish,
        )
    return Cost(1, 0)
