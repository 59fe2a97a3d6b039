"""The vector engine's arithmetic, bit for bit. `rtl_gen.core.vector` builds the same operations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...hw.core.instructions import Finish
from ...hw.formats.blocks import Blocks, Floats, Ints, join_blocks, split_blocks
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
from .arithmetic import bit_length, full_scale, look_up, product, saturate, shift_rounded


class Numbers(NamedTuple):
    """Elements that each have their own exponent."""

    mantissas: Ints
    exponents: Ints

    @classmethod
    def zeros(cls, *shape: int) -> "Numbers":
        return cls(np.zeros(shape, np.int64), np.full(shape, FLOAT_EXPONENT_MIN))

    @classmethod
    def unpack(cls, form: FloatFormat, words: Ints) -> "Numbers":
        """Undoes `FloatFormat.pack`."""
        return cls(words << 64 - form.bits >> 64 - form.bits, words << 64 - form.width >> 64 - FLOAT_EXPONENT_BITS)

    def pack(self, form: FloatFormat) -> Ints:
        return form.pack(self.mantissas, self.exponents)

    def each(self, change: Callable[[Ints], Ints]) -> "Numbers":
        """The same rearrangement of both parts."""
        return Numbers(change(self.mantissas), change(self.exponents))

    def at(self, *index: Any) -> "Numbers":
        return Numbers(self.mantissas[index], self.exponents[index])

    def put(self, index: Any, values: "Numbers") -> None:
        self.mantissas[index], self.exponents[index] = values

    def where(self, kept: ArrayLike) -> "Numbers":
        """Zero where not `kept`."""
        return Numbers(np.where(kept, self.mantissas, 0), np.where(kept, self.exponents, FLOAT_EXPONENT_MIN))

    def values(self) -> Floats:
        return np.ldexp(self.mantissas.astype(np.float64), self.exponents)


def in_range(form: FloatFormat, mantissas: Ints, exponents: Ints) -> Numbers:
    if exponents.max() > FLOAT_EXPONENT_MAX:
        limited = np.where(exponents > FLOAT_EXPONENT_MAX, full_scale(mantissas, form.bits), mantissas)
        mantissas, exponents = np.where(mantissas == 0, 0, limited), np.minimum(exponents, FLOAT_EXPONENT_MAX)
    kept = (mantissas != 0) & (exponents >= FLOAT_EXPONENT_MIN)
    return Numbers(mantissas, exponents) if kept.all() else Numbers(mantissas, exponents).where(kept)


def normalize(form: FloatFormat, totals: Ints, exponents: ArrayLike) -> Numbers:
    distance = bit_length(totals) - (form.bits - 1)
    return in_range(form, saturate(shift_rounded(totals, distance), form.bits), distance + np.asarray(exponents))


def multiply(form: FloatFormat, a: Numbers, b: Numbers) -> Numbers:
    """A product with its guard bits, which only `add` can finish."""
    return Numbers(product(form.product, a.mantissas, b.mantissas), a.exponents + b.exponents + form.product.drop)


def add(form: FloatFormat, left: Numbers, c: Numbers, subtract: bool = False) -> Numbers:
    right, right_exponents = (
        (-c.mantissas if subtract else c.mantissas) << PRODUCT_GUARD_BITS,
        c.exponents - PRODUCT_GUARD_BITS,
    )
    exponents = np.maximum(left.exponents, right_exponents)
    totals = (left.mantissas >> exponents - left.exponents) + (right >> exponents - right_exponents)
    return normalize(form, totals, exponents)


def to_fixed(form: FloatFormat, x: Numbers, top: ArrayLike) -> Ints:
    """Integers that a mantissa with the exponent `top` would fill, rounded down. Larger ones saturate."""
    distance = np.asarray(top) - x.exponents
    return np.where(distance < 0, full_scale(x.mantissas, FIXED_BITS), x.mantissas << form.headroom >> distance)


def at_point(form: FloatFormat, x: Numbers, point: int) -> Ints:
    return to_fixed(form, x, form.headroom - point)


def apply_function(form: FloatFormat, finish: Finish, x: Numbers) -> Numbers:
    bits = form.fraction_bits
    if finish == Finish.EXP2:
        argument = at_point(form, x, bits)
        piece, power = EXP2_PIECE, argument >> bits
    else:
        argument, own_power = x.mantissas, x.exponents + bits
        is_root = finish == Finish.RSQRT
        piece, power = (RSQRT_PIECE | own_power & 1, ~(own_power >> 1)) if is_root else (RECIPROCAL_PIECE, ~own_power)
    mantissas = look_up(form.table, piece << bits | argument & ((1 << bits) - 1))
    return in_range(form, saturate(mantissas, form.bits), power - bits)


def running_sums(form: FloatFormat, rows: Numbers) -> Numbers:
    """The sum of `[..., rows, lanes]`. The total so far is rounded, and joins each row as one more lane."""
    total = Numbers.zeros(*rows.mantissas.shape[:-2])
    for index in range(rows.mantissas.shape[-2]):
        row = rows.at(..., index, slice(None))
        top = np.maximum(row.exponents.max(axis=-1), total.exponents)
        fixed = to_fixed(form, row, top[..., None]).sum(axis=-1) + to_fixed(form, total, top)
        total = normalize(form, fixed, top - form.headroom)
    return total


def to_blocks(form: FloatFormat, x: Numbers, bits: int, size: int) -> Blocks:
    """Vectors as a unit takes them: `size` mantissas of `bits` to an exponent."""
    lifted = split_blocks(x.exponents - FLOAT_EXPONENT_MIN, size)
    blocks = Numbers(split_blocks(x.mantissas, size), lifted + FLOAT_EXPONENT_MIN)
    top = blocks.exponents.max(axis=-1)
    mantissas = saturate(shift_rounded(to_fixed(form, blocks, top[..., None]), FIXED_BITS - bits), bits)
    return Blocks(join_blocks(mantissas, x.mantissas.shape[-1]), top + form.bits - bits, size)


def to_fraction(form: FloatFormat, x: Numbers, bits: int) -> Ints:
    """A value from 0 to 1. One itself becomes the largest code."""
    return np.clip(at_point(form, x, FRACTION_POINT) >> (FRACTION_POINT - bits), 0, (1 << bits) - 1)


def from_blocks(form: FloatFormat, blocks: Blocks, bits: int) -> Numbers:
    """A unit's result as an operand. It is not normalized."""
    exponents = np.clip(blocks.element_exponents() - (form.bits - bits), FLOAT_EXPONENT_MIN, FLOAT_EXPONENT_MAX)
    return Numbers(blocks.mantissas << (form.bits - bits), exponents)


def round_to_mxfp8(x: Blocks, bits: int) -> Blocks:
    """Each 32 mantissas take the values of MXFP8. They are all halved if one of them rounds up past its range."""
    rounded = split_blocks(quantize_mx(x.mantissas, FP8, "round-up").values().astype(np.int64), MX_BLOCK)
    halves = np.abs(rounded).max(axis=-1) >> (bits - 1)
    mantissas = join_blocks(rounded >> halves[..., None], x.mantissas.shape[-1])
    return Blocks(mantissas, x.element_exponents()[..., ::MX_BLOCK] + halves, MX_BLOCK)
