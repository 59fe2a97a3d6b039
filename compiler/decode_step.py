"""One position of a network as steps, from the embedding to the argmax."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..hw.core.isa import Finish, Source, Target
from ..networks.uniform import uniform
from .builder import Builder, Operands, Value
from .feed_forward import LastStep, dense_block, moe_layer
from .idioms import Normed, normed
from .kda_layer import kda_layer, step_heads
from .mla_layer import mla_layer
from .steps import Step, Vectors

# Each writes a layer's first sub-layer from its name and its normed input, and gives the product that ends it.
LAYER_KINDS: dict[str, Callable[[Builder, str, Normed], Vectors]] = {"kda": kda_layer, "mla": mla_layer}


def decode_step(b: Builder) -> list[Step]:
    """Returns the step that gives each layer's output."""
    layer_ends = []
    network, bank, current = b.network, list[Vectors](), b.layout.embed(b)
    x = normed(b, "L0.norm1", current, network.eps)
    for index, attention in enumerate(uniform(network).layers):
        layer = f"L{index}"
        earlier: Value = current
        if network.block_size and index % network.block_size == 0:
            bank.append(current)
            earlier = 0.0
        output = LAYER_KINDS[attention](b, f"{layer}.{attention}", x)
        addition = f"{layer}.{attention}.o", (output, 1.0, earlier)
        current, x = _hand_on(b, addition, bank, f"{layer}.res_mlp", f"{layer}.norm2")

        kind, block = ("mlp", dense_block) if index < uniform(network).dense_layers else ("moe", moe_layer)
        is_last = index == len(network.layers) - 1
        names = ("res_out", "final_norm") if is_last else (f"L{index + 1}.res_attn", f"L{index + 1}.norm1")
        current, x = _hand_on(b, block(b, f"{layer}.{kind}", x, current), bank, *names)
        layer_ends.append(next(step for step in reversed(b.steps) if step.result is current))
    b.send("head.logits", Target.LOGITS, b.matrix("head", x.activations), x.scale, finish=Finish.PICK)
    return layer_ends


def replay_step(b: Builder) -> list[Step]:
    """One position of the KDA layers' state alone, from a draft's log. No layer has an output."""

    def from_the_log(part: str, head: int) -> Vectors:
        raise AssertionError("a replay projects nothing")

    for index, attention in enumerate(uniform(b.network).layers):
        if attention == "kda":
            list(step_heads(b, f"L{index}.kda", from_the_log))
    return []


def _hand_on(b: Builder, addition: LastStep, bank: list[Vectors], mix: str, norm: str) -> tuple[Vectors, Normed]:
    """Ends a sub-layer. Returns the residual stream, and the next sub-layer's input: the streams, mixed and normed."""
    (name, operands), network = addition, b.network
    if not bank:
        current = mixed = b.compute(name, *operands)
    else:
        assert b.attnres
        query = b.layout.gained(b.compute(f"{mix}.proj", b.parameter(f"{mix}.proj", network.hidden)), f"{mix}.norm.w")
        if (b.attnres.width, b.attnres.eps) == (network.hidden, network.eps):
            b.send(f"{mix}.query", Target.MIX_QUERY, *query)
            for source in bank:
                b.send(f"{mix}.bank", Target.MIX_SOURCE, source)
            current = b.buffer(name, network.hidden)
            b.send(name, Target.MIX_LAST_SOURCE, *operands, into=current)
            mixed = b.compute(f"{mix}.mixed", Vectors(Source.MIX, network.hidden))
        else:
            current = b.compute(name, *operands)
            mixed = _adapted_mix(b, mix, query, [*bank, current])
    b.anchor()
    return current, normed(b, norm, mixed, network.eps)


def _adapted_mix(b: Builder, name: str, query: Operands, sources: list[Vectors]) -> Vectors:
    """On an engine for another width or eps: zeros fill the width, and two factors make its norm the model's."""
    assert b.attnres
    width, hidden = b.attnres.width, b.network.hidden
    factor = math.sqrt(width * b.attnres.eps / (hidden * b.network.eps))
    padded = b.compute(f"{name}.padding", Vectors(Source.ZERO, width))
    b.compute(f"{name}.query", b.compute(f"{name}.query", *query), math.sqrt(hidden / width), into=padded)
    b.send(f"{name}.query", Target.MIX_QUERY, padded)
    for source in sources:
        b.compute(f"{name}.bank", source, factor, into=padded)
        is_last = source is sources[-1]
        b.send(
            f"{name}.bank",
            Target.MIX_LAST_SOURCE if is_last else Target.MIX_SOURCE,
            padded,
            into=padded if is_last else None,
        )
    return replace(b.compute(f"{name}.mixed", Vectors(Source.MIX, width), 1 / factor), length=hidden)
