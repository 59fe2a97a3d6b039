"""Softmax attention over a cache, as steps. A score, in units of ln 2, is a sum of queries times cached keys."""

from collections.abc import Sequence
from dataclasses import replace

from ..hw.core.isa import Finish, Grows, Source
from .builder import Builder
from .steps import Vectors
from .streaming_builder import StreamingBuilder

# The highest score only keeps the powers in range, so ranking needs range more than precision.
_HIGHEST_POINT = 1
# Any score worth having is above this, and even an 18-bit mantissa finds the way up from it to within an eighth.
_LOWEST_SCORE = -16_384.0

Pairs = Sequence[tuple[Vectors, Vectors]]


def _so_far(b: Builder, cached: Vectors) -> Vectors:
    return replace(cached, repeats=b.positions, grows=Grows.REPEATS)


def _scores(b: Builder, name: str, pairs: Pairs) -> tuple[Vectors, Vectors]:
    """With the highest of them."""
    parts = (b.compute(f"{name}.scores", _so_far(b, keys), query, finish=Finish.SUM) for query, keys in pairs)
    scores, *others = parts
    for other in others:
        scores = b.compute(f"{name}.scores", scores, 1.0, other)
    return scores, b.compute(f"{name}.highest", scores, finish=Finish.MAX, point=_HIGHEST_POINT)


def _weights(b: Builder, name: str, scores: Vectors, highest: Vectors) -> tuple[Vectors, Vectors]:
    """With their sum."""
    weights = b.compute(f"{name}.weights", scores, 1.0, highest.element(), subtract=True, finish=Finish.EXP2)
    return weights, b.compute(f"{name}.total", weights, finish=Finish.SUM)


def attend(b: Builder, name: str, pairs: Pairs, values: Vectors) -> tuple[Vectors, Vectors]:
    """One head's weighted sum of cached `values`, and the scalar that normalizes it.

    Each of `pairs` is a query and its cached keys. An expanded cache has keys and values of the head's own; a latent
    one gives the same latent as both.
    """
    weights, total = _weights(b, name, *_scores(b, name, pairs))
    share = b.compute(f"{name}.share", total, finish=Finish.RECIPROCAL)
    return b.accumulate(f"{name}.context", _so_far(b, values), weights.elements()), share.element()


def attend_by_windows(
    b: StreamingBuilder, name: str, queries: Pairs, extra_keys: Vectors, latents: Vectors
) -> list[tuple[Vectors, Vectors]]:
    """The same for all heads, which share each window of a latent cache. Sums fade when a window has a higher score."""

    def filled(part: str, length: int, value: float) -> Vectors:
        return b.compute(f"{name}.{part}", Vectors(Source.ZERO, length), 1.0, value)

    sums = [
        (filled("highest", 1, _LOWEST_SCORE), filled("total", 1, 0), filled("context", latents.length, 0))
        for _ in queries
    ]
    with b.each_window(extra_keys, latents) as cached:
        for query, (highest, total, context) in zip(queries, sums, strict=True):
            scores, own = _scores(b, name, list(zip(query, cached, strict=True)))
            lead = b.compute(f"{name}.highest", own, 1.0, highest, subtract=True)
            # The lane after the lead holds zero.
            rise = b.compute(f"{name}.highest", replace(lead, length=2), finish=Finish.MAX, point=_HIGHEST_POINT)
            raised = b.compute(f"{name}.highest", rise, 1.0, highest)
            fade = b.compute(f"{name}.fade", highest, 1.0, raised, subtract=True, finish=Finish.EXP2).element()
            b.compute(f"{name}.highest", raised, into=highest)
            weights, weight = _weights(b, name, scores, raised)
            b.compute(f"{name}.total", total, fade, weight, into=total)
            weighted = b.accumulate(f"{name}.context", _so_far(b, cached[1]), weights.elements())
            b.compute(f"{name}.context", context, fade, weighted, into=context)
    return [
        (context, b.compute(f"{name}.share", total, finish=Finish.RECIPROCAL).element()) for _, total, context in sums
    ]
