"""One position of a network as steps, from the embedding to the argmax."""

from ...hw.isa import Finish, Source, Target
from .builder import Builder, Value
from .feed_forward import LastStep, dense_block, moe_layer
from .idioms import Normed, normed
from .kda_layer import kda_layer
from .mla_layer import mla_layer
from .steps import Step, Vectors


def decode_step(b: Builder) -> list[Step]:
    """Returns the step that gives each layer's output."""
    layer_ends = []
    network, bank, current = b.network, list[Vectors](), b.layout.embed(b)
    x = normed(b, "L0.norm1", current, network.eps)
    for index, attention in enumerate(network.layers):
        layer = f"L{index}"
        earlier: Value = current
        if network.block_size and index % network.block_size == 0:
            bank.append(current)
            earlier = 0.0
        output = (kda_layer if attention == "kda" else mla_layer)(b, f"{layer}.{attention}", x)
        addition = f"{layer}.{attention}.o", (output, 1.0, earlier)
        current, x = _hand_on(b, addition, bank, f"{layer}.res_mlp", f"{layer}.norm2")

        kind, block = ("mlp", dense_block) if index < network.dense_layers else ("moe", moe_layer)
        is_last = index == len(network.layers) - 1
        names = ("res_out", "final_norm") if is_last else (f"L{index + 1}.res_attn", f"L{index + 1}.norm1")
        current, x = _hand_on(b, block(b, f"{layer}.{kind}", x, current), bank, *names)
        layer_ends.append(next(step for step in reversed(b.steps) if step.result is current))
    b.send("head.logits", Target.LOGITS, b.matrix("head", x.activations), x.scale, finish=Finish.PICK)
    return layer_ends


def _hand_on(b: Builder, addition: LastStep, bank: list[Vectors], mix: str, norm: str) -> tuple[Vectors, Normed]:
    """Ends a sub-layer. Returns the residual stream, and the next sub-layer's input: the streams, mixed and normed."""
    (name, operands), hidden = addition, b.network.hidden
    if bank:
        projection = b.compute(f"{mix}.proj", b.parameter(f"{mix}.proj", hidden))
        b.send(f"{mix}.query", Target.MIX_QUERY, *b.layout.gained(projection, f"{mix}.norm.w"))
        for source in bank:
            b.send(f"{mix}.bank", Target.MIX_SOURCE, source)
        current = b.buffer(name, hidden)
        b.send(name, Target.MIX_LAST_SOURCE, *operands, into=current)
        mixed = b.compute(f"{mix}.mixed", Vectors(Source.MIX, hidden))
    else:
        current = mixed = b.compute(name, *operands)
    b.anchor()
    return current, normed(b, norm, mixed, b.network.eps)
