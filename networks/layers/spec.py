"""What every type of sub-layer states about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

Shape = tuple[int, ...]


@dataclass(frozen=True)
class SubLayer(ABC):
    """A frozen dataclass of sizes. Its tensors are named `L<layer>.<prefix>.<name>`."""

    prefix: ClassVar[str]

    @abstractmethod
    def shapes(self, hidden: int, *, one_expert: bool = False) -> dict[str, Shape]:
        """Its tensors in a network of `hidden` channels, in a nano image's order. Matrices are `[out, in]`."""
