"""Gated DeltaNet, as Qwen3-Next has it: KDA's recurrence with one decay for a head. It is counted and not run."""

from dataclasses import dataclass
from typing import ClassVar

from ..census import Recurrence
from .spec import Role, Shape, SubLayer, Use, Work

_USES = {"conv": Use.TAPS, "A": Use.SLOPES}


@dataclass(frozen=True, kw_only=True)
class DeltaNet(SubLayer):
    """Each of its `heads` has values and a state of its own, and shares one of `key_heads`."""

    prefix: ClassVar[str] = "gdn"

    heads: int
    key_heads: int
    key_dim: int
    value_dim: int
    taps: int

    @property
    def convolved(self) -> int:
        """The channels of its queries, keys and values."""
        return 2 * self.key_heads * self.key_dim + self.heads * self.value_dim

    def shapes(self, hidden: int) -> dict[str, Shape]:
        values = self.heads * self.value_dim
        return {
            "qkv": (self.convolved, hidden),
            "g": (values, hidden),
            "b": (self.heads, hidden),
            "f": (self.heads, hidden),
            "o": (hidden, values),
            "conv": (self.convolved, self.taps),
            "A": (self.heads,),
            "dtb": (self.heads,),
            "onorm.w": (self.value_dim,),
        }

    def role(self, name: str) -> Role:
        return Role("Gated DeltaNet", self.heads, use=_USES.get(name, Use.PLAIN))

    def work(self, hidden: int) -> Work:
        sizes = {"heads": self.heads, "key_dim": self.key_dim, "value_dim": self.value_dim}
        return Work(recurrence=Recurrence(layers=1, history=self.convolved * (self.taps - 1), **sizes))
