"""A gated feed-forward block."""

from dataclasses import dataclass
from typing import ClassVar

from .spec import Shape, SubLayer

# SiTU's soft limits on the gate and on the linear branch, or None for SiLU.
Situ = tuple[float, float] | None


@dataclass(frozen=True)
class Dense(SubLayer):
    prefix: ClassVar[str] = "mlp"

    width: int
    situ: Situ = None

    def shapes(self, hidden: int, *, one_expert: bool = False) -> dict[str, Shape]:
        return {"g": (self.width, hidden), "u": (self.width, hidden), "d": (hidden, self.width)}
