"""A dense block, or a mixture of experts, as steps."""

from ..hw.core.isa import Finish, Source, Target
from ..networks.uniform import uniform
from .builder import Builder, Operands, Value
from .idioms import Normed, normed, sigmoid, soft_limit
from .steps import Buffer, Choice, Vectors

# Each expert in flight holds one of the fetch thread's registers.
EXPERTS_IN_FLIGHT = 4
# Within this, a score plus its bias fits the ranking's point, and one that was picked drops below all the others.
LARGEST_BIAS, _RANKING_POINT, _ALREADY_PICKED = 16, 25, -40.0

# The name and the operands of a step that is left to the caller, who knows where its result goes.
LastStep = tuple[str, Operands]


def dense_block(b: Builder, name: str, x: Normed, current: Vectors) -> LastStep:
    """`current` plus the block's output."""
    return f"{name}.d", (b.matrix(f"{name}.d", _hidden(b, name, name, x, None)), 1.0, current)


def moe_layer(b: Builder, name: str, x: Normed, current: Vectors) -> LastStep:
    """`current` plus the experts' outputs."""
    experts = uniform(b.network).experts
    choices, weights = _route(b, name, x)
    latent = b.compute(f"{name}.down", b.matrix(f"{name}.down", x.activations), x.scale) if experts.latent_dim else None
    if experts.shared:
        current = _finish(b, dense_block(b, f"{name}.shared", x, current))
    fp8 = b.params.expert_activations == "mxfp8"
    if not latent:
        if fp8 and x.gained:
            # The rounding depends on the norm's scale, so here that comes first.
            x = Normed(b.activations(f"{name}.input", b.compute(f"{name}.input", *x.gained), x.scale, fp8=True), 1.0)
        return _routed(b, name, x, choices, weights, current)
    inputs = Normed(b.activations(f"{name}.latent", latent, fp8=fp8), 1.0)
    total = normed(b, f"{name}.norm", _finish(b, _routed(b, name, inputs, choices, weights, 0.0)), b.network.eps)
    return f"{name}.up", (b.matrix(f"{name}.up", total.activations), total.scale, current)


def _finish(b: Builder, step: LastStep) -> Vectors:
    return b.compute(step[0], *step[1])


def _routed(b: Builder, name: str, x: Normed, choices: list[Choice], weights: list[Vectors], total: Value) -> LastStep:
    hiddens: list[Buffer] = []

    def addition(rank: int) -> LastStep:
        if rank % EXPERTS_IN_FLIGHT == 0:
            together = range(rank, min(rank + EXPERTS_IN_FLIGHT, len(choices)))
            hiddens.extend(_hidden(b, f"{name}.expert{each}", f"{name}.e{{}}", x, choices[each]) for each in together)
        output = b.matrix(f"{name}.e{{}}.d", hiddens[rank], choice=choices[rank])
        return f"{name}.expert{rank}.d", (output, weights[rank], total)

    for rank in range(len(choices) - 1):
        total = _finish(b, addition(rank))
    return addition(len(choices) - 1)


def _route(b: Builder, name: str, x: Normed) -> tuple[list[Choice], list[Vectors]]:
    experts = uniform(b.network).experts
    logits = b.compute(f"{name}.router", b.matrix(f"{name}.router", x.activations), x.scale)
    scores = sigmoid(b, f"{name}.router", logits)
    picked, bias = Vectors(Source.PICKED, experts.count), b.parameter(f"{name}.bias", experts.count)
    choices, chosen_scores = [], []
    for rank in range(experts.chosen):
        if rank:
            bias = b.compute(f"{name}.unpicked", picked, _ALREADY_PICKED, bias)
        pick = b.send(f"{name}.pick{rank}", Target.NOWHERE, scores, 1.0, bias, finish=Finish.PICK, point=_RANKING_POINT)
        choices.append(Choice(pick, experts.count, rank % EXPERTS_IN_FLIGHT))
        chosen_scores.append(b.compute(f"{name}.score{rank}", picked, scores, finish=Finish.SUM))

    total = chosen_scores[0]
    for score in chosen_scores[1:]:
        total = b.compute(f"{name}.total", total, 1.0, score)
    share = b.compute(f"{name}.share", total, 1 / experts.scale, finish=Finish.RECIPROCAL)
    return choices, [b.compute(f"{name}.weight{at}", each, share).element() for at, each in enumerate(chosen_scores)]


def _hidden(b: Builder, name: str, block: str, x: Normed, choice: Choice | None) -> Buffer:
    gate, up = (
        b.compute(f"{name}.{part}", b.matrix(f"{block}.{part}", x.activations, choice=choice), x.scale) for part in "gu"
    )
    opening = sigmoid(b, f"{name}.g", gate)
    if bounds := uniform(b.network).situ:
        gate, up = soft_limit(b, f"{name}.g", gate, bounds[0]), soft_limit(b, f"{name}.u", up, bounds[1])
    fp8 = choice is not None and b.params.expert_activations == "mxfp8"
    return b.activations(f"{name}.hidden", b.compute(f"{name}.both", gate, up), opening, fp8=fp8)
