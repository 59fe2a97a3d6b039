"""The KDA state update, bit for bit. The result does not depend on `lanes`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Blocks, Flags, Ints, quantize, quantize_fraction
from ...hw.units.kda import GUARD_BITS, KdaParams
from ..compiling import compilable, compiled, unchecked
from .arithmetic import NO_TOP, fill_products, product, round_to_block, saturate, shift, top_of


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


class _Vectors(NamedTuple):
    """`[head, channel]` mantissas, and an exponent for each head."""

    mantissas: Ints
    exponents: Ints


def step(params: KdaParams, state: Blocks, token: Token) -> KdaResult:
    heads = np.broadcast_shapes(state.mantissas.shape[:-2], token.q.mantissas.shape[:-1])

    def by_head(values: Ints, *shape: int) -> Ints:
        copy = np.empty((*heads, *shape), np.int64)
        copy[...] = values
        return copy.reshape(-1, *shape)

    keys, values = params.key_dim, params.value_dim
    q, k, v = (
        _Vectors(by_head(each.mantissas, size), by_head(each.exponents[..., 0]))
        for each, size in ((token.q, keys), (token.k, keys), (token.v, values))
    )
    mantissas, exponents = by_head(state.mantissas, values, keys), by_head(state.exponents[..., 0], values)
    output = _Vectors(np.empty_like(exponents), np.empty(len(exponents), np.int64))
    overflow = np.zeros(len(exponents), bool)
    spare = np.empty(keys, np.int64), np.empty(keys, np.int64), np.empty(values, np.int64)
    alpha, beta = by_head(token.alpha, keys), by_head(token.beta)
    _step_heads(params, mantissas, exponents, q, k, v, alpha, beta, output, overflow, spare)
    return KdaResult(
        Blocks.whole(mantissas.reshape(*heads, values, keys), exponents.reshape(*heads, values)),
        Blocks.whole(output.mantissas.reshape(*heads, values), output.exponents.reshape(heads)),
        overflow.reshape(heads),
    )


@compiled
def _step_heads(
    params: KdaParams,
    state: Ints,
    exponents: Ints,
    q: _Vectors,
    k: _Vectors,
    v: _Vectors,
    alpha: Ints,
    beta: Ints,
    output: _Vectors,
    overflow: Flags,
    spare: tuple[Ints, Ints, Ints],
) -> None:
    """Updates the state and its exponents in place, and fills the output."""
    decayed, products, read_exponents = spare
    for head in range(len(state)):
        key, query = (k.mantissas[head], k.exponents[head]), q.mantissas[head]
        for at in range(params.value_dim):
            column, value = state[head, at], (v.mantissas[head, at], v.exponents[head])
            fill_products(params.decay_product, column, alpha[head], decayed)
            exponent = _update_column(params, decayed, exponents[head, at], key, value, beta[head], column, products)
            overflow[head] |= exponent > EXPONENT_MAX
            exponents[head, at] = min(exponent, EXPONENT_MAX)
            output.mantissas[head, at] = _read(params, column, query, products)
            read_exponents[at] = exponents[head, at] + q.exponents[head] + params.read_product.drop
        output.exponents[head], saturated = round_to_block(output.mantissas[head], read_exponents, params.vector_bits)
        overflow[head] |= saturated


@unchecked
def _read(params: KdaParams, column: Ints, vector: Ints, products: Ints) -> int:
    fill_products(params.read_product, column, vector, products)
    total = 0
    for row in range(params.key_dim):
        total += products[row]
    return total


@unchecked
def _update_column(
    params: KdaParams,
    decayed: Ints,
    old_exponent: int,
    key: tuple[Ints, int],
    v: tuple[int, int],
    beta: int,
    column: Ints,
    products: Ints,
) -> int:
    """Fills `column` with one value's new state. Returns its exponent, which may be past the range."""
    (k, k_exponent), decayed_top = key, NO_TOP
    for row in range(params.key_dim):
        column[row] = decayed[row] >> GUARD_BITS
        decayed_top = max(decayed_top, top_of(decayed[row], old_exponent - GUARD_BITS))
    prediction = _read(params, column, k, products)
    prediction_exponent = old_exponent + k_exponent + params.read_product.drop
    correction, correction_exponent = _correction(params, v, (prediction, prediction_exponent), beta)
    # The correction's exponent includes k's full scale.
    correction_exponent += k_exponent + params.update_product.drop

    # One bit above the larger of the two addends holds their sum.
    top = max(decayed_top, top_of(correction, correction_exponent)) + 1
    exponent = max(top - (params.state_bits - 1), EXPONENT_MIN)
    for row in range(params.key_dim):
        column[row] = shift(correction, exponent - GUARD_BITS - correction_exponent)
    fill_products(params.update_product, column, k, products)
    for row in range(params.key_dim):
        updated = shift(decayed[row], exponent - old_exponent) + products[row]
        column[row] = saturate(_round_to_even(updated), params.state_bits)
    return exponent


@compilable
def _correction(params: KdaParams, v: tuple[int, int], prediction: tuple[int, int], beta: int) -> tuple[int, int]:
    """`beta (v - prediction)`. Each number is a mantissa and an exponent."""
    exponent = max(top_of(v[0], v[1]), top_of(prediction[0], prediction[1])) - params.error_precision
    error = shift(v[0], exponent - v[1]) - shift(prediction[0], exponent - prediction[1])
    return product(params.beta_product, error, beta), exponent + params.beta_product.drop - params.state_bits


@compilable
def _round_to_even(guarded: int) -> int:
    raised = guarded + (1 << (GUARD_BITS - 1))
    is_tie = raised & ((1 << GUARD_BITS) - 1) == 0
    return raised >> GUARD_BITS & (~1 if is_tie else ~0)
