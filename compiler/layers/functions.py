"""What several types of sub-layer are made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...networks.layers.gqa import Rotary
from ..graph import Axis, Formula, GraphBuilder, Operand, Parameter, Tensor, Turns

LOG2_E = 1 / math.log(2)


@dataclass(frozen=True)
class Storage:
    """What a graph must know of the way in which its tensors are stored.

    `offset_of` a small tensor's name is what has to be added to it. `mxfp8` rounds the inputs of routed experts.
    """

    offset_of: Callable[[str], float]
    transposes: bool
    mxfp8: bool


class LayerBuilder(GraphBuilder):
    def __init__(self, storage: Storage, hidden: int, eps: float) -> None:
        super().__init__()
        self.storage, self.hidden, self.eps = storage, hidden, eps
        self._turns: dict[tuple[Rotary, int], Tensor] = {}

    def parameter(self, name: str, width: int, heads: int = 1, *, depth: int = 1, bound: float | None = None) -> Tensor:
        """`name` is the whole of it."""
        stored = self.add(Parameter(Tensor(name, width, heads, Axis.CONSTANT, depth), bound))
        offset = self.storage.offset_of(name)
        return self.map("gain", stored, 1.0, offset) if offset else stored

    def turns(self, rotary: Rotary, head_dim: int) -> Tensor:
        """They are read once in a step, and serve all layers."""
        if (rotary, head_dim) not in self._turns:
            self.nodes.append(Turns(Tensor("turns", head_dim // 2, heads=2), rotary, part="emb"))
            self._turns[rotary, head_dim] = self.nodes[-1].result
        return self._turns[rotary, head_dim]

    def inverse_root(self, name: str, x: Tensor, factor: float, offset: float) -> Tensor:
        """`1 / sqrt(factor * sum(x²) + offset)`, for each head."""
        return self.map(f"{name}.scale", self.total(f"{name}.squares", x, x), factor, offset, then="rsqrt")

    def normed(self, gain: str, x: Tensor, eps: float) -> Formula:
        """The RMS norm. `gain` is the whole name of its tensor."""
        scale = self.inverse_root("norm", x, 1 / x.width, eps)
        return Formula(self.map("norm.gained", x, self.parameter(gain, x.width)), scale)

    def sigmoid(self, name: str, x: Tensor, slope: Operand = -LOG2_E) -> Tensor:
        """`1 / (1 + 2^(slope * x))`."""
        power = self.map(f"{name}.exp", x, slope, then="exp2")
        return self.map(f"{name}.sigmoid", power, 1.0, 1.0, then="reciprocal")

    def soft_limit(self, name: str, x: Tensor, bound: float) -> Tensor:
        """`bound * tanh(x / bound)`."""
        return self.map(f"{name}.tanh", self.sigmoid(f"{name}.limit", x, 2 * LOG2_E / bound), -2 * bound, bound)

    def softplus(self, name: str, x: Tensor) -> Tensor:
        """`ln(1 + e^x)`. There is no logarithm, so three of Newton's steps refine a guess that is within 0.12."""
        guess, newton = f"{name}.guess", f"{name}.newton"
        opening = self.sigmoid(guess, x)
        closing = self.map(guess, opening, -4 * math.log(2), 4 * math.log(2))
        estimate = self.map(guess, self.map(guess, x, 1.0, closing), opening)
        for _ in range(3):
            rest = self.map(newton, self.map(newton, x, 1.0, estimate, subtract=True), LOG2_E, then="exp2")
            own = self.map(newton, estimate, -LOG2_E, then="exp2")
            change = self.map(newton, self.map(newton, rest, 1.0, -1.0), 1.0, own)
            estimate = self.map(f"{name}.softplus", estimate, 1.0, change)
        return estimate

    def plus(self, x: Tensor, residual: Operand) -> Tensor:
        return self.map("residual", x, 1.0, residual) if residual else x


@dataclass(frozen=True)
class Normed:
    """A sub-layer's input, and that as products take it."""

    formula: Formula
    staged: Tensor
