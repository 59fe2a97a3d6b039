"""A gated feed-forward block."""

from collections.abc import Callable

from ...networks.layers.dense import Dense
from ..graph import Formula, Operand, Tensor
from .functions import LayerBuilder, Normed

# Gives the product of the block's matrix `g`, `u` or `d` with an input, which has so many outputs.
Multiply = Callable[[str, Tensor, int], Tensor]


def dense_layer(b: LayerBuilder, dense: Dense, x: Normed, residual: Operand) -> Tensor:
    return b.plus(gated_block(b, dense, x.staged, b.product), residual)


def gated_block(b: LayerBuilder, dense: Dense, x: Tensor, multiply: Multiply, *, mxfp8: bool = False) -> Tensor:
    gate, up = multiply("g", x, dense.width), multiply("u", x, dense.width)
    opening = b.sigmoid("g", gate)
    if dense.situ:
        gate, up = b.soft_limit("g", gate, dense.situ[0]), b.soft_limit("u", up, dense.situ[1])
    return multiply("d", b.stage("hidden", Formula(b.map("both", gate, up), opening), mxfp8=mxfp8), x.width)
