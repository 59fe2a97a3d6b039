"""Integer arithmetic shared by the exact models. `rtl_gen.common` builds the same operations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...hw.formats.arithmetic import AccumulatorFormat, ProductFormat
from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Flags, Ints
from ...hw.formats.tables import TABLE_GUARD_BITS, Table

# The top of zero: below that of any number, so that a zero never sets an exponent.
NO_TOP = -(1 << 40)

_POWERS_OF_TWO = 1 << np.arange(63, dtype=np.int64)


def magnitude(values: Ints) -> Ints:
    """Has the bit length of the value without its sign, and is zero only for zero."""
    signs = values >> 63
    return values ^ signs | signs & 1


def bit_length(values: Ints) -> Ints:
    return _POWERS_OF_TWO.searchsorted(magnitude(values), side="right")


def top_of(mantissas: Ints, exponents: ArrayLike) -> Ints:
    """The power of two that bounds `mantissa * 2^exponent`."""
    return np.where(mantissas == 0, NO_TOP, bit_length(mantissas) + np.asarray(exponents))


def shift(values: Ints, distance: ArrayLike) -> Ints:
    """`values / 2^distance`, rounded down. A negative distance shifts left."""
    # NumPy defines shifts by 64 bits and more: they leave only the sign, or nothing.
    wanted = np.asarray(distance, np.int64)
    right = np.maximum(wanted, 0)
    return values << right - wanted >> right


def shift_rounded(values: Ints, distance: ArrayLike) -> Ints:
    """`values / 2^distance`, with halves rounded up."""
    return (shift(values, np.asarray(distance) - 1) + 1) >> 1


def saturate(values: Ints, bits: int) -> Ints:
    return np.minimum(np.maximum(values, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)


def full_scale(signs: Ints, bits: int) -> Ints:
    return signs >> 63 ^ (1 << (bits - 1)) - 1


def product(form: ProductFormat, a: Ints, b: Ints) -> Ints:
    rounded_rows = min(form.digits, (form.drop + 1) // 2)
    # The digits above the rounded rows add up to b's upper part, rounded by the bit below it.
    upper = ((b << 1 >> 2 * rounded_rows) + 1) >> 1
    total = a * upper << max(0, 2 * rounded_rows - form.drop)
    # A power of two, such as the 1 of a plain copy, has nothing in the rounded rows.
    if not rounded_rows or (np.size(b) == 1 and not np.ravel(b)[0] % (1 << 2 * rounded_rows)):
        return total
    places = 2 * np.arange(rounded_rows).reshape(-1, *[1] * total.ndim)
    triples = b << 1 >> places
    digits = (triples & 1) + (triples >> 1 & 1) - (triples >> 1 & 2)
    rows = ((a * np.abs(digits) >> (form.drop - 1 - places)) + 1) >> 1
    return total + (np.sign(digits) * rows).sum(axis=0)


@dataclass(frozen=True)
class Sum:
    """An accumulator's contents."""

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
        crowded = bit_length(self.total) > self.form.safe_bits
        top = np.maximum(np.where(self.total == 0, NO_TOP, self.top + crowded), tops.max(axis=-1))
        terms = shift_rounded(mantissas, top[..., None] - self.form.precision - exponents)
        return Sum(self.form, shift(self.total, top - self.top) + terms.sum(axis=-1), top)


def share_exponent(mantissas: Ints, exponents: ArrayLike, bits: int) -> tuple[Ints, Ints, Flags]:
    """Rounds the last axis to one block. Returns its mantissas, its exponent and whether it overflowed."""
    tops = top_of(mantissas, exponents)
    shared = np.clip(tops.max(axis=-1) - (bits - 1), EXPONENT_MIN, EXPONENT_MAX)
    too_large = tops > EXPONENT_MAX + bits - 1
    rounded = saturate(shift_rounded(mantissas, shared[..., None] - np.asarray(exponents)), bits)
    return np.where(too_large, full_scale(mantissas, bits), rounded), shared, np.any(too_large, axis=-1)


def leading_fraction(values: Ints, bits: int) -> Ints:
    """The `bits` bits that follow a positive value's leading one."""
    return shift(values, bit_length(values) - 1 - bits) & ((1 << bits) - 1)


def look_up(table: Table, inputs: Ints) -> Ints:
    level, slope, curve = table.coefficients[:, inputs >> table.offset_bits]
    offset = inputs & ((1 << table.offset_bits) - 1)
    rise = product(table.slope_product, offset, slope + product(table.curve_product, offset, curve))
    return shift_rounded(level + rise, TABLE_GUARD_BITS)
