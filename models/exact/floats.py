"""The vector engine's arithmetic, bit for bit. `rtl_gen.core.vector` builds the same operations."""

from typing import NamedTuple

import numpy as np

from ...hw.core.instructions import Finish
from ...hw.formats.blocks import Blocks, Floats, Ints, ceil_div, join_blocks, split_blocks
from ...hw.formats.floats import (
    EXP2_PIECE,
    FIXED_BITS,
    FLOAT_EXPONENT_BITS,
    FLOAT_EXPONENT_MAX,
    FLOAT_EXPONENT_MIN,
    FRACTION_POINT,
    PRODUCT_GUARD_BITS,
    RECIPROCAL_PIECE,
    RSQRT_PIECE,
    FloatFormat,
)
from ...hw.formats.mx import FP8, MX_BLOCK, quantize_mx
from ..compiling import Integers, compilable, compiled, unchecked, where
from .arithmetic import bit_length, clip, fill_products, full_scale, look_up, saturate, shift, shift_rounded


class Numbers(NamedTuple):
    """An element with its own exponent, or an array of them."""

    mantissas: Integers
    exponents: Integers

    def values(self) -> Floats:
        return np.ldexp(self.mantissas.astype(np.float64), self.exponents)


ZERO = Numbers(0, FLOAT_EXPONENT_MIN)
_pack_fields = compilable(FloatFormat.pack)


@compilable
def pack(form: FloatFormat, x: Numbers) -> Integers:
    return _pack_fields(form, x.mantissas, x.exponents)


@compilable
def unpack(form: FloatFormat, words: Integers) -> Numbers:
    """Undoes `pack`, and ignores any higher bits."""
    return Numbers(words << 64 - form.bits >> 64 - form.bits, words << 64 - form.width >> 64 - FLOAT_EXPONENT_BITS)


@compilable
def in_range(form: FloatFormat, mantissas: Integers, exponents: Integers) -> Numbers:
    limited = where(exponents > FLOAT_EXPONENT_MAX, full_scale(mantissas, form.bits), mantissas)
    kept = (mantissas != 0) & (exponents >= FLOAT_EXPONENT_MIN)
    return Numbers(where(kept, limited, 0), where(kept, np.minimum(exponents, FLOAT_EXPONENT_MAX), FLOAT_EXPONENT_MIN))


@compilable
def normalize(form: FloatFormat, totals: Integers, exponents: Integers) -> Numbers:
    distance = bit_length(totals) - (form.bits - 1)
    return in_range(form, saturate(shift_rounded(totals, distance), form.bits), distance + exponents)


@unchecked
def multiply_add(form: FloatFormat, operands: Ints, subtract: bool, results: Ints) -> None:
    """Fills `results` with `a * b ± c`. `operands` has a row of words for each, and two spare rows, all as long."""
    a, b, c, a_mantissas, b_mantissas = operands[0], operands[1], operands[2], operands[3], operands[4]
    for lane in range(len(results)):
        a_mantissas[lane], b_mantissas[lane] = unpack(form, a[lane]).mantissas, unpack(form, b[lane]).mantissas
    fill_products(form.product, a_mantissas, b_mantissas, results)
    for lane in range(len(results)):
        exponent = unpack(form, a[lane]).exponents + unpack(form, b[lane]).exponents + form.product.drop
        results[lane] = pack(form, _add(form, Numbers(results[lane], exponent), unpack(form, c[lane]), subtract))


@compilable
def _add(form: FloatFormat, left: Numbers, c: Numbers, subtract: bool) -> Numbers:
    """`left` is a product, with its guard bits."""
    right = (-c.mantissas if subtract else c.mantissas) << PRODUCT_GUARD_BITS
    right_exponents = c.exponents - PRODUCT_GUARD_BITS
    exponents = np.maximum(left.exponents, right_exponents)
    totals = shift(left.mantissas, exponents - left.exponents) + shift(right, exponents - right_exponents)
    return normalize(form, totals, exponents)


@compilable
def to_fixed(form: FloatFormat, x: Numbers, top: Integers) -> Integers:
    """Integers that a mantissa with the exponent `top` would fill, rounded down. Larger ones saturate."""
    distance = top - x.exponents
    return where(distance < 0, full_scale(x.mantissas, FIXED_BITS), shift(x.mantissas << form.headroom, distance))


