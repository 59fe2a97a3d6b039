"""Multi-head latent attention."""

import math

from ...networks.layers.mla import Mla
from ..graph import Attend, Formula, Map, Operand, Tensor
from .functions import LayerBuilder, Normed


def mla_layer(b: LayerBuilder, mla: Mla, x: Normed, residual: Operand) -> Tensor:
    """The latent is cached if `wk_c` can be transposed to carry the queries there. Otherwise each head's keys are."""
    heads, staged = mla.heads, b.stage("input", x.gained)
    latent = b.normed(b.name("knorm.w"), b.product("wc", staged, mla.latent_dim), mla.eps, x.norm)
    asking, query_norm = staged, x.norm
    if mla.query_rank:
        query = b.normed(b.name("qnorm.w"), b.product("wq_a", staged, mla.query_rank), mla.eps, x.norm)
        asking, query_norm = b.stage("query", query.gained), query.norm
    extra_key = b.product("wk_r", staged, mla.extra_dim)
    content, extra = b.product("wq_c", asking, mla.content_dim, heads), b.product("wq_r", asking, mla.extra_dim, heads)
    if b.conventions.transposes:
        keys = values = b.add(Map(latent.gained.result(b.name("latent")), latent.gained))
        content = b.product("wk_c", b.stage("content", Formula(content)), mla.latent_dim, heads)
    else:
        inputs = b.stage("latent", latent.gained)
        keys, values = b.product("wk_c", inputs, mla.content_dim, heads), b.product("wv", inputs, mla.value_dim, heads)
    gate = b.product("g", staged, mla.value_dim, heads) if mla.gated else None

    factor = 1 / math.sqrt(mla.content_dim + mla.extra_dim)
    owed = {extra: query_norm, content: query_norm, extra_key: x.norm, keys: latent.norm, values: latent.norm}
    scales = tuple((tensor, b.scalar(norm)) for tensor, norm in owed.items())
    context = Tensor(b.name("attention"), values.width, heads)
    b.add(Attend(context, (extra, content), (extra_key, keys), values, factor, scales))
    if b.conventions.transposes:
        context = b.product("wv", b.stage("context", Formula(context)), mla.value_dim, heads)
    joined = b.stage("heads", Formula(context, b.scaled_sigmoid("g", gate, x.norm) if gate else 1.0), joins=True)
    return b.plus(b.product("o", joined, b.hidden), residual)
