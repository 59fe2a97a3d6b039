"""A mixture of experts."""

from dataclasses import dataclass
from typing import ClassVar

from .dense import Dense, Situ
from .spec import Shape, SubLayer


@dataclass(frozen=True, kw_only=True)
class Experts(SubLayer):
    """With `latent_dim`, routed experts work in a narrower space. Shared experts are one block."""

    prefix: ClassVar[str] = "moe"

    count: int
    chosen: int
    width: int
    shared: int
    latent_dim: int | None
    scale: float
    situ: Situ = None

    def shapes(self, hidden: int, *, one_expert: bool = False) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {"router": (self.count, hidden), "bias": (self.count,)}
        if latent := self.latent_dim:
            shapes |= {"down": (latent, hidden), "norm.w": (latent,), "up": (hidden, latent)}
        if self.shared:
            shapes |= {
                f"shared.{name}": shape for name, shape in Dense(self.shared * self.width).shapes(hidden).items()
            }
        routed = Dense(self.width).shapes(latent or hidden).items()
        return shapes | {
            f"e{at}.{name}": shape for at in range(1 if one_expert else self.count) for name, shape in routed
        }
