"""Cases for the AttnRes engine."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import Blocks, join_blocks, quantize, split_blocks
from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ...models.exact.attnres import mix
from ...models.samples import normal, unit_vectors
from ..case import BACK_PRESSURE, FULL_RATE, SLOW_CONSUMER, SLOW_PRODUCER, Case
from .values import corner_exponents, corner_integers, every_length, integers_of_length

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
    yield typical(Case("random_stalls"), some_counts(-(-mixes // 3)))
    yield typical(Case("slow_consumer", SLOW_CONSUMER), [1, 1, *[1] * (mixes // 2), *some_counts(mixes // 4)])
    yield typical(Case("slow_producer", SLOW_PRODUCER), [min(2, params.sources), *some_counts(mixes // 4)])
    yield typical(
        Case("reset_in_mid_run", interrupt_after=3 * params.beats + params.latency),
        [min(3, params.sources), 1],
    )
    yield typical(typical(Case("too_many_sources"), [params.sources], mark_last=False), [1])

    corners = Case("corner_values", BACK_PRESSURE)
    for count in rng.integers(1, min(3, params.sources), 2 * mixes, endpoint=True):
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

    # A wrong length changes only how a sum is rounded, so each length needs several tries.
    yield _every_length(params, rng, 12 * mixes)
    if params.sources > 1:
        yield _every_table_row(params, rng)
    busy = typical(Case("restart", FULL_RATE), [1, min(2, params.sources)])
    yield from busy.restarts(params.beats + stage for stage in (0, 1, 2, 3, params.latency - 1))


def _add_rivals(case: Case, params: AttnResParams, sources: Blocks, query: Blocks, score_bits: int) -> None:
    """Scales the query so that the first source's score has about this many whole bits."""
    first = sources[0].values()
    score = abs(first @ query.values()) / math.sqrt(np.mean(first**2) + params.eps)
    add_mix(case, params, sources, replace(query, exponents=query.exponents + score_bits - math.frexp(score)[1]))


def _every_length(params: AttnResParams, rng: Generator, mixes: int) -> Case:
    """Short mantissas, and dot products that all but cancel, with scores close enough for both sources to count."""
    case, longest, count = Case("every_length", FULL_RATE), params.vector_bits - 1, min(2, params.sources)
    gaps = every_length(rng, params.dot_accumulator.precision + 2, (mixes,))
    for both, gap in zip(every_length(rng, 2 * longest - 1, (mixes,)) + 1, gaps, strict=True):
        length = both // 2
        values = integers_of_length(rng, length, (count, params.beats, params.lanes))
        values[..., 1 + length * params.lanes // longest :] = 0
        query, query_exponents = integers_of_length(rng, both - length, values.shape[1:]), np.zeros(params.beats, int)
        if params.beats >= 3:
            # The first and third beats cancel, and leave the second, rounded at their size.
            values[:, 2], query[2], query[3:] = values[:, 0], -query[0], 0
            query[1] = integers_of_length(rng, np.array(longest), (params.lanes,))
            query_exponents[[0, 2]] = gap + longest - (both - length)
        sources = Blocks(join_blocks(values, params.width), np.full((count, params.beats), -length), params.lanes)
        _add_rivals(case, params, sources, Blocks(join_blocks(query, params.width), query_exponents, params.lanes), 1)
    return case


def _every_table_row(params: AttnResParams, rng: Generator) -> Case:
    """Pairs of sources that differ in norm alone. Their large scores nearly tie, which magnifies a table's last bit."""
    case, rows = Case("every_table_row", FULL_RATE), len(params.norm_table.rows)
    pairs = min(3 * rows, max(1, 3 * BEATS_PER_CASE // params.beats))
    # The norm's table takes the sum of squares from 1 to 2, and then from 2 to 4.
    places = (every_length(rng, rows, (pairs, 2, 1)) - rng.random((pairs, 2, 1))) * 2 / rows
    for squares in np.where(places < 1, 1 + places, 2 * places):
        direction = unit_vectors(rng.uniform(-1, 1, params.width))
        sources = quantize(direction * np.sqrt(squares) * 2.0**20, params.vector_bits, params.lanes)
        query = quantize(direction + unit_vectors(normal(rng, direction.shape)) / 2, params.vector_bits, params.lanes)
        _add_rivals(case, params, sources, query, min(params.vector_bits, SCORE_WHOLE_BITS) - 3)
    return case
