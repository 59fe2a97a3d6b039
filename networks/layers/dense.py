"""A gated feed-forward block."""

from dataclasses import dataclass
from typing import ClassVar

from ..census import DENSE, shards_of
from .spec import Role, Shape, SubLayer, Work

# SiTU's soft limits on the gate and on the linear branch, or None for SiLU.
Situ = tuple[float, float] | None


@dataclass(frozen=True)
class Dense(SubLayer):
    """One that is `biased` is counted and not run."""

    prefix: ClassVar[str] = "mlp"

    width: int
    situ: Situ = None
    biased: bool = False

    def shapes(self, hidden: int) -> dict[str, Shape]:
        matrices = {"g": (self.width, hidden), "u": (self.width, hidden), "d": (hidden, self.width)}
        return matrices | {f"{name}.bias": shape[:1] for name, shape in matrices.items() if self.biased}

    def role(self, name: str) -> Role:
        return Role(DENSE, shards_of(self.width))

    def work(self, hidden: int) -> Work:
        return Work(gated=self.width)
