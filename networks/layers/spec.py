"""What every type of sub-layer states about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from ..census import Attention, Recurrence, Routing

Shape = tuple[int, ...]


class Use(Enum):
    """What a network does with a tensor. A `PLAIN` one is a matrix if it has two axes, and otherwise a vector."""

    PLAIN = auto()
    # A chip applies this matrix to the queries and not to the keys, so it holds each head's part transposed.
    TRANSPOSED = auto()
    EMBEDDING = auto()
    TAPS = auto()
    # It scores the sources of an AttnRes mix.
    QUERY = auto()
    # Checkpoints hold the logarithms of a decay's slopes.
    SLOPES = auto()


class Role(NamedTuple):
    """A tensor is reported under its `part`, and a sub-layer has so many `copies` of it.

    Tensor parallelism cuts it into at most `shards`. With none, every rank needs all of its result.
    """

    part: str
    shards: int = 0
    copies: int = 1
    use: Use = Use.PLAIN

    def is_matrix(self, shape: Shape) -> bool:
        """Says whether a tensor of this role and shape multiplies a vector."""
        return len(shape) == 2 and self.use in (Use.PLAIN, Use.TRANSPOSED)


@dataclass(frozen=True, kw_only=True)
class Work:
    """What a token makes one sub-layer do beside applying its matrices. `gated` counts a block's hidden channels."""

    recurrence: Recurrence | None = None
    attention: tuple[Attention, ...] = ()
    routing: Routing | None = None
    gated: int = 0


@dataclass(frozen=True)
class SubLayer(ABC):
    """A frozen dataclass of sizes. Its tensors are named `L<layer>.<prefix>.<name>`."""

    prefix: ClassVar[str]

    @abstractmethod
    def shapes(self, hidden: int) -> dict[str, Shape]:
        """Gives its tensors in a nano image's order, with the first of any copies. Matrices are `[out, in]`."""

    def all_shapes(self, hidden: int) -> dict[str, Shape]:
        """Gives its tensors with all their copies."""
        return self.shapes(hidden)

    def role(self, name: str) -> Role:
        return Role(self.prefix)

    def work(self, hidden: int) -> Work:
        return Work()
