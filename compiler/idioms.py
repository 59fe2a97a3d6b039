"""Short runs of steps that several kinds of layer use."""

import math
from dataclasses import dataclass, replace

from ..hw.core.isa import Finish
from .builder import Builder, Operands, Value
from .steps import Buffer, Vectors

LOG2_E = 1 / math.log(2)


@dataclass(frozen=True)
class Normed:
    """A normed vector as the array takes it. The norm's `scale` is applied to the products, which hides its delay."""

    activations: Buffer
    scale: Value
    gained: Operands | None = None


def inverse_root(b: Builder, name: str, x: Vectors, factor: float, offset: float) -> Vectors:
    """`1 / sqrt(factor * sum(x²) + offset)`, an element for each of `x`'s repeats."""
    squares = b.compute(f"{name}.squares", x, x, finish=Finish.SUM)
    return b.compute(f"{name}.scale", squares, factor, offset, finish=Finish.RSQRT)


def normed(b: Builder, name: str, x: Vectors, eps: float) -> Normed:
    gained = b.layout.gained(x, f"{name}.w")
    return Normed(b.activations(name, *gained), inverse_root(b, name, x, 1 / x.length, eps).element(), gained)


def sigmoid(b: Builder, name: str, x: Vectors, slope: Value = -LOG2_E) -> Vectors:
    """`1 / (1 + 2^(slope * x))`."""
    power = b.compute(f"{name}.exp", x, slope, finish=Finish.EXP2)
    return b.compute(f"{name}.sigmoid", power, 1.0, 1.0, finish=Finish.RECIPROCAL)


def soft_limit(b: Builder, name: str, x: Vectors, bound: float) -> Vectors:
    """`bound * tanh(x / bound)`."""
    return b.compute(f"{name}.tanh", sigmoid(b, f"{name}.limit", x, 2 * LOG2_E / bound), -2 * bound, bound)


def softplus(b: Builder, name: str, x: Vectors) -> Vectors:
    """`ln(1 + e^x)`. The table has no logarithm, so three of Newton's steps refine a guess that is within 0.12."""
    opening = sigmoid(b, f"{name}.guess", x)
    closing = b.compute(f"{name}.guess", opening, -4 * math.log(2), 4 * math.log(2))
    estimate = b.compute(f"{name}.guess", b.compute(f"{name}.guess", x, 1.0, closing), opening)
    for _ in range(3):
        rest = b.compute(
            f"{name}.newton", b.compute(f"{name}.newton", x, 1.0, estimate, subtract=True), LOG2_E, finish=Finish.EXP2
        )
        own = b.compute(f"{name}.newton", estimate, -LOG2_E, finish=Finish.EXP2)
        change = b.compute(f"{name}.newton", b.compute(f"{name}.newton", rest, 1.0, -1.0), 1.0, own)
        estimate = b.compute(f"{name}.softplus", estimate, 1.0, change)
    return estimate


def join_heads(b: Builder, name: str, joined: Vectors, first: int, heads: Vectors, scales: Vectors) -> None:
    """Writes `heads * scales` into `joined` from element `first` on, with no padding between heads."""
    lanes = b.lanes
    if heads.length % lanes == 0:
        b.compute(name, heads, scales, into=replace(joined, offset=first // lanes, stride=heads.stride))
        return
    assert heads.repeats == 1
    for row in range(b.rows(heads.length)):
        start, end = first + row * lanes, first + min(heads.length, (row + 1) * lanes)
        part = replace(heads, length=lanes, offset=heads.offset + row)
        for to in range(start // lanes, b.rows(end)):
            into = replace(joined, offset=to)
            earlier = into if start > to * lanes else 0.0
            b.compute(name, part, scales, earlier, into=into, slide=lanes + to * lanes - start)
