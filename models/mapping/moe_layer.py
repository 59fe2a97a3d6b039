"""A mixture of experts as steps."""

from ...hw.isa import Finish, Source, Target
from .builder import Builder, Operands
from .idioms import Normed, sigmoid
from .steps import Buffer, Choice, Vectors

# Each expert in flight holds one of the fetch thread's registers.
EXPERTS_IN_FLIGHT = 4
# A score plus its bias lies within ±17, so it fits this point, and one lowered by this much is out of the running.
_RANKING_POINT, _ALREADY_PICKED = 25, -40.0


def moe_layer(b: Builder, name: str, x: Normed, current: Vectors) -> tuple[str, Operands]:
    """`current` plus the experts' outputs, as the name and the operands of a last step that is left to the caller."""
    experts = b.network.experts
    choices, weights = _route(b, name, x)
    if experts.shared:
        hidden = _hidden(b, f"{name}.shared", f"{name}.shared", x, None)
        current = b.compute(f"{name}.shared.d", b.matrix(f"{name}.shared.d", hidden), 1.0, current)
    hiddens: list[Buffer] = []

    def addition(rank: int) -> tuple[str, Operands]:
        if rank % EXPERTS_IN_FLIGHT == 0:
            together = range(rank, min(rank + EXPERTS_IN_FLIGHT, experts.chosen))
            hiddens.extend(_hidden(b, f"{name}.expert{each}", f"{name}.e{{}}", x, choices[each]) for each in together)
        output = b.matrix(f"{name}.e{{}}.d", hiddens[rank], choice=choices[rank])
        return f"{name}.expert{rank}.d", (output, weights[rank], current)

    for rank in range(experts.chosen - 1):
        label, operands = addition(rank)
        current = b.compute(label, *operands)
    return addition(experts.chosen - 1)


def _route(b: Builder, name: str, x: Normed) -> tuple[list[Choice], list[Vectors]]:
    experts = b.network.experts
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
    return b.activations(f"{name}.hidden", b.compute(f"{name}.both", gate, up), opening)
