"""The census of a network with latent attention: K3, Kimi-Linear, nano, and DeepSeek-V3's family."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from ...hw.formats.storage import BF16, FP32, Storage
from ..description import Network, Shape
from ..nano import NanoShape, small_format
from ..uniform import uniform
from .inventory import (
    DENSE,
    EMBEDDING,
    HEAD,
    LATENT,
    NORMS,
    ROUTED,
    ROUTERS,
    SHARED,
    Attention,
    Census,
    Recurrence,
    Routing,
    Weights,
    merged,
    pieces_of,
    vector_operations,
)

# From a tensor's part, its name within a layer, and its shape.
StorageOf = Callable[[str, str, Shape], Storage]

# By the start of a tensor's name. The first match counts.
_PARTS = {
    "kda.": "KDA",
    "mla.": "MLA",
    "moe.e": ROUTED,
    "moe.shared": SHARED,
    "moe.router": ROUTERS,
    "moe.bias": ROUTERS,
    "moe.": LATENT,
    "mlp.": DENSE,
    "res_": "AttnRes",
    "head": HEAD,
    "emb": EMBEDDING,
    "": NORMS,
}
_NEEDED_BY_EVERY_RANK = ("kda.f1", "kda.g1", "mla.wq_a", "mla.wc", "mla.wk_r", "moe.router", "moe.down", "moe.up")
_FLOAT32 = ("conv", "kda.A", "kda.dtb", "kda.onorm.w", "moe.bias")


def checkpoint_storage(matrix_storage: Callable[[str], Storage]) -> StorageOf:
    """Moonshot's and DeepSeek's files keep a few small tensors in float32."""

    def storage_of(part: str, name: str, shape: Shape) -> Storage:
        return FP32 if name.endswith(_FLOAT32) else matrix_storage(part) if len(shape) == 2 else BF16

    return storage_of


def nano_census(name: str, shape: NanoShape) -> Census:
    def storage_of(_part: str, tensor: str, size: Shape) -> Storage:
        return Storage("int16", 16) if small_format(tensor) else Storage("int4", 4, 24, min(shape.group, size[-1]))

    return latent_census(name, shape.network, storage_of)


def latent_census(name: str, network: Network, storage_of: StorageOf, *, pads_slopes: bool = False) -> Census:
    """K3's files pad each layer's decay slopes to a head's size."""
    kda, mla, experts = uniform(network).kda, uniform(network).mla, uniform(network).experts
    pieces = {
        "KDA": kda.heads,
        "MLA": mla.heads,
        ROUTED: pieces_of(experts.width),
        SHARED: pieces_of(experts.shared * experts.width),
        DENSE: pieces_of(uniform(network).dense_width),
        HEAD: network.vocabulary,
        EMBEDDING: network.vocabulary,
    }

    def weights(tensor: str, shape: Shape, copies: int) -> Weights:
        part = next(part for start, part in _PARTS.items() if tensor.startswith(start))
        size = max(shape[0], kda.head_dim) if pads_slopes and tensor == "kda.A" else math.prod(shape)
        is_matrix = len(shape) == 2 and tensor != "emb" and not tensor.endswith("conv")
        entry = Weights(part, size * copies, storage_of(part, tensor, shape), is_matrix)
        if tensor in _NEEDED_BY_EVERY_RANK:
            return replace(entry, gathered=min(shape) * copies)
        return entry if tensor.endswith(".w") else replace(entry, pieces=pieces.get(part, 0))

    recurrent, sparse = uniform(network).layers.count("kda"), len(network.layers) - uniform(network).dense_layers
    channels, cached = kda.heads * kda.head_dim, mla.latent_dim + mla.extra_dim
    history = 3 * channels * (kda.taps - 1)
    recurrence = Recurrence(
        layers=recurrent, heads=kda.heads, key_dim=kda.head_dim, value_dim=kda.head_dim, history=history
    )
    attention = Attention(
        layers=uniform(network).layers.count("mla"),
        heads=mla.heads,
        cache_heads=1,
        cached=cached,
        key_dim=cached,
        value_dim=mla.latent_dim,
        expanded_dim=mla.content_dim + mla.extra_dim + mla.value_dim,
    )
    width = experts.latent_dim or network.hidden
    sources = sum(1 + index // (network.block_size or math.inf) for index in range(len(network.layers)))
    return Census(
        name=name,
        hidden=network.hidden,
        vocabulary=network.vocabulary,
        layers=len(network.layers),
        max_positions=network.max_positions,
        weights=merged(weights(*entry) for entry in _distinct_tensors(network)),
        vector_operations=vector_operations(
            streams=2 * int(sources) * network.hidden,
            channels=recurrent * channels,
            gated=uniform(network).dense_layers * uniform(network).dense_width
            + sparse * (experts.chosen + experts.shared) * experts.width,
            choices=sparse * experts.chosen * experts.count,
        ),
        recurrence=recurrence if recurrent else None,
        attention=(attention,) if attention.layers else (),
        routing=Routing(layers=sparse, experts=experts.count, chosen=experts.chosen, width=width) if sparse else None,
    )


def _distinct_tensors(network: Network) -> Iterator[tuple[str, Shape, int]]:
    """Each with its number of copies. One layer of each kind stands for the others, as one expert does."""
    yield from ((name, shape, 1) for name, shape in replace(network, layers=()).tensors())
    for layer, layers in Counter(network.layers).items():
        for name, shape in replace(network, layers=(layer,)).tensors(one_expert=True):
            if name.startswith("L0."):
                yield (
                    name.removeprefix("L0."),
                    shape,
                    layers * (uniform(network).experts.count if ".e0." in name else 1),
                )
