"""A step of a model on one core, as tasks whose cycles grow with the step's tokens. Beats are those of the port."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine
from ...networks.census import Attention

STATE, CACHE, VECTOR = "recurrent state", "attention cache", "vector work"
# By the operands of a beat, about how often two of them share a bank, times the banks.
_CLASHES = (0, 0, 0.5, 1.5)
# The same for one operand and a write, if banks have one port. It is low since a stall moves the two apart.
_WRITE_CLASHES = 0.25


@dataclass(frozen=True, kw_only=True)
class Task:
    """It starts when its engine is free and it has the results of the earlier tasks that it `needs`."""

    part: str
    needs: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Commands(Task):
    """Commands in a row. They take `token_cycles` for each token, or `least_cycles` if some wait for others.

    Another command of the engine can read a command's result `forward` cycles after its start.

    Unless the state is kept, they move `state_beats` for each sequence, and wait `state_cycles` for them. For
    `writing_cycles` of a token's they write the scratchpad, staying in one bank for `bank_cycles` at a time.
    """

    engine: Engine
    latency: int
    forward: int = 1
    least_cycles: float = 1
    token_cycles: float
    token_beats: float = 0
    state_beats: float = 0
    state_cycles: float = 0
    writing_cycles: float = 0
    bank_cycles: float = 1


@dataclass(frozen=True, kw_only=True)
class Product(Task):
    """A matrix of `words` in `panels`, which takes `beats` to read. A token's results take `writes`."""

    panels: int
    words: int
    beats: float
    writes: int
    token_beats: float = 0


@dataclass(frozen=True, kw_only=True)
class Recur(Task):
    """Each of its `heads` takes `period` for a token, and `beats` to read its state, and again to write it."""

    heads: int
    period: int
    beats: float
    latency: int


@dataclass(frozen=True, kw_only=True)
class Attend(Task):
    """A score is the sum of a product for each of `key_widths`. A cache head has vectors of `cached_widths`."""

    attention: Attention
    key_widths: tuple[int, ...]
    cached_widths: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Route(Task):
    """`body` runs for each distinct expert, whose weights can be asked for once the task `choice` has ended."""

    choice: int
    shards: int
    body: tuple[Task, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Block:
    """A sub-layer that comes at these `places` in a step, and that tensor parallelism cuts into at most `shards`."""

    places: tuple[int, ...]
    shards: int
    tasks: tuple[Task, ...]
    program_beats: float
    small_beats: float

    @property
    def count(self) -> int:
        return len(self.places)


def with_clashes(build: Build, operands: int) -> float:
    """The mean cycles of a vector beat, whose operands are read in turn if they share a bank."""
    clashes = _CLASHES[operands] + _WRITE_CLASHES * operands * (build.scratch_ports == 1)
    return 1 + max(0, operands - build.banks) + clashes / build.banks


def matrix_beats(blocks: Sequence[Block], *, routed: bool) -> float:
    """Gives the beats that read one `routed` expert in each layer, or else all the other matrices."""

    def own(tasks: Sequence[Task]) -> float:
        return sum(each.beats for each in tasks if isinstance(each, Product))

    def experts(tasks: Sequence[Task]) -> float:
        return sum(own(each.body) for each in tasks if isinstance(each, Route))

    return sum(block.count * (experts if routed else own)(block.tasks) for block in blocks)


def row_beats(lanes: int, elements: NDArray[np.float64] | float, *, aligns: bool = False) -> NDArray[np.float64]:
    """The sum of `vector_beats` over a vector's rows. A sum, or a block for the array, `aligns` its elements."""
    beats = np.ceil(elements / lanes)
    return 2 * beats - np.ceil(elements / ROW) if aligns else beats
