"""Kimi Delta Attention."""

from ...networks.layers.kda import UNIT_NORM_EPS, Kda
from ..graph import Axis, Convolve, DeltaRule, Formula, Logged, Operand, Spread, Tensor
from .functions import LOG2_E, LayerBuilder, Normed


def kda_layer(b: LayerBuilder, kda: Kda, x: Normed, residual: Operand) -> Tensor:
    heads, size = kda.heads, kda.head_dim
    staged = b.stage("input", b.whole(x))

    def logged(tensor: Tensor) -> Tensor:
        return b.add(Logged(Tensor(f"{tensor.name}.logged", tensor.width, tensor.heads), tensor))

    def convolved(name: str, newest: Tensor) -> Tensor:
        taps = b.parameter(b.name(f"{name}conv"), size, heads, depth=kda.taps)
        total = b.add(Convolve(b.like(f"{name}conv.sum", newest), newest, taps))
        return b.map(f"{name}.silu", total, b.sigmoid(name, total))

    # Products come first, so that the array works on them while the recurrent parts loop over the sequences.
    rank = b.stage("f1", Formula(b.product("f1", staged, kda.decay_rank)))
    beta = b.sigmoid("b", b.product("b", staged, heads))
    alpha = _decay(b, kda, rank)
    q, k, v = (b.product(name, staged, size, heads) for name in "qkv")
    gating = b.stage("g1", Formula(b.product("g1", staged, kda.gate_rank))) if kda.gate_rank else staged
    gate = b.product("g2" if kda.gate_rank else "g", gating, size, heads)

    q, k, v = map(logged, (q, k, v))
    # The output is linear in the query, so it owes the query's scalar until its own norm.
    query_norm = b.norm("q", q := convolved("q", q), size, size * UNIT_NORM_EPS)
    k = b.map("k.unit", k := convolved("k", k), b.scalar(b.norm("k", k, 1, UNIT_NORM_EPS)))
    v = convolved("v", v)
    k, v, alpha, beta = map(logged, (k, v, alpha, beta))
    output = b.add(DeltaRule(b.like("state", v), q, k, v, alpha, beta))
    gate = b.map("g.gained", b.sigmoid("g", gate), b.parameter(b.name("onorm.w"), size))
    scale = b.scalar(b.norm("onorm", output, 1 / size, b.eps, query_norm))
    gated = b.stage("gated", Formula(b.map("gated", output, gate), scale), joins=True)
    return b.plus(b.product("o", gated, b.hidden), residual)


def _decay(b: LayerBuilder, kda: Kda, rank: Tensor) -> Tensor:
    heads, size = kda.heads, kda.head_dim
    slopes = b.map("slopes", b.parameter(b.name("A"), heads), -LOG2_E)
    slope = b.add(Spread(Tensor(b.name("slope"), 1, heads, Axis.CONSTANT), slopes))
    rate, bias = b.product("f2", rank, size, heads), b.parameter(b.name("dtb"), size, heads)
    if kda.decay_floor is None:
        return b.map("decay", b.softplus("rate", b.map("rate", rate, 1.0, bias)), slope, then="exp2")
    opening = b.sigmoid("rate", rate, slope, b.map("rate.offset", bias, slope))
    return b.map("decay", opening, kda.decay_floor * LOG2_E, then="exp2")
