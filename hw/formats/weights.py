"""Integer weight matrices with a scale and a zero point per group."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...inputs.errors import InputError
from .blocks import Floats, Ints, join_blocks, quantize, split_blocks, spread_blocks
from .mx import MxBlocks

CODE_BITS = 4
INT_SCALE_BITS = 16
GROUP_SIZES = (32, 64, 128)
WEIGHT_WIDTHS = (4, 8, 16)


@dataclass(frozen=True)
class IntWeights:
    """An `[outputs, inputs]` matrix worth `(code - zero) * scale * 2^exponent`.

    Codes and zero points are unsigned, of `bits` bits. Scales are signed 16-bit. Scales and zero points
    are `[outputs, groups]`.
    """

    codes: Ints
    scales: Ints
    zeros: Ints
    exponent: int
    group: int
    bits: int = CODE_BITS

    def __post_init__(self) -> None:
        if self.group not in GROUP_SIZES:
            raise InputError(f"a group of {self.group} weights is not supported; choose 32, 64 or 128")
        if self.bits not in WEIGHT_WIDTHS:
            raise InputError(f"{self.bits}-bit weights are not supported; choose 4, 8 or 16")

    def values(self) -> Floats:
        zeros, scales = (spread_blocks(a, self.group, self.codes.shape[-1]) for a in (self.zeros, self.scales))
        return np.ldexp(((self.codes - zeros) * scales).astype(np.float64), self.exponent)


Weights = IntWeights | MxBlocks


def quantize_weights(matrix: ArrayLike, group: int, bits: int = CODE_BITS) -> IntWeights:
    """Spreads each group's codes over its range, which is widened to hold zero."""
    values = np.asarray(matrix, np.float64)
    groups = split_blocks(values, group)
    low, high = np.minimum(groups.min(axis=-1), 0), np.maximum(groups.max(axis=-1), 0)
    largest_code = (1 << bits) - 1
    wanted = (high - low) / largest_code
    exponent = int(quantize(wanted.ravel(), INT_SCALE_BITS).exponents[0])
    scales = np.clip(np.ceil(np.ldexp(wanted, -exponent)), 1, (1 << (INT_SCALE_BITS - 1)) - 1)
    steps = np.ldexp(scales, exponent)
    zeros = np.minimum(np.rint(-low / steps), largest_code)
    codes = np.clip(np.rint(groups / steps[..., None]) + zeros[..., None], 0, largest_code).astype(np.int64)
    return IntWeights(
        join_blocks(codes, values.shape[-1]),
        scales.astype(np.int64),
        zeros.astype(np.int64),
        exponent,
        group,
        bits,
    )
