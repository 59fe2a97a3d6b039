"""What the float reference of a sub-layer works with: its tensors, its memory and the common functions."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from ..description import Parameters

# Is told a matrix's name and its `[token, channel]` inputs, each time that it is applied.
Observer = Callable[[str, Floats], None]


def sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


def rms_norm(x: Floats, gain: Floats, eps: float) -> Floats:
    return gain * x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + eps)


def causal_attention(queries: Floats, keys: Floats, values: Floats) -> Floats:
    """All are `[position, head, channel]`, and the queries are the last positions'. Neighbouring heads share keys."""
    (tokens, heads, size), (positions, cache_heads, _) = queries.shape, keys.shape
    grouped = queries.reshape(tokens, cache_heads, -1, size).transpose(1, 2, 0, 3)
    scores = grouped @ keys.transpose(1, 2, 0)[:, None] / np.sqrt(size)
    scores = np.where(np.tri(tokens, positions, positions - tokens, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    context = weights / weights.sum(axis=-1, keepdims=True) @ values.transpose(1, 0, 2)[:, None]
    return context.transpose(2, 0, 1, 3).reshape(tokens, heads, -1)


@dataclass
class Scope:
    """One sub-layer of one sequence. `memory` lasts from step to step, and `traces` has a row for each new token.

    `position` is the first new token's. `experts` overrules a router, with a row for each new token.
    """

    name: str
    parameters: Parameters
    eps: float
    observer: Observer | None = None
    position: int = 0
    experts: Ints | None = None
    memory: dict[str, Floats] = field(default_factory=dict)
    traces: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, tensor: str) -> Floats:
        return self.parameters[self.name + tensor]

    def product(self, matrix: str, x: Floats) -> Floats:
        if self.observer:
            self.observer(self.name + matrix, x)
        return (self[matrix] @ x.T).T

    def cached(self, name: str, rows: Floats) -> Floats:
        """Appends rows to a cache, and returns all of it."""
        self.memory[name] = np.concatenate([self.memory[name], rows]) if name in self.memory else rows
        return self.memory[name]
