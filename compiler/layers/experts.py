"""A mixture of experts."""

from dataclasses import replace

from ...networks.layers.dense import Dense
from ...networks.layers.experts import Experts
from ..graph import Axis, Choose, Formula, Map, Operand, Route, Stage, Tensor, Weights
from .dense import gated_block
from .functions import LayerBuilder, Normed

# Choosing ranks a score plus its bias in fixed point, which leaves this much room for the bias.
LARGEST_BIAS = 16


def experts_layer(b: LayerBuilder, experts: Experts, x: Normed, residual: Operand) -> Tensor:
    # The router comes first, so that the choice is known before the shared experts' weights have been read.
    scores = b.sigmoid("router", b.product("router", x.staged, experts.count))
    bias = b.parameter(b.name("bias"), experts.count, bound=LARGEST_BIAS)
    chosen = b.add(Choose(b.like("chosen", scores), scores, bias, experts.chosen))
    share = b.map("share", b.total("total", chosen, scores), 1 / experts.scale, then="reciprocal")
    weights = b.map("weights", scores, share)

    latent = b.product("down", x.staged, experts.latent_dim) if experts.latent_dim else None
    if experts.shared:
        shared = Dense(experts.shared * experts.width, experts.situ)
        output = gated_block(b, shared, x.staged, lambda name, inputs, size: b.product(f"shared.{name}", inputs, size))
        residual = b.plus(output, residual)

    def routed(inputs: Formula, start: Operand) -> Tensor:
        def multiply(name: str, staged: Tensor, size: int) -> Tensor:
            matrix = Weights(b.name(f"e{{}}.{name}"), experts=experts.count)
            return b.product(f"expert.{name}", staged, size, weights=matrix)

        result, mxfp8 = inputs.result(b.name("routed")), b.storage.mxfp8
        if not (isinstance(start, Tensor) and experts.shared):
            start = b.add(Map(b.like("initial", result), Formula(0.0, c=start)))
        with b.nested() as body:
            gathered = b.add(Stage(replace(result, name=b.name("expert.input"), axis=Axis.ROUTED), inputs, mxfp8))
            output = gated_block(b, Dense(experts.width, experts.situ), gathered, multiply, mxfp8=mxfp8)
        return b.add(Route(result, start, chosen, experts.chosen, weights, tuple(body), output))

    if not latent:
        return routed(x.formula, residual)
    total = b.stage("latent", b.normed(b.name("norm.w"), routed(Formula(latent), 0.0), b.eps))
    return b.plus(b.product("up", total, b.hidden), residual)
