"""What several types of sub-layer are made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...networks.layers.gqa import Rotary
from ..graph import Axis, Formula, GraphBuilder, Operand, Parameter, Tensor, Turns

LOG2_E = 1 / math.log(2)


@dataclass(frozen=True)
class Conventions:
    """What a graph must know of the way in which its tensors are stored.

    `offset_of` a small tensor's name is what has to be added to it. `mxfp8` rounds the inputs of routed experts.
    """

    offset_of: Callable[[str], float]
    transposes: bool
    mxfp8: bool


@dataclass(frozen=True)
class Norm:
    """The scalar `1 / sqrt(factor * squares + offset)`."""

    name: str
    squares: Tensor
    factor: float
    offset: Operand


@dataclass(frozen=True)
class Normed:
    """`gained` times the scalar of the `norm`.

    Products take `gained` alone, so that they need not wait for the scalar, and their results then owe it.
    """

    gained: Formula
    norm: Norm


class LayerBuilder(GraphBuilder):
    def __init__(self, conventions: Conventions, hidden: int, eps: float) -> None:
        super().__init__()
        self.conventions, self.hidden, self.eps = conventions, hidden, eps
        self._turns: dict[tuple[Rotary, int], Tensor] = {}
        self._scalars: dict[tuple[Norm, float], Tensor] = {}

    def parameter(self, name: str, width: int, heads: int = 1, *, depth: int = 1, bound: float | None = None) -> Tensor:
        """`name` is the tensor's whole name: the current part is not put before it."""
        stored = self.add(Parameter(Tensor(name, width, heads, Axis.CONSTANT, depth), bound))
        offset = self.conventions.offset_of(name)
        return self.map("gain", stored, 1.0, offset) if offset else stored

    def turns(self, rotary: Rotary, head_dim: int) -> Tensor:
        """Gives the rotation's cosines and sines, which are read once in a step and serve all layers."""
        if (rotary, head_dim) not in self._turns:
            self.nodes.append(Turns(Tensor("turns", head_dim // 2, heads=2), rotary, part="emb"))
            self._turns[rotary, head_dim] = self.nodes[-1].result
        return self._turns[rotary, head_dim]

    def scalar(self, norm: Norm, factor: float = 1.0) -> Tensor:
        """Gives the norm's scalar, times `factor`."""
        if (norm, factor) not in self._scalars:
            name, offset = f"{norm.name}.scale", norm.offset
            if factor == 1:
                scalar = self.map(name, norm.squares, norm.factor, offset, then="rsqrt")
            elif factor > 0 and not isinstance(offset, Tensor):
                scalar = self.map(name, norm.squares, norm.factor / factor**2, offset / factor**2, then="rsqrt")
            else:
                scalar = self.map(name, self.scalar(norm), factor)
            self._scalars[norm, factor] = scalar
        return self._scalars[norm, factor]

    def squared_scalar(self, norm: Norm | None) -> Operand:
        return (
            self.map(f"{norm.name}.square", norm.squares, norm.factor, norm.offset, then="reciprocal") if norm else 1.0
        )

    def norm(self, name: str, x: Tensor, factor: float, offset: float, owed: Norm | None = None) -> Norm:
        """Makes a norm whose scalar is `1 / sqrt(factor * sum(x²) + offset)`, for each head.

        If `x` has yet to be multiplied by the scalar of another norm, that is `owed`, and the new scalar covers both.
        """
        squares = self.total(f"{name}.squares", x, x)
        if owed is None:
            return Norm(name, squares, factor, offset)
        assert not isinstance(owed.offset, Tensor)
        return Norm(
            name, squares, factor, self.map(f"{name}.eps", owed.squares, offset * owed.factor, offset * owed.offset)
        )

    def normed(self, gain: str, x: Tensor, eps: float, owed: Norm | None = None) -> Normed:
        """The RMS norm. `gain` is the whole name of its tensor."""
        return Normed(Formula(x, self.parameter(gain, x.width)), self.norm("norm", x, 1 / x.width, eps, owed))

    def whole(self, x: Normed) -> Formula:
        """Applies the norm's scalar now, for readers that would spend more on applying it later."""
        return Formula(self.map("norm.gained", x.gained.a, x.gained.b), self.scalar(x.norm))

    def sigmoid(self, name: str, x: Tensor, slope: Operand = -LOG2_E, offset: Operand = 0.0) -> Tensor:
        """`1 / (1 + 2^(slope * x + offset))`."""
        power = self.map(f"{name}.exp", x, slope, offset, then="exp2")
        return self.map(f"{name}.sigmoid", power, 1.0, 1.0, then="reciprocal")

    def scaled_sigmoid(self, name: str, x: Tensor, owed: Norm | None) -> Tensor:
        return self.sigmoid(name, x, self.scalar(owed, -LOG2_E) if owed else -LOG2_E)

    def soft_limit(self, name: str, x: Tensor, bound: float, owed: Norm | None) -> Tensor:
        """`bound * tanh(x / bound)`."""
        slope = 2 * LOG2_E / bound
        opening = self.sigmoid(f"{name}.limit", x, self.scalar(owed, slope) if owed else slope)
        return self.map(f"{name}.tanh", opening, -2 * bound, bound)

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

    def plus(self, x: Tensor, residual: Operand, scale: Operand = 1.0) -> Tensor:
        return self.map("residual", x, scale, residual) if residual or scale != 1.0 else x
