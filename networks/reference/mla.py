"""An MLA sub-layer in float64, with its keys and values expanded for each head."""

import numpy as np

from ...hw.formats.blocks import Floats
from ..layers.mla import Mla
from .scope import Scope, causal_attention, rms_norm, sigmoid


def mla_layer(mla: Mla, scope: Scope, x: Floats) -> Floats:
    def per_head(matrix: str, inputs: Floats) -> Floats:
        return scope.product(matrix, inputs).reshape(len(x), mla.heads, -1)

    asking = rms_norm(scope.product("wq_a", x), scope["qnorm.w"], mla.eps) if mla.query_rank else x
    queries = np.concatenate([per_head("wq_c", asking), per_head("wq_r", asking)], axis=-1)
    latent = rms_norm(scope.product("wc", x), scope["knorm.w"], mla.eps)
    shared = scope.product("wk_r", x)[:, None].repeat(mla.heads, axis=1)
    keys = scope.cached("keys", np.concatenate([per_head("wk_c", latent), shared], axis=-1))
    context = scope.traces["ctx"] = causal_attention(queries, keys, scope.cached("values", per_head("wv", latent)))
    return scope.product("o", context.reshape(len(x), -1) * (sigmoid(scope.product("g", x)) if mla.gated else 1))
