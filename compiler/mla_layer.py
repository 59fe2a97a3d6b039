"""An MLA sub-layer as steps."""

import math
from collections.abc import Iterator

from ..networks.uniform import uniform
from .attention import attend, attend_by_windows
from .builder import Builder
from .idioms import LOG2_E, Normed, inverse_root, join_heads, normed, sigmoid
from .steps import Vectors
from .streaming_builder import StreamingBuilder


def mla_layer(b: Builder, name: str, x: Normed) -> Vectors:
    """Without a transposed `wk_c` to carry queries into the latent space, the cache has to be expanded."""
    mla = uniform(b.network).mla
    asking = normed(b, f"{name}.qnorm", _outputs(b, f"{name}.wq_a", x), mla.eps) if mla.query_rank else x
    assert isinstance(asking.scale, Vectors)
    factor = LOG2_E / math.sqrt(mla.content_dim + mla.extra_dim)
    asking = Normed(asking.activations, b.compute(f"{name}.q.scale", asking.scale, factor).element())
    joined = b.buffer(f"{name}.heads", mla.heads * mla.value_dim)
    for head, context in enumerate((_latent_heads if b.layout.tiled else _expanded_heads)(b, name, x, asking)):
        join_heads(b, f"{name}.heads", joined, head * mla.value_dim, *context)
    gate = sigmoid(b, f"{name}.g", _outputs(b, f"{name}.g", x)) if mla.gated else 1.0
    return b.matrix(f"{name}.o", b.activations(f"{name}.context", joined, gate))


def _outputs(b: Builder, name: str, x: Normed, size: int = 0, head: int = 0, *, cached: bool = False) -> Vectors:
    """One head's part of a matrix's outputs, or all of them."""
    outputs = b.matrix(name, x.activations, size, first=head * size)
    return b.compute(name, outputs, x.scale, into=b.buffer(name, outputs.length, memory="cache") if cached else None)


def _queries(b: Builder, name: str, asking: Normed) -> list[tuple[Vectors, ...]]:
    """Each head's extra and content channels."""
    mla = uniform(b.network).mla
    sizes = {"wq_r": mla.extra_dim, "wq_c": mla.content_dim}
    parts = [
        [_outputs(b, f"{name}.{part}", asking, size, head) for head in range(mla.heads)] for part, size in sizes.items()
    ]
    return list(zip(*parts, strict=True))


def _expanded_heads(b: Builder, name: str, x: Normed, asking: Normed) -> Iterator[tuple[Vectors, Vectors]]:
    mla = uniform(b.network).mla
    latent = normed(b, f"{name}.knorm", _outputs(b, f"{name}.wc", x), mla.eps)
    extra_keys, queries = _outputs(b, f"{name}.wk_r", x, cached=True), _queries(b, name, asking)
    keys, values = (
        [_outputs(b, f"{name}.{part}", latent, size, head, cached=True) for head in range(mla.heads)]
        for part, size in (("wk_c", mla.content_dim), ("wv", mla.value_dim))
    )
    for head, (extra, content) in enumerate(queries):
        yield attend(b, name, ((extra, extra_keys), (content, keys[head])), values[head])


def _latent_heads(b: Builder, name: str, x: Normed, asking: Normed) -> Iterator[tuple[Vectors, Vectors]]:
    mla = uniform(b.network).mla
    compressed, latents = _outputs(b, f"{name}.wc", x), b.buffer(f"{name}.latent", mla.latent_dim, memory="cache")
    scale = inverse_root(b, f"{name}.knorm", compressed, 1 / mla.latent_dim, mla.eps).element()
    gained = b.compute(f"{name}.knorm", *b.layout.gained(compressed, f"{name}.knorm.w"))
    b.compute(f"{name}.latent", gained, scale, into=latents)
    extra_keys = _outputs(b, f"{name}.wk_r", x, cached=True)

    def in_latent_space(head: int, content: Vectors) -> Vectors:
        inputs, size = b.activations(f"{name}.query", content), mla.content_dim
        return b.compute(f"{name}.wk_c", b.transposed(f"{name}.wk_c", inputs, head * size, size))

    heads = enumerate(_queries(b, name, asking))
    queries = ((extra, in_latent_space(head, content)) for head, (extra, content) in heads)
    if isinstance(b, StreamingBuilder):
        attended = attend_by_windows(b, name, list(queries), extra_keys, latents)
    else:
        attended = [attend(b, name, ((extra, extra_keys), (query, latents)), latents) for extra, query in queries]
    for head, (context, share) in enumerate(attended):
        inputs = Normed(b.activations(f"{name}.context", context), 1.0)
        yield _outputs(b, f"{name}.wv", inputs, mla.value_dim, head), share
