"""Grouped-query attention, as Llama has it: neighbouring heads share their keys and values."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...hw.formats.blocks import Floats
from ..census import Attention
from .spec import Role, Shape, SubLayer, Work


@dataclass(frozen=True, kw_only=True)
class Llama3Scaling:
    """Slows a rotation by `factor` if it makes under `low` turns in the `trained` positions, and not past `high`."""

    factor: float
    low: float
    high: float
    trained: int


@dataclass(frozen=True)
class Rotary:
    """Channels `i` and `i + head_dim / 2` of a query or a key turn as a pair, by its position times a frequency."""

    theta: float
    scaling: Llama3Scaling | None = None

    def frequencies(self, head_dim: int) -> Floats:
        """Radians per position, for each pair."""
        plain = self.theta ** -(np.arange(0, head_dim, 2) / head_dim)
        if not (scaling := self.scaling):
            return plain
        turns = scaling.trained * plain / math.tau
        kept = np.clip((turns - scaling.low) / (scaling.high - scaling.low), 0, 1)
        return plain * (kept + (1 - kept) / scaling.factor)


@dataclass(frozen=True, kw_only=True)
class Gqa(SubLayer):
    """The fields after `rotary` are those of other families, which are counted and not run.

    `biases` names the projections that have one. With `normed`, each head's query and key has a norm.
    """

    prefix: ClassVar[str] = "gqa"

    heads: int
    cache_heads: int
    head_dim: int
    rotary: Rotary | None
    window: int | None = None
    biases: str = ""
    normed: bool = False
    gated: bool = False
    sinks: bool = False

    def shapes(self, hidden: int) -> dict[str, Shape]:
        queries, keys = self.heads * self.head_dim, self.cache_heads * self.head_dim
        shapes: dict[str, Shape] = {"q": (queries, hidden), "k": (keys, hidden), "v": (keys, hidden)}
        shapes |= ({"g": (queries, hidden)} if self.gated else {}) | {"o": (hidden, queries)}
        shapes |= {f"{name}.bias": shapes[name][:1] for name in self.biases}
        shapes |= dict.fromkeys(("qnorm.w", "knorm.w") * self.normed, (self.head_dim,))
        return shapes | ({"sinks": (self.heads,)} if self.sinks else {})

    def role(self, name: str) -> Role:
        return Role("attention", self.cache_heads if name.partition(".")[0] in ("k", "v") else self.heads)

    def work(self, hidden: int) -> Work:
        size = self.head_dim
        sizes = {"cached": 2 * self.cache_heads * size, "key_dim": size, "value_dim": size, "expanded_dim": 2 * size}
        cache = Attention(layers=1, heads=self.heads, cache_heads=self.cache_heads, window=self.window, **sizes)
        return Work(attention=(cache,))
