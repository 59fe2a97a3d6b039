"""Cases for the AttnRes engine."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ...hw.attnres import AttnResParams
from ...hw.blocks import Blocks, quantize, split_blocks
from ...models.exact.attnres import mix
from ...models.samples import normal
from ..case import FULL_RATE, SLOW_CONSUMER, SLOW_PRODUCER, Case
from .values import corner_exponents, corner_integers

# Wide designs get fewer mixes, which keeps a bench to about this many beats per case.
BEATS_PER_CASE = 600


def add_mix(case: Case, params: AttnResParams, sources: Blocks, query: Blocks, *, mark_last: bool = True) -> None:
    source_stream, query_stream, result_stream = params.streams
    result = mix(params, sources, query)
    values, queries, mixed = (split_blocks(block.mantissas, params.lanes) for block in (sources, query, result.mix))
    for source, beat in np.ndindex(sources.exponents.shape):
        # `last` counts only on a source's final beat, so it is given the wrong value on the others.
        last = (mark_last and source == len(values) - 1) == (beat == params.beats - 1)
        case.add(
            source_stream,
            {"mantissas": values[source, beat], "exponent": sources.exponents[source, beat], "last": last},
        )
        case.add(query_stream, {"mantissas": queries[beat], "exponent": query.exponents[beat]})
    for beat in range(params.beats):
        flags = {"overflow": result.overflow[beat] or not mark_last, "last": beat == params.beats - 1}
        case.add(result_stream, {"mantissas": mixed[beat], "exponent": result.mix.exponents[beat], **flags})


def attnres_cases(params: AttnResParams, rng: Generator) -> Iterator[Case]:
    mixes = int(np.clip(2 * BEATS_PER_CASE // (params.beats * params.sources), 1, 30))

    def typical(case: Case, counts: list[int], *, mark_last: bool = True) -> Case:
        for count in counts:
            sources = normal(rng, (count, params.width), outliers=True) * 2.0 ** rng.integers(-8, 9, (count, 1))
            query = normal(rng, (params.width,), 2 / math.sqrt(params.width))
            blocks = (quantize(values, params.vector_bits, params.lanes) for values in (sources, query))
            add_mix(case, params, *blocks, mark_last=mark_last)
        return case

    def some_counts(how_many: int) -> list[int]:
        return rng.integers(1, params.sources, how_many, endpoint=True).tolist()

    counts = [params.sources, 1, *some_counts(mixes // 2)]
    yield typical(Case("full_rate", FULL_RATE, cycles=(sum(counts) + 1) * params.beats + params.latency - 1), counts)
    yield typical(Case("random_stalls"), some_counts(mixes))
    yield typical(Case("slow_consumer", SLOW_CONSUMER), [1, 1, *[1] * (mixes // 2), *some_counts(mixes // 4)])
    yield typical(Case("slow_producer", SLOW_PRODUCER), [min(2, params.sources), *some_counts(mixes // 4)])
    yield typical(
        Case("reset_in_mid_run", interrupt_after=3 * params.beats + params.latency),
        [min(3, params.sources), 1],
    )
    yield typical(typical(Case("too_many_sources"), [params.sources], mark_last=False), [1])

    corners = Case("corner_values", FULL_RATE)
    for count in some_counts(2 * mixes):
        mantissas = np.array([corner_integers(rng, params.vector_bits, (params.width,)) for _ in range(count + 1)])
        exponents = corner_exponents(rng, (count, params.beats), usual=-params.vector_bits)
        query_exponents = corner_exponents(rng, (params.beats,), usual=-params.vector_bits - 2)
        add_mix(
            corners,
            params,
            Blocks(mantissas[1:], exponents, params.lanes),
            Blocks(mantissas[0], query_exponents, params.lanes),
        )
    yield corners
