"""Integer arithmetic shared by the exact models. `rtl_gen.common` builds the same operations."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.arithmetic import AccumulatorFormat, ProductFormat
from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Flags, Ints
from ...hw.formats.tables import TABLE_GUARD_BITS, Table
from ..compiling import Integers, compilable, unchecked, unsigned_bit_length, where

# The top of zero: below that of any number, so that a zero never sets an exponent.
NO_TOP = -(1 << 40)


@compilable
def bit_length(values: Integers) -> Integers:
    """Counts a value's bits without its sign. Only zero has none."""
    signs = values >> 63
    return unsigned_bit_length(values ^ signs | signs & 1)


@compilable
def top_of(mantissas: Integers, exponents: Integers) -> Integers:
    """The power of two that bounds `mantissa * 2^exponent`."""
    return where(mantissas == 0, NO_TOP, bit_length(mantissas) + exponents)


@compilable
def clip(values: Integers, lowest: int, highest: int) -> Integers:
    return np.minimum(np.maximum(values, lowest), highest)


@compilable
def shift(values: Integers, distance: Integers) -> Integers:
    """`values / 2^distance`, rounded down. A negative distance shifts left."""
    return values << clip(-distance, 0, 63) >> clip(distance, 0, 63)


@compilable
def shift_rounded(values: Integers, distance: Integers) -> Integers:
    """`values / 2^distance`, with halves rounded up."""
    return (shift(values, distance - 1) + 1) >> 1


@compilable
def saturate(values: Integers, bits: int) -> Integers:
    return clip(values, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


@compilable
def full_scale(signs: Integers, bits: int) -> Integers:
    return signs >> 63 ^ (1 << (bits - 1)) - 1


@compilable
def product(form: ProductFormat, a: Integers, b: Integers) -> Integers:
    total = _whole_rows(form, a, b)
    for place in range(0, _rounded_bits(form), 2):
        total = total + _rounded_row(form, a, b, place)
    return total


@unchecked
def fill_products(form: ProductFormat, a: Ints, b: Ints, totals: Ints) -> None:
    """The `product` of each lane of three equally long arrays. With the lanes innermost, several go at once."""
    set_bits = 0
    for lane in range(len(totals)):
        totals[lane] = _whole_rows(form, a[lane], b[lane])
        set_bits |= b[lane]
    # A power of two, such as the 1 of a plain copy, has nothing in the rounded rows.
    if set_bits & (1 << _rounded_bits(form)) - 1:
        for place in range(0, _rounded_bits(form), 2):
            for lane in range(len(totals)):
                totals[lane] += _rounded_row(form, a[lane], b[lane], place)


@compilable
def _rounded_bits(form: ProductFormat) -> int:
    """The low bits of b, whose digits' rows are rounded."""
    return 2 * min(form.digits, (form.drop + 1) // 2)


@compilable
def _whole_rows(form: ProductFormat, a: Integers, b: Integers) -> Integers:
    # The digits above the rounded rows add up to b's upper part, rounded by the bit below it.
    upper = ((b << 1 >> _rounded_bits(form)) + 1) >> 1
    return a * upper << max(0, _rounded_bits(form) - form.drop)


@compilable
def _rounded_row(form: ProductFormat, a: Integers, b: Integers, place: int) -> Integers:
    """`a` times the Booth digit of `b` at bit `place`, which is rounded before it takes the digit's sign."""
    below, low, high = b << 1 & 1 << place != 0, b & 1 << place != 0, b & 2 << place != 0
    unsigned = where(low != below, a, where(high != low, a << 1, 0))
    row = unsigned + (1 << form.drop - place - 1) >> form.drop - place
    return where(high, -row, row)


@compilable
def least_top(form: AccumulatorFormat, total: Integers, top: Integers) -> Integers:
    """An accumulator's next top is the highest of this and its terms' tops."""
    return where(total == 0, NO_TOP, top + (bit_length(total) > form.safe_bits))


@compilable
def aligned(form: AccumulatorFormat, mantissas: Integers, exponents: Integers, top: Integers) -> Integers:
    """What a term adds to a total that has this top."""
    return shift_rounded(mantissas, top - form.precision - exponents)


@dataclass(frozen=True)
class Sum:
    """The contents of an array of accumulators."""

    form: AccumulatorFormat
    total: Ints
    top: Ints

    @classmethod
    def start(cls, form: AccumulatorFormat) -> "Sum":
        return cls(form, np.array(form.start_total), np.array(form.start_top))

    @property
    def exponent(self) -> Ints:
        return self.top - self.form.precision

    def add(self, mantissas: Ints, exponents: Ints, tops: Ints) -> "Sum":
        """Adds the terms along the last axis in one step."""
        top = np.maximum(least_top(self.form, self.total, self.top), tops.max(axis=-1))
        terms = aligned(self.form, mantissas, exponents, top[..., None])
        return Sum(self.form, shift(self.total, top - self.top) + terms.sum(axis=-1), top)


@compilable
def round_to_block(mantissas: Ints, exponents: Ints, bits: int) -> tuple[Integers, Integers]:
    """Rounds the first axis to one block, in place. Returns its exponent and whether it overflowed."""
    top = NO_TOP
    for at in range(len(mantissas)):
        top = np.maximum(top, top_of(mantissas[at], exponents[at]))
    shared, highest_top = clip(top - (bits - 1), EXPONENT_MIN, EXPONENT_MAX), EXPONENT_MAX + bits - 1
    for at in range(len(mantissas)):
        mantissa, exponent = mantissas[at], exponents[at]
        rounded = saturate(shift_rounded(mantissa, shared - exponent), bits)
        mantissas[at] = where(top_of(mantissa, exponent) > highest_top, full_scale(mantissa, bits), rounded)
    return shared, top > highest_top


def share_exponent(mantissas: Ints, exponents: Ints, bits: int) -> tuple[Ints, Ints, Flags]:
    """Rounds the last axis to one block. Returns its mantissas, its exponent and whether it overflowed."""
    rounded, exponents = mantissas.copy(), np.broadcast_to(exponents, mantissas.shape)
    shared, overflow = round_to_block(np.moveaxis(rounded, -1, 0), np.moveaxis(exponents, -1, 0), bits)
    return rounded, shared, overflow


@compilable
def leading_fraction(values: Integers, bits: int) -> Integers:
    """The `bits` bits that follow a positive value's leading one."""
    return shift(values, bit_length(values) - 1 - bits) & ((1 << bits) - 1)


@compilable
def look_up(table: Table, inputs: Integers) -> Integers:
    row, offset = inputs >> table.offset_bits, inputs & ((1 << table.offset_bits) - 1)
    level, slope, curve = table.coefficients[0, row], table.coefficients[1, row], table.coefficients[2, row]
    rise = product(table.slope_product, offset, slope + product(table.curve_product, offset, curve))
    return shift_rounded(level + rise, TABLE_GUARD_BITS)
