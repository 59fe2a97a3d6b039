"""The KDA state update, bit for bit. The result does not depend on `lanes`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Blocks, Flags, Ints, quantize, quantize_fraction
from ...hw.units.kda import GUARD_BITS, KdaParams
from .arithmetic import product, saturate, share_exponent, shift, top_of


@dataclass(frozen=True)
class Token:
    """One token's inputs, for any leading axes of heads. Each vector is a single block."""

    q: Blocks
    k: Blocks
    v: Blocks
    alpha: Ints
    beta: Ints


@dataclass(frozen=True)
class KdaResult:
    state: Blocks
    output: Blocks
    overflow: Flags


def quantize_token(
    params: KdaParams, q: ArrayLike, k: ArrayLike, v: ArrayLike, alpha: ArrayLike, beta: ArrayLike
) -> Token:
    bits, fraction_bits = params.vector_bits, params.state_bits
    return Token(
        quantize(q, bits),
        quantize(k, bits),
        quantize(v, bits),
        quantize_fraction(alpha, fraction_bits),
        quantize_fraction(beta, fraction_bits),
    )


def zero_state(params: KdaParams, heads: tuple[int, ...] = ()) -> Blocks:
    """A state is `[..., value, key]`, with an exponent for each value column."""
    return quantize(np.zeros((*heads, params.value_dim, params.key_dim)), params.state_bits)


def step(params: KdaParams, state: Blocks, token: Token) -> KdaResult:
    old_exponents = state.exponents[..., 0]
    k, q = token.k.mantissas[..., None, :], token.q.mantissas[..., None, :]
    decayed = product(params.decay_product, state.mantissas, token.alpha[..., None, :])
    prediction = product(params.read_product, decayed >> GUARD_BITS, k).sum(axis=-1)
    correction, correction_exponents = _correction(params, token, prediction, old_exponents)

    # One bit above the larger of the two addends holds their sum.
    decayed_tops = top_of(decayed, state.exponents - GUARD_BITS).max(axis=-1)
    tops = np.maximum(decayed_tops, top_of(correction, correction_exponents)) + 1
    exponents = np.maximum(tops - (params.state_bits - 1), EXPONENT_MIN)

    scaled = shift(correction, exponents - GUARD_BITS - correction_exponents)
    update = product(params.update_product, scaled[..., None], k)
    updated = _round_to_even(shift(decayed, (exponents - old_exponents)[..., None]) + update)
    new_state = Blocks.whole(saturate(updated, params.state_bits), np.minimum(exponents, EXPONENT_MAX))

    read_out = product(params.read_product, new_state.mantissas, q).sum(axis=-1)
    read_exponents = new_state.exponents[..., 0] + token.q.exponents + params.read_product.drop
    mantissas, exponent, overflow = share_exponent(read_out, read_exponents, params.vector_bits)
    overflow = overflow | np.any(exponents > EXPONENT_MAX, axis=-1)
    return KdaResult(new_state, Blocks.whole(mantissas, exponent), overflow)


def _correction(params: KdaParams, token: Token, prediction: Ints, state_exponents: Ints) -> tuple[Ints, Ints]:
    """`beta (v - prediction)`. Its exponent includes k's full scale."""
    v, v_exponent = token.v.mantissas, token.v.exponents
    prediction_exponents = state_exponents + token.k.exponents + params.read_product.drop
    exponents = np.maximum(top_of(v, v_exponent), top_of(prediction, prediction_exponents)) - params.error_precision
    error = shift(v, exponents - v_exponent) - shift(prediction, exponents - prediction_exponents)
    correction = product(params.beta_product, error, token.beta[..., None])
    beta_exponent = params.beta_product.drop - params.state_bits
    return correction, exponents + beta_exponent + token.k.exponents + params.update_product.drop


def _round_to_even(guarded: Ints) -> Ints:
    raised = guarded + (1 << (GUARD_BITS - 1))
    tie = raised & ((1 << GUARD_BITS) - 1) == 0
    return raised >> GUARD_BITS & ~tie.astype(np.int64)
