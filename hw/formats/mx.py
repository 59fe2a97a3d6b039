"""The OCP microscaling formats MXFP4 and MXFP8."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.errors import InputError
from .blocks import Flags, Floats, Ints, join_blocks, split_blocks, spread_blocks, unpack_nibbles

MX_BLOCK = 32
SCALE_BITS = 8
SCALE_BIAS = 127
SCALE_NAN = 255

ScaleRule = Literal["ocp", "round-up"]


@dataclass(frozen=True)
class Element:
    """A small float whose every value is an integer times 2^`unit_exponent`."""

    dtype_name: str
    bits: int
    largest: float
    unit_exponent: int

    @cached_property
    def values(self) -> Floats:
        import ml_dtypes  # slow to import, and not every command needs it

        return np.arange(1 << self.bits, dtype=np.uint8).view(getattr(ml_dtypes, self.dtype_name)).astype(np.float64)

    @cached_property
    def is_nan(self) -> Flags:
        return np.isnan(self.values)

    @cached_property
    def integers(self) -> Ints:
        """Each code in units of 2^`unit_exponent`; NaN codes read as zero."""
        return np.ldexp(np.nan_to_num(self.values), -self.unit_exponent).astype(np.int64)

    @property
    def integer_bits(self) -> int:
        return int(self.integers.max()).bit_length() + 1

    def encode(self, values: Floats) -> Ints:
        """Nearest code, ties to even. Searching in float64 avoids the double rounding of a cast."""
        sign = 1 << (self.bits - 1)
        grid = self.values[:sign][~self.is_nan[:sign]]
        midpoints = (grid[:-1] + grid[1:]) / 2
        below = np.searchsorted(midpoints, np.abs(values), side="left")
        above = np.searchsorted(midpoints, np.abs(values), side="right")
        return np.where(below % 2 == 0, below, above) + sign * np.signbit(values)


FP4 = Element("float4_e2m1fn", bits=4, largest=6.0, unit_exponent=-1)
FP8 = Element("float8_e4m3fn", bits=8, largest=448.0, unit_exponent=-9)
FP8_SIGNIFICANT_BITS = 4


@dataclass(frozen=True)
class MxBlocks:
    """Element codes along the last axis, and an E8M0 scale byte for each 32 of them."""

    element: Element
    codes: Ints
    scales: Ints

    def values(self) -> Floats:
        scales = spread_blocks(self.scales, MX_BLOCK, self.codes.shape[-1])
        return np.where(scales == SCALE_NAN, np.nan, np.ldexp(self.element.values[self.codes], scales - SCALE_BIAS))


def quantize_mx(values: ArrayLike, element: Element, rule: ScaleRule = "ocp") -> MxBlocks:
    """The OCP rule may clip a block's largest element; the round-up rule never does.

    A block that holds a NaN or an infinity gets the NaN scale.
    """
    if rule not in ("ocp", "round-up"):
        raise InputError(f"unknown scale rule {rule!r}; choose ocp or round-up")
    vectors = np.asarray(values, np.float64)
    blocks = split_blocks(vectors, MX_BLOCK)
    finite = np.isfinite(blocks).all(axis=-1, keepdims=True)
    blocks = np.where(finite, blocks, 0.0)
    fraction, power = np.frexp(np.abs(blocks).max(axis=-1))
    limit_fraction, limit_power = np.frexp(element.largest)
    exponents = power.astype(np.int64) - limit_power
    if rule == "round-up":
        exponents += fraction > limit_fraction
    exponents = np.where(fraction == 0, -SCALE_BIAS, np.clip(exponents, -SCALE_BIAS, SCALE_BIAS))
    codes = element.encode(np.ldexp(blocks, -exponents[..., None]))
    scales = np.where(np.squeeze(finite, -1), exponents + SCALE_BIAS, SCALE_NAN)
    return MxBlocks(element, join_blocks(codes, vectors.shape[-1]), scales)


def unpack_mxfp4(packed: np.ndarray, scales: np.ndarray) -> MxBlocks:
    """Reads a checkpoint's `weight_packed` and `weight_scale`: the even input is in the low nibble."""
    return MxBlocks(FP4, unpack_nibbles(packed), scales.astype(np.int64))
