"""A whole step, from the embedding to the logits."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ...inputs.errors import InputError
from ...networks.description import Network
from ...networks.layers.dense import Dense
from ...networks.layers.experts import Experts
from ...networks.layers.gqa import Gqa
from ...networks.layers.kda import Kda
from ...networks.layers.mla import Mla
from ...networks.layers.spec import SubLayer
from ..graph import AttnRes, Embed, Graph, Logits, Operand, Tensor, Weights
from .dense import dense_layer
from .experts import experts_layer
from .functions import Conventions, LayerBuilder, Normed
from .gqa import gqa_layer
from .kda import kda_layer
from .mla import mla_layer

# Each takes its spec, its normed input and the residual, and gives that with its own output added.
SUB_LAYERS: dict[type[SubLayer], Callable[[LayerBuilder, Any, Normed, Operand], Tensor]] = {
    Kda: kda_layer,
    Mla: mla_layer,
    Gqa: gqa_layer,
    Dense: dense_layer,
    Experts: experts_layer,
}


def head(b: LayerBuilder, vocabulary: int, x: Normed) -> None:
    b.add(Logits(Tensor("head", vocabulary), b.stage("input", x.gained), Weights("head"), b.scalar(x.norm)))


@lru_cache(maxsize=1)
def step_graph(network: Network, conventions: Conventions) -> Graph:
    """The points of a sweep share it."""
    b, bank, outputs = LayerBuilder(conventions, network.hidden, network.eps), list[Tensor](), list[Tensor]()

    def read(current: Tensor, mix: str, part: str, norm: str) -> Normed:
        if bank:
            b.part = mix
            query = b.map("query", *(b.parameter(b.name(name), network.hidden) for name in ("proj", "norm.w")))
            current = b.add(AttnRes(b.like("mixed", current), query, (*bank, current), network.eps))
        b.part = part
        return b.normed(f"{norm}.w", current, network.eps)

    def sub_layer(spec: SubLayer, x: Normed, residual: Operand) -> Tensor:
        if type(spec) not in SUB_LAYERS:
            raise InputError(
                f"a chip cannot run {type(spec).__name__} layers; give a model of the Kimi or the Llama family"
            )
        return SUB_LAYERS[type(spec)](b, spec, x, residual)

    b.part = "emb"
    current = b.add(Embed(Tensor("emb", network.hidden)))
    for index, layer in enumerate(network.layers):
        name, residual = f"L{index}", current
        x = read(current, f"{name}.res_attn", f"{name}.{layer.attention.prefix}", f"{name}.norm1")
        if network.block_size and index % network.block_size == 0:
            bank.append(current)
            residual = 0.0
        current = sub_layer(layer.attention, x, residual)
        x = read(current, f"{name}.res_mlp", f"{name}.{layer.feed_forward.prefix}", f"{name}.norm2")
        outputs.append(current := sub_layer(layer.feed_forward, x, current))
    head(b, network.vocabulary, read(current, "res_out", "head", "final_norm"))
    return Graph(tuple(b.nodes), tuple(outputs))
