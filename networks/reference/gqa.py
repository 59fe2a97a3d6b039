"""A sub-layer of grouped-query attention in float64."""

import numpy as np

from ...hw.formats.blocks import Floats
from ..layers.gqa import Gqa, Rotary
from .scope import Scope, causal_attention


def gqa_layer(gqa: Gqa, scope: Scope, x: Floats) -> Floats:
    queries, keys, values = (scope.product(name, x).reshape(len(x), -1, gqa.head_dim) for name in "qkv")
    if gqa.rotary:
        queries, keys = (_rotated(gqa.rotary, each, scope.position) for each in (queries, keys))
    context = causal_attention(queries, scope.cached("keys", keys), scope.cached("values", values))
    scope.traces["ctx"] = context
    return scope.product("o", context.reshape(len(x), -1))


def _rotated(rotary: Rotary, x: Floats, first: int) -> Floats:
    """`x` is `[token, head, channel]`, from the position `first` on."""
    angles = np.outer(first + np.arange(len(x)), rotary.frequencies(x.shape[-1]))[:, None]
    low, high = np.split(x, 2, axis=-1)
    return np.concatenate(
        [low * np.cos(angles) - high * np.sin(angles), high * np.cos(angles) + low * np.sin(angles)], -1
    )
