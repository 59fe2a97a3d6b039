"""A mixture of experts."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from ..census import LATENT, ROUTED, ROUTERS, SHARED, Routing, shards_of
from .dense import Dense, Situ
from .spec import Role, Shape, SubLayer, Work


@dataclass(frozen=True, kw_only=True)
class Experts(SubLayer):
    """With `latent_dim`, routed experts work in a narrower space. Shared experts are one block.

    A chosen expert's weight is its score times `scale`, over the sum of the chosen scores if it `renormalizes`.

    The fields after `situ` are those of other families, which are counted and not run. Sigmoid scores come with a bias
    that balances the experts' loads; softmax scores have one only if all the matrices are `biased`. Qwen's shared
    expert has a width and a gate of its own.
    """

    prefix: ClassVar[str] = "moe"

    count: int
    chosen: int
    width: int
    shared: int
    latent_dim: int | None
    scale: float
    renormalizes: bool = True
    situ: Situ = None
    scoring: Literal["sigmoid", "softmax"] = "sigmoid"
    biased: bool = False
    gated_shared_width: int = 0

    @property
    def shared_width(self) -> int:
        return self.gated_shared_width or self.shared * self.width

    def shapes(self, hidden: int) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {"router": (self.count, hidden)}
        if self.scoring == "sigmoid" or self.biased:
            shapes["bias"] = (self.count,)
        if latent := self.latent_dim:
            shapes |= {"down": (latent, hidden), "norm.w": (latent,), "up": (hidden, latent)}
        if self.shared_width:
            shapes |= {f"shared.{name}": shape for name, shape in Dense(self.shared_width).shapes(hidden).items()}
        if self.gated_shared_width:
            shapes["shared.gate"] = (hidden,)
        return shapes | self._routed_shapes(hidden, 1)

    def all_shapes(self, hidden: int) -> dict[str, Shape]:
        return self.shapes(hidden) | self._routed_shapes(hidden, self.count)

    def _routed_shapes(self, hidden: int, count: int) -> dict[str, Shape]:
        shapes = Dense(self.width, biased=self.biased).shapes(self.latent_dim or hidden)
        return {f"e{at}.{name}": shape for at in range(count) for name, shape in shapes.items()}

    def role(self, name: str) -> Role:
        if name.startswith("shared."):
            return Role(SHARED, 0 if name == "shared.gate" else shards_of(self.shared_width))
        if name.startswith("e"):
            return Role(ROUTED, shards_of(self.width), self.count)
        return Role(ROUTERS if name in ("router", "bias") else LATENT)

    def work(self, hidden: int) -> Work:
        routing = Routing(layers=1, experts=self.count, chosen=self.chosen, width=self.latent_dim or hidden)
        return Work(routing=routing, gated=self.chosen * self.width + self.shared_width)
