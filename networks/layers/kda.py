"""Kimi Delta Attention: a recurrent state in each head, with a decay for each key channel."""

from dataclasses import dataclass
from typing import ClassVar

from ..census import Recurrence
from .spec import Role, Shape, SubLayer, Use, Work

# Added to the squared length of a query or a key before it is scaled to one.
UNIT_NORM_EPS = 1e-6
_USES = {"qconv": Use.TAPS, "kconv": Use.TAPS, "vconv": Use.TAPS, "A": Use.SLOPES}


@dataclass(frozen=True, kw_only=True)
class Kda(SubLayer):
    """Without `gate_rank` the output gate is one matrix. Without `decay_floor` the decay is a softplus."""

    prefix: ClassVar[str] = "kda"

    heads: int
    head_dim: int
    taps: int
    decay_rank: int
    gate_rank: int | None
    decay_floor: float | None

    def shapes(self, hidden: int) -> dict[str, Shape]:
        channels = self.heads * self.head_dim
        shapes: dict[str, Shape] = dict.fromkeys("qkv", (channels, hidden))
        shapes |= {"b": (self.heads, hidden), "f1": (self.decay_rank, hidden), "f2": (channels, self.decay_rank)}
        shapes |= (
            {"g1": (self.gate_rank, hidden), "g2": (channels, self.gate_rank)}
            if self.gate_rank
            else {"g": (channels, hidden)}
        )
        shapes |= {"o": (hidden, channels)} | {f"{name}conv": (channels, self.taps) for name in "qkv"}
        return shapes | {"A": (self.heads,), "dtb": (channels,), "onorm.w": (self.head_dim,)}

    def role(self, name: str) -> Role:
        return Role("KDA", 0 if name in ("f1", "g1", "onorm.w") else self.heads, use=_USES.get(name, Use.PLAIN))

    def work(self, hidden: int) -> Work:
        size, history = self.head_dim, 3 * self.heads * self.head_dim * (self.taps - 1)
        return Work(recurrence=Recurrence(layers=1, heads=self.heads, key_dim=size, value_dim=size, history=history))
