"""A gated feed-forward block."""

from collections.abc import Callable

from ...networks.layers.dense import Dense, Situ
from ..graph import Formula, Operand, Tensor
from .functions import LayerBuilder, Norm, Normed

# Gives the product of the block's matrix `g`, `u` or `d` with an input, which has so many outputs.
Multiply = Callable[[str, Tensor, int], Tensor]


def dense_layer(b: LayerBuilder, dense: Dense, x: Normed, residual: Operand) -> Tensor:
    output = gated_block(b, dense, b.stage("input", x.gained), x.norm, b.product)
    return b.plus(output, residual, output_scale(b, dense.situ, x.norm))


def gated_block(
    b: LayerBuilder, dense: Dense, x: Tensor, owed: Norm | None, multiply: Multiply, *, mxfp8: bool = False
) -> Tensor:
    """The block's result has yet to be multiplied by `output_scale`."""
    gate, up = multiply("g", x, dense.width), multiply("u", x, dense.width)
    opening = b.scaled_sigmoid("g", gate, owed)
    if dense.situ:
        gate, up = b.soft_limit("g", gate, dense.situ[0], owed), b.soft_limit("u", up, dense.situ[1], owed)
    return multiply("d", b.stage("hidden", Formula(b.map("both", gate, up), opening), mxfp8=mxfp8), x.width)


def output_scale(b: LayerBuilder, situ: Situ, owed: Norm | None) -> Operand:
    """Unless SiTU limits them, a block's gate and value both still have to be multiplied by the norm's scalar."""
    return b.squared_scalar(None if situ else owed)
