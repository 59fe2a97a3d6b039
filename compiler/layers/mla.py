"""Multi-head latent attention."""

import math

from ...networks.layers.mla import Mla
from ..graph import Attend, Formula, Map, Operand, Tensor, Weights
from .functions import LayerBuilder, Normed


def mla_layer(b: LayerBuilder, mla: Mla, x: Normed, residual: Operand) -> Tensor:
    """The latent is cached if `wk_c` can be transposed to carry the queries there. Otherwise each head's keys are."""
    heads, asking = mla.heads, x.staged
    latent = b.normed(b.name("knorm.w"), b.product("wc", x.staged, mla.latent_dim), mla.eps)
    if mla.query_rank:
        asking = b.stage("query", b.normed(b.name("qnorm.w"), b.product("wq_a", x.staged, mla.query_rank), mla.eps))
    extra_key = b.product("wk_r", x.staged, mla.extra_dim)
    content, extra = b.product("wq_c", asking, mla.content_dim, heads), b.product("wq_r", asking, mla.extra_dim, heads)
    if b.storage.transposes:
        keys = values = b.add(Map(latent.result(b.name("latent")), latent))
        weights = Weights(b.name("wk_c"), transposed=True)
        content = b.product("wk_c", b.stage("content", Formula(content)), mla.latent_dim, heads, weights)
    else:
        staged = b.stage("latent", latent)
        keys, values = b.product("wk_c", staged, mla.content_dim, heads), b.product("wv", staged, mla.value_dim, heads)
    gate = b.product("g", x.staged, mla.value_dim, heads) if mla.gated else None

    factor = 1 / math.sqrt(mla.content_dim + mla.extra_dim)
    context = Tensor(b.name("attention"), values.width, heads)
    b.add(Attend(context, (extra, content), (extra_key, keys), values, factor))
    if b.storage.transposes:
        context = b.product("wv", b.stage("context", Formula(context)), mla.value_dim, heads)
    joined = b.stage("heads", Formula(context, b.sigmoid("g", gate) if gate else 1.0), joins=True)
    return b.plus(b.product("o", joined, b.hidden), residual)
