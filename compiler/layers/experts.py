"""A mixture of experts."""

from dataclasses import replace

from ...networks.layers.dense import Dense
from ...networks.layers.experts import Experts
from ..graph import Axis, Choose, Formula, Map, Operand, Route, Stage, Tensor, Weights
from .dense import gated_block, output_scale
from .functions import LayerBuilder, Normed

# Choosing ranks a score plus its bias in fixed point, which leaves this much room for the bias.
LARGEST_BIAS = 16


def experts_layer(b: LayerBuilder, experts: Experts, x: Normed, residual: Operand) -> Tensor:
    # The router comes first, so that the choice is known before the shared experts' weights have been read.
    staged, mxfp8 = b.stage("input", x.gained), b.conventions.mxfp8
    scores = b.scaled_sigmoid("router", b.router(staged, experts.count), x.norm)
    bias = b.parameter(b.name("bias"), experts.count, bound=LARGEST_BIAS)
    chosen = b.add(Choose(b.like("chosen", scores), scores, bias, experts.chosen))
    share: Operand = experts.scale
    if experts.renormalizes:
        share = b.map("share", b.total("total", chosen, scores), 1 / experts.scale, then="reciprocal")

    latent = b.product("down", staged, experts.latent_dim) if experts.latent_dim else None
    # MXFP8 rounds the true values.
    owed = None if latent or mxfp8 else x.norm
    scale = output_scale(b, experts.situ, owed)
    weights = b.map("weights", scores if scale == 1.0 else b.map("scaled", scores, scale), share)
    if experts.shared:
        shared = Dense(experts.shared * experts.width, experts.situ)
        output = gated_block(b, shared, staged, x.norm, lambda name, *rest: b.product(f"shared.{name}", *rest))
        residual = b.plus(output, residual, scale if owed else output_scale(b, experts.situ, x.norm))

    def routed(inputs: Formula, start: Operand) -> Tensor:
        def multiply(name: str, staged: Tensor, size: int) -> Tensor:
            matrix = Weights(b.name(f"e{{}}.{name}"), experts=experts.count)
            return b.product(f"expert.{name}", staged, size, weights=matrix)

        result = inputs.result(b.name("routed"))
        if not (isinstance(start, Tensor) and experts.shared):
            start = b.add(Map(b.like("initial", result), Formula(0.0, c=start)))
        gathered = b.add(Stage(replace(result, name=b.name("expert.input"), axis=Axis.ROUTED), inputs, mxfp8))
        output = gated_block(b, Dense(experts.width, experts.situ), gathered, owed, multiply, mxfp8=mxfp8)
        return b.add(Route(result, start, chosen, experts.chosen, weights, b.take_routed(), output))

    if not latent:
        return routed(x.gained if owed else b.whole(x), residual)
    total = b.normed(b.name("norm.w"), routed(Formula(latent, b.scalar(x.norm)), 0.0), b.eps)
    return b.plus(b.product("up", b.stage("latent", total.gained), b.hidden), residual, b.scalar(total.norm))
