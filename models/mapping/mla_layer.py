"""An MLA sub-layer as steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...hw.isa import Finish, Grows
from .builder import Builder
from .idioms import LOG2_E, Normed, join_heads, normed
from .steps import Vectors

# The highest score only keeps the powers in range, so it needs range more than precision.
_HIGHEST_POINT = 1


def attend(b: Builder, name: str, pairs: Sequence[tuple[Vectors, Vectors]], values: Vectors) -> tuple[Vectors, Vectors]:
    """One head's weighted sum of cached `values`, and the scalar that normalizes it.

    A score, in units of ln 2, is the sum over `pairs` of a query times its cached keys. An expanded cache has keys
    and values of the head's own; a latent one gives the same latent as both.
    """

    def so_far(cached: Vectors) -> Vectors:
        return replace(cached, repeats=b.network.max_positions, grows=Grows.REPEATS)

    scores, *others = (b.compute(f"{name}.scores", so_far(keys), query, finish=Finish.SUM) for query, keys in pairs)
    for other in others:
        scores = b.compute(f"{name}.scores", scores, 1.0, other)
    highest = b.compute(f"{name}.highest", scores, finish=Finish.MAX, point=_HIGHEST_POINT)
    weights = b.compute(f"{name}.weights", scores, 1.0, highest.element(), subtract=True, finish=Finish.EXP2)
    total = b.compute(f"{name}.total", weights, finish=Finish.SUM)
    share = b.compute(f"{name}.share", total, finish=Finish.RECIPROCAL)
    return b.accumulate(f"{name}.context", so_far(values), weights.elements()), share.element()


def mla_layer(b: Builder, name: str, x: Normed) -> Vectors:
    """The cache is expanded, since an image has no transposed `wk_c` to carry queries into the latent space."""
    mla = b.network.mla
    asking = b.compute(f"{name}.q.scale", x.scale, LOG2_E / math.sqrt(mla.content_dim + mla.extra_dim)).element()

    def per_head(
        part: str, size: int, inputs: Normed, *, cached: bool = False, heads: int = mla.heads
    ) -> list[Vectors]:
        label = f"{name}.{part}"
        return [
            b.compute(
                label,
                b.matrix(label, inputs.activations, size, first=head * size),
                inputs.scale,
                into=b.buffer(label, size, memory="cache") if cached else None,
            )
            for head in range(heads)
        ]

    compressed = b.compute(f"{name}.wc", b.matrix(f"{name}.wc", x.activations), x.scale)
    latent = normed(b, f"{name}.knorm", compressed, mla.eps)
    (extra_keys,) = per_head("wk_r", mla.extra_dim, x, cached=True, heads=1)
    extra_queries = per_head("wq_r", mla.extra_dim, Normed(x.activations, asking))
    queries = per_head("wq_c", mla.content_dim, Normed(x.activations, asking))
    keys = per_head("wk_c", mla.content_dim, latent, cached=True)
    values = per_head("wv", mla.value_dim, latent, cached=True)

    joined = b.buffer(f"{name}.heads", mla.heads * mla.value_dim)
    for head in range(mla.heads):
        pairs = ((extra_queries[head], extra_keys), (queries[head], keys[head]))
        join_heads(b, f"{name}.heads", joined, head * mla.value_dim, *attend(b, name, pairs, values[head]))
    return b.matrix(f"{name}.o", b.activations(f"{name}.context", joined))