@compilable
def at_point(form: FloatFormat, x: Numbers, point: int) -> Integers:
    return to_fixed(form, x, form.headroom - point)


@compilable
def apply_function(form: FloatFormat, finish: Finish, x: Numbers) -> Numbers:
    bits = form.fraction_bits
    argument, own_power = x.mantissas, x.exponents + bits
    if finish == Finish.EXP2:
        argument = at_point(form, x, bits)
        piece, power = EXP2_PIECE, argument >> bits
    elif finish == Finish.RSQRT:
        piece, power = RSQRT_PIECE | own_power & 1, ~(own_power >> 1)
    else:
        piece, power = RECIPROCAL_PIECE, ~own_power
    mantissas = look_up(form.table, piece << bits | argument & ((1 << bits) - 1))
    return in_range(form, saturate(mantissas, form.bits), power - bits)


@compilable
def highest_exponent(form: FloatFormat, words: Ints) -> Integers:
    """Finds the highest exponent along the first axis."""
    top = FLOAT_EXPONENT_MIN
    for word in words:
        top = np.maximum(top, unpack(form, word).exponents)
    return top


@compilable
def running_sums(form: FloatFormat, rows: Ints) -> Numbers:
    """The sum of `[rows, lanes, ...]` words. Each row and the total so far meet at the highest exponent so far."""
    total, top = 0, FLOAT_EXPONENT_MIN
    for row in rows:
        earlier_top, top = top, np.maximum(highest_exponent(form, row), top)
        total = shift(total, top - earlier_top)
        for word in row:
            total = total + to_fixed(form, unpack(form, word), top)
    return normalize(form, total, top - form.headroom)


def to_blocks(form: FloatFormat, words: Ints, bits: int, size: int) -> Blocks:
    """Vectors as a unit takes them: `size` mantissas of `bits` to an exponent."""
    *vectors, length = words.shape
    mantissas, exponents = words.copy(), np.empty((*vectors, ceil_div(length, size)), np.int64)
    _round_words(form, mantissas.reshape(-1, length), exponents.reshape(-1, exponents.shape[-1]), bits, size)
    return Blocks(mantissas, exponents, size)


@compiled
def _round_words(form: FloatFormat, vectors: Ints, exponents: Ints, bits: int, size: int) -> None:
    """Replaces each word of `vectors` with its mantissa, and fills `exponents`."""
    for vector in range(len(vectors)):
        for at in range(exponents.shape[1]):
            block = vectors[vector, at * size : (at + 1) * size]
            top = highest_exponent(form, block)
            for lane in range(len(block)):
                fixed = to_fixed(form, unpack(form, block[lane]), top)
                block[lane] = saturate(shift_rounded(fixed, FIXED_BITS - bits), bits)
            exponents[vector, at] = top + form.bits - bits


def to_fraction(form: FloatFormat, x: Numbers, bits: int) -> Ints:
    """A value from 0 to 1. One itself becomes the largest code."""
    return clip(at_point(form, x, FRACTION_POINT) >> (FRACTION_POINT - bits), 0, (1 << bits) - 1)


@compilable
def from_unit(form: FloatFormat, mantissas: Integers, exponents: Integers, bits: int) -> Integers:
    """The words that hold a unit's result. They are not normalized."""
    spare = form.bits - bits
    return pack(form, Numbers(mantissas << spare, clip(exponents - spare, FLOAT_EXPONENT_MIN, FLOAT_EXPONENT_MAX)))


def round_to_mxfp8(x: Blocks, bits: int) -> Blocks:
    """Rounds each block of 32 mantissas to MXFP8's values, and halves it if one rounds up past its range."""
    rounded = split_blocks(quantize_mx(x.mantissas, FP8, "round-up").values().astype(np.int64), MX_BLOCK)
    halves = np.abs(rounded).max(axis=-1) >> (bits - 1)
    mantissas = join_blocks(rounded >> halves[..., None], x.mantissas.shape[-1])
    return Blocks(mantissas, x.element_exponents()[..., ::MX_BLOCK] + halves, MX_BLOCK)
