"""The AttnRes engine, bit for bit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...hw.formats.arithmetic import AccumulatorFormat
from ...hw.formats.blocks import EXPONENT_MIN, Blocks, Flags, Ints, join_blocks, split_blocks
from ...hw.units.attnres import AttnResParams
from ...inputs.errors import InputError
from ..compiling import compilable, compiled
from .arithmetic import (
    NO_TOP,
    aligned,
    bit_length,
    full_scale,
    leading_fraction,
    least_top,
    look_up,
    product,
    round_to_block,
    shift,
    top_of,
)


@dataclass(frozen=True)
class AttnResResult:
    """The mix, with an exponent and an overflow flag for each beat."""

    mix: Blocks
    overflow: Flags


class _Beats(NamedTuple):
    """`[vector, beat, lane]` mantissas, and `[vector, beat]` exponents."""

    mantissas: Ints
    exponents: Ints


def mix(params: AttnResParams, sources: Blocks, query: Blocks) -> AttnResResult:
    """Mixes `[sources, ..., width]` with a query of `[..., width]`. Both have one exponent per beat."""
    count, *mixes, width = sources.mantissas.shape
    if width != params.width or not 1 <= count <= params.sources or {sources.size, query.size} != {params.lanes}:
        raise InputError(f"attnres: give 1 to {params.sources} sources of {params.width}, in blocks of {params.lanes}")
    beats, lanes = params.beats, params.lanes

    def beats_of(blocks: Blocks, *vectors: int) -> _Beats:
        mantissas, exponents = np.empty((*vectors, beats, lanes), np.int64), np.empty((*vectors, beats), np.int64)
        mantissas[...], exponents[...] = split_blocks(blocks.mantissas, lanes), blocks.exponents
        return _Beats(mantissas.reshape(-1, beats, lanes), exponents.reshape(-1, beats))

    queries = beats_of(query, *mixes)
    blends = _Beats(np.zeros_like(queries.mantissas), np.full_like(queries.exponents, NO_TOP))
    overflow, spare = np.zeros(blends.exponents.shape, bool), np.empty(lanes, np.int64)
    _mix_all(params, params.score_gain[1], beats_of(sources, count, *mixes), queries, blends, overflow, spare)
    mantissas = join_blocks(blends.mantissas.reshape(*mixes, beats, lanes), width)
    return AttnResResult(
        Blocks(mantissas, blends.exponents.reshape(*mixes, beats), lanes), overflow.reshape(*mixes, beats)
    )


@compiled
def _mix_all(
    params: AttnResParams,
    gain_power: int,
    sources: _Beats,
    queries: _Beats,
    blends: _Beats,
    overflow: Flags,
    lane_exponents: Ints,
) -> None:
    """Fills `blends`, which start from zero. The first sources of all mixes come first."""
    fraction_bits, mixes = params.fraction_bits, len(overflow)
    for at in range(mixes):
        query = queries.mantissas[at], queries.exponents[at]
        blend, blend_exponents = blends.mantissas[at], blends.exponents[at]
        weight_sum, weight_power, any_saturated = 0, NO_TOP, False
        for source in range(at, len(sources.mantissas), mixes):
            values, exponents = sources.mantissas[source], sources.exponents[source]
            score, saturated = _score(params, gain_power, values, exponents, query)
            weight, power = look_up(params.weight_table, score & ((1 << fraction_bits) - 1)), score >> fraction_bits
            highest = max(weight_power, power)
            weight_sum = shift(weight_sum, highest - weight_power) + shift(weight, highest - power)
            weight_power, any_saturated = highest, any_saturated or saturated
            for beat in range(params.beats):
                exponent = (exponents[beat] if _has_value(values[beat]) else EXPONENT_MIN) + power
                highest = max(blend_exponents[beat], exponent)
                for lane in range(params.lanes):
                    term = product(params.blend_product, shift(weight, highest - exponent), values[beat, lane])
                    blend[beat, lane] = shift(blend[beat, lane], highest - blend_exponents[beat]) + term
                blend_exponents[beat] = highest

        share = look_up(params.share_table, leading_fraction(weight_sum, fraction_bits))
        dropped = params.blend_product.drop + params.share_product.drop - fraction_bits
        for beat in range(params.beats):
            for lane in range(params.lanes):
                blend[beat, lane] = product(params.share_product, blend[beat, lane], share)
                lane_exponents[lane] = blend_exponents[beat] + dropped - (weight_power + bit_length(weight_sum) - 1)
            blend_exponents[beat], saturated = round_to_block(blend[beat], lane_exponents, params.vector_bits)
            overflow[at, beat] = saturated or any_saturated


@compilable
def _has_value(beat: Ints) -> bool:
    set_bits = 0
    for value in beat:
        set_bits |= value
    return set_bits != 0


@compilable
def _score(
    params: AttnResParams, gain_power: int, values: Ints, exponents: Ints, query: tuple[Ints, Ints]
) -> tuple[int, bool]:
    """A source's score over ln 2, in fixed point, and whether it saturated."""
    fraction_bits = params.fraction_bits
    dot, dot_exponent = _dot(params.dot_accumulator, (values, exponents), query)
    square, square_exponent = _dot(params.square_accumulator, (values, exponents), (values, exponents))

    square_power = top_of(square, square_exponent) - 1
    table_input = (square_power & 1) << fraction_bits | leading_fraction(square, fraction_bits)
    dot_distance = bit_length(dot) - (params.norm_product.a_bits - 1)
    score = product(params.norm_product, shift(dot, dot_distance), look_up(params.norm_table, table_input))
    # The table's fraction bits become the score's.
    left = dot_exponent + dot_distance + gain_power - (square_power >> 1) + params.norm_product.drop
    saturated = top_of(score, left) >= params.score_bits
    return full_scale(score, params.score_bits) if saturated else shift(score, -left), saturated


@compilable
def _dot(form: AccumulatorFormat, left: tuple[Ints, Ints], right: tuple[Ints, Ints]) -> tuple[int, int]:
    """The mantissa and exponent of two vectors' dot product, added up a beat at a time."""
    (a, a_exponents), (b, b_exponents) = left, right
    total, top = form.start_total, form.start_top
    for beat in range(len(a)):
        term, exponent = 0, a_exponents[beat] + b_exponents[beat]
        for lane in range(a.shape[1]):
            term += a[beat, lane] * b[beat, lane]
        new_top = max(least_top(form, total, top), top_of(term, exponent))
        total, top = shift(total, new_top - top) + aligned(form, term, exponent, new_top), new_top
    return total, top - form.precision
