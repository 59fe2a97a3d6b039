"""What every type of sub-layer states about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ..census import Attention, Recurrence, Routing

Shape = tuple[int, ...]


class Role(NamedTuple):
    """A tensor is reported under its `part`, and a sub-layer has so many `copies` of it.

    Tensor parallelism cuts it into at most `pieces`. With none, every rank needs all of its result.
    """

    part: str
    pieces: int = 0
    copies: int = 1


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
    def shapes(self, hidden: int, *, one_expert: bool = False) -> dict[str, Shape]:
        """Its tensors in a network of `hidden` channels, in a nano image's order. Matrices are `[out, in]`."""

    def role(self, name: str) -> Role:
        """Of one of its tensors."""
        return Role(self.prefix)

    def work(self, hidden: int) -> Work:
        return Work()
