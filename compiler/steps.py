"""The vector thread's work as steps over buffers, before they have an order or addresses."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ..hw.core.isa import Grows, Packing, Source, VectorInstruction

# A streaming chip's convolution sums, its cache entries, and its drafts' projected inputs.
IN_MEMORY = ("history", "past", "log")
MemoryName = Literal["scratch", "state", "activations", "parameters", "cache", "history", "past", "log"]


@dataclass(eq=False)
class Buffer:
    """Words of one memory. `state` is the part of the scratch memory that lasts from position to position.

    Parameters count rows, and start a word if they are `aligned`.
    """

    name: str
    memory: MemoryName
    words: int
    aligned: bool = False
    address: int = 0


@dataclass(eq=False)
class Choice:
    """One of `count` experts, decided by a pick. `slot` is its place among the experts in flight together."""

    pick: "Step"
    count: int
    slot: int


@dataclass(eq=False)
class Product:
    """Columns `first` to `first + outputs` of a matrix, applied to activations. An expert's name holds `{}`.

    If it is `transposed`, `inputs` of the matrix's outputs, from `first` on, serve as the inputs.
    """

    matrix: str
    inputs: int
    all_outputs: int
    first: int
    outputs: int
    activations: Buffer
    choice: Choice | None = None
    transposed: bool = False


@dataclass(frozen=True)
class Copy:
    """`count` elements of a small tensor, `step` apart from `first` on, packed into a buffer."""

    array: str
    first: int
    count: int
    step: int
    buffer: Buffer

    def elements(self, tensor: np.ndarray) -> np.ndarray:
        return tensor.ravel()[self.first :: self.step][: self.count]


@dataclass(frozen=True)
class Vectors:
    """`repeats` vectors of `length` elements. `offset` and `stride` count rows, or elements if `scalar`."""

    source: Source
    length: int
    repeats: int = 1
    buffer: Buffer | None = None
    offset: int = 0
    stride: int = 0
    scalar: bool = False
    grows: Grows = Grows.NEITHER
    product: Product | None = None
    packing: Packing = Packing.SIGNED
    point: int = 0

    def element(self, index: int = 0) -> Self:
        """One element, for every lane of every repeat."""
        assert self.offset == 0
        return replace(self, length=1, offset=index, stride=0, scalar=True, grows=Grows.NEITHER)

    def elements(self, first: int = 0, count: int | None = None) -> Self:
        """The next element for each repeat."""
        return replace(self.element(first), repeats=count or self.length, stride=1)


@dataclass(frozen=True)
class UnitWork:
    """Work in a unit that a step takes the result of. Each feeder's data reaches the unit some cycles after it."""

    unit: Source
    cycles: int
    latency: int
    feeders: tuple[tuple["Step", int], ...]


@dataclass(eq=False)
class Step:
    """An instruction without its addresses. It must follow each step in `after` by so many idle cycles."""

    name: str
    instruction: VectorInstruction
    operands: dict[str, Vectors | float]
    result: Vectors | None
    cycles: int
    job: UnitWork | None = None
    after: dict["Step", int] = field(default_factory=dict)

    @property
    def part(self) -> str:
        """The sub-layer, or the like, that the step belongs to. A norm goes with the mix before it."""
        layer, name = re.match(r"(L\d+\.)?(\w+)", self.name).groups("")  # type: ignore[union-attr]  # always matches
        return layer + {"norm1": "res_attn", "norm2": "res_mlp", "final_norm": "res_out"}.get(name, name)

    @property
    def product(self) -> Product | None:
        a = self.operands["a"]
        return a.product if isinstance(a, Vectors) else None

    @property
    def reads(self) -> list[Buffer]:
        buffers = [each.buffer for each in self.operands.values() if isinstance(each, Vectors) and each.buffer]
        return [*buffers, self.product.activations] if self.product else buffers

    @property
    def buffers(self) -> list[Buffer]:
        """Each that it reads or writes, once."""
        return list(dict.fromkeys([*self.reads, *filter(None, [self.result and self.result.buffer])]))


class Hazards:
    """Orders steps that share a buffer or a queue, as they were written."""

    def __init__(self) -> None:
        self.writer: dict[Hashable, Step] = {}
        self._delay: dict[Hashable, int] = {}
        self._readers: dict[Hashable, list[Step]] = {}

    def read(self, step: Step, thing: Hashable) -> None:
        if writer := self.writer.get(thing):
            step.after[writer] = max(step.after.get(writer, 0), self._delay[thing])
        self._readers.setdefault(thing, []).append(step)

    def write(self, step: Step, thing: Hashable, delay: int = 0) -> None:
        for earlier in (self.writer.get(thing), *self._readers.pop(thing, ())):
            if earlier and earlier is not step:
                step.after.setdefault(earlier, 0)
        self.writer[thing], self._delay[thing] = step, delay
