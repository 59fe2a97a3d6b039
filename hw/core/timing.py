"""The steps of each command, for the scheduler and the cycle model, and its cycles when nothing holds it up."""

from functools import lru_cache
from typing import Any, NamedTuple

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
from .latencies import vector_beats
from .transfer_steps import Steps, load_steps, piece_sizes, row_steps, store_steps, weight_steps
from .weight_words import PanelLayout

# The scheduler assumes these of a memory and of a nano image. The cycle model is given the real ones.
USUAL_READ_LATENCY, _USUAL_GROUP_ORDER = 36, 2

# A register's value, or an array of the values that it has in several runs of one command.
Integers = Any


class Loops(NamedTuple):
    """A computing command is `rounds` of `groups` of `steps`, and a step takes at least a cycle.

    | engine | round | group | step |
    | --- | --- | --- | --- |
    | vector | a repeat | a token | a beat |
    | matrix | a panel | `mac.batch` vectors | a word |
    | KDA | a head | a token | a read |
    | AttnRes | a token | a source | a beat |

    `opening` steps come before the first round. `delay` is the cycles from a step to what follows from it.
    """

    rounds: Integers
    groups: Integers
    steps: Integers
    opening: int
    delay: Integers

    @property
    def all_steps(self) -> int:
        return self.opening + self.rounds * self.groups * self.steps


class Cost(NamedTuple):
    """`latency` counts from the last `busy` cycle to the command's finish."""

    busy: int
    latency: int


class RowBeats(NamedTuple):
    """A token of a vector command has so many `rows`. Each takes the beats of a `whole` row, but for the `last`."""

    rows: Integers
    whole: int
    last: Integers


def row_beats(build: Build, each: Vector, z: Integers) -> RowBeats:
    (before, rest), lanes = divmod(each.length + z - 1, ROW), build.vector_lanes
    return RowBeats(before + 1, vector_beats(lanes, each, ROW), vector_beats(lanes, each, rest + 1))


def vector_loops(build: Build, each: Vector, y: Integers, beats: RowBeats) -> Loops:
    delay = build.latencies.vector_dependency(build.vector_lanes, each.finish)
    return Loops(each.repeats, each.tokens + y, (beats.rows - 1) * beats.whole + beats.last, 0, delay)


def matrix_shape(build: Build, each: Matrix, z: Integers) -> tuple[Integers, Integers]:
    """The panels of all heads, and the words in each."""
    inputs, outputs = (z if each.weights == Weights.VALUES else each.inputs), each.outputs
    outputs = z if each.weights == Weights.KEYS else outputs
    passes = build.cache_passes if each.weights in (Weights.KEYS, Weights.VALUES) else each.format.passes
    return each.heads * ceil_div(outputs, build.mac.cols), ceil_div(inputs, build.mac.rows) * passes


def matrix_loops(build: Build, each: Matrix, y: Integers, z: Integers) -> Loops:
    (panels, words), groups = matrix_shape(build, each, z), ceil_div(each.vectors + y, build.mac.batch)
    return Loops(panels, groups + (groups == 0), words, 0, build.latencies.matrix_write + build.mac.latency)


def recur_loops(build: Build, each: Recur, y: Integers) -> Loops:
    """With no token, each head still has one group, which reads nothing."""
    assert build.kda
    delay = build.latencies.kda_read * (y > 0) + build.latencies.kda_fetch * (y == 0)
    return Loops(each.heads, y + (y == 0), gathering_cycles(build.kda) * (y > 0), 0, delay)


def blend_loops(build: Build, each: Blend, y: Integers) -> Loops:
    unit, latencies = build.attnres, build.latencies
    assert unit
    delay = latencies.blend_read + unit.latency if each.closes else latencies.blend_finish
    return Loops(y, each.sources, unit.beats, unit.beats * each.opens, delay)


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


def cost(build: Build, each: Instruction, y: int, z: int) -> Cost:
    """Without bank conflicts, and with the usual memory."""
    latencies = build.latencies
    reading = latencies.read_request + USUAL_READ_LATENCY
    if isinstance(each, Vector):
        return Cost(vector_loops(build, each, y, row_beats(build, each, z)).all_steps, latencies.vector_write)
    if isinstance(each, Matrix):
        return _matrix_cost(build, each, y, z)
    if isinstance(each, Transfer):
        latency = reading + latencies.load_write if isinstance(each, Load) else latencies.store_write
        return Cost(transfer_steps(build, each, 0, y).using, latency)
    if isinstance(each, LoadWeights | LoadRows):
        return Cost(loader_steps(build, each, _USUAL_GROUP_ORDER).using, reading)
    if isinstance(each, Recur) and build.kda:
        loops, period = recur_loops(build, each, y), cycles_per_token(build.kda)
        around = gathering_cycles(build.kda) + latencies.kda_read + latencies.kda_write
        return Cost(loops.rounds * loops.groups * period, around + build.kda.latency - period)
    if isinstance(each, Blend) and build.attnres:
        loops = blend_loops(build, each, y)
        return Cost(loops.all_steps, loops.delay + (loops.steps - 1) * each.closes)
    return Cost(1, 0)


def _matrix_cost(build: Build, each: Matrix, y: int, z: int) -> Cost:
    """A group waits for its writes, if there are more of those than words."""
    loops, batch, rows = matrix_loops(build, each, y, z), build.mac.batch, ceil_div(build.mac.cols, ROW)
    whole, rest = divmod(each.vectors + y, batch)
    per_panel = whole * max(loops.steps, batch * rows) + (rest > 0) * max(loops.steps, rest * rows)
    return Cost(loops.rounds * per_panel, loops.delay)
