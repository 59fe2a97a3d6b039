"""Grouped-query attention with rotary positions."""

import math
from dataclasses import replace

from ...networks.layers.gqa import Gqa
from ..graph import Attend, Formula, Half, Operand, Tensor
from .functions import LayerBuilder, Normed


def gqa_layer(b: LayerBuilder, gqa: Gqa, x: Normed, residual: Operand) -> Tensor:
    """Channels cannot change lanes, so the two halves of a head, which turn together, are tensors of their own."""
    assert gqa.rotary, "every family that is run has one"
    size, pairs, staged = gqa.head_dim, gqa.head_dim // 2, b.stage("input", b.whole(x))
    keys = b.product("k", staged, pairs, 2 * gqa.cache_heads)
    values = b.product("v", staged, size, gqa.cache_heads)
    queries = b.product("q", staged, pairs, 2 * gqa.heads)
    cos, sin = _halves(b, b.turns(gqa.rotary, size))

    def rotated(name: str, heads: Tensor) -> tuple[Tensor, Tensor]:
        low, high = _halves(b, heads)
        return (
            b.map(f"{name}.low", low, cos, b.map(f"{name}.low", high, sin), subtract=True),
            b.map(f"{name}.high", high, cos, b.map(f"{name}.high", low, sin)),
        )

    turned_keys, context = rotated("k", keys), Tensor(b.name("attention"), size, gqa.heads)
    b.add(Attend(context, rotated("q", queries), turned_keys, values, 1 / math.sqrt(size)))
    return b.plus(b.product("o", b.stage("heads", Formula(context), joins=True), b.hidden), residual)


def _halves(b: LayerBuilder, x: Tensor) -> list[Tensor]:
    return [b.add(Half(replace(x, name=f"{x.name}.half{at}", heads=x.heads // 2), x, at)) for at in range(2)]
