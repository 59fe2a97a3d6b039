"""The AttnRes engine, bit for bit."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.blocks import EXPONENT_MIN, Blocks, Flags, Ints, join_blocks, split_blocks
from ...hw.units.attnres import AttnResParams
from ...inputs.errors import InputError
from .arithmetic import (
    NO_TOP,
    Sum,
    bit_length,
    full_scale,
    leading_fraction,
    look_up,
    product,
    share_exponent,
    shift,
    top_of,
)


@dataclass(frozen=True)
class AttnResResult:
    """The mix, with an exponent and an overflow flag for each beat."""

    mix: Blocks
    overflow: Flags


def mix(params: AttnResParams, sources: Blocks, query: Blocks) -> AttnResResult:
    """Mixes `[sources, ..., width]` with a query of `[..., width]`. Both have one exponent per beat."""
    count, *_, width = sources.mantissas.shape
    if width != params.width or not 1 <= count <= params.sources or {sources.size, query.size} != {params.lanes}:
        raise InputError(f"attnres: give 1 to {params.sources} sources of {params.width}, in blocks of {params.lanes}")
    values = split_blocks(sources.mantissas, params.lanes)
    scores, saturated = _scores(params, values, sources.exponents, query)
    powers = scores >> params.fraction_bits
    weights = look_up(params.weight_table, scores & ((1 << params.fraction_bits) - 1))
    beat_exponents = np.where(values.any(axis=-1), sources.exponents, EXPONENT_MIN)

    weight_sum, weight_power = np.array(0), np.array(NO_TOP)
    blend, blend_exponents = np.zeros_like(values[0]), np.full(params.beats, NO_TOP)
    # Each source's scalars get an axis to go with the beats.
    for value, exponents, weight, power in zip(
        values, beat_exponents, weights[..., None], powers[..., None], strict=True
    ):
        highest = np.maximum(weight_power, power)
        weight_sum = shift(weight_sum, highest - weight_power) + shift(weight, highest - power)
        weight_power, highest = highest, np.maximum(blend_exponents, exponents + power)
        term = product(params.blend_product, shift(weight, highest - exponents - power)[..., None], value)
        blend, blend_exponents = shift(blend, (highest - blend_exponents)[..., None]) + term, highest

    share = look_up(params.share_table, leading_fraction(weight_sum, params.fraction_bits))
    dropped = params.blend_product.drop + params.share_product.drop - params.fraction_bits
    exponents = blend_exponents + dropped - (weight_power + bit_length(weight_sum) - 1)
    shared = product(params.share_product, blend, share[..., None])
    mantissas, exponents, overflow = share_exponent(shared, exponents[..., None], params.vector_bits)
    return AttnResResult(
        Blocks(join_blocks(mantissas, width), exponents, params.lanes), overflow | np.any(saturated[..., None], axis=0)
    )


def _scores(params: AttnResParams, values: Ints, exponents: Ints, query: Blocks) -> tuple[Ints, Flags]:
    """Each source's score over ln 2, in fixed point, and whether it saturated."""
    fraction_bits = params.fraction_bits
    queries = split_blocks(query.mantissas, params.lanes)
    dot = _add_beats(Sum.start(params.dot_accumulator), values * queries, exponents + query.exponents)
    square = _add_beats(Sum.start(params.square_accumulator), values * values, 2 * exponents)

    square_power = top_of(square.total, square.exponent) - 1
    table_input = (square_power & 1) << fraction_bits | leading_fraction(square.total, fraction_bits)
    dot_distance = bit_length(dot.total) - (params.norm_product.a_bits - 1)
    score = product(params.norm_product, shift(dot.total, dot_distance), look_up(params.norm_table, table_input))
    # The table's fraction bits become the score's.
    left = dot.exponent + dot_distance + params.score_gain[1] - (square_power >> 1) + params.norm_product.drop
    saturated = top_of(score, left) >= params.score_bits
    return np.where(saturated, full_scale(score, params.score_bits), shift(score, -left)), saturated


def _add_beats(total: Sum, products: Ints, exponents: Ints) -> Sum:
    terms = products.sum(axis=-1)
    tops = top_of(terms, exponents)
    for beat in range(terms.shape[-1]):
        total = total.add(terms[..., beat, None], exponents[..., beat, None], tops[..., beat, None])
    return total
