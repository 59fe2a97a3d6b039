"""Smooth functions as small tables of quadratics."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arithmetic import ProductFormat
from .blocks import Ints, ceil_div

TABLE_GUARD_BITS = 3


@dataclass(frozen=True)
class Table:
    """A function of an unsigned input. Its top bits pick a row; the rest are `t` in `c0 + t (c1 + t c2)`.

    Coefficients carry `TABLE_GUARD_BITS` more fraction bits than the output.
    """

    name: str
    offset_bits: int
    rows: tuple[tuple[int, int, int], ...]

    @property
    def input_bits(self) -> int:
        return self.offset_bits + (len(self.rows) - 1).bit_length()

    @cached_property
    def output_bits(self) -> int:
        """Signed, with room for the interpolation to pass the largest row."""
        return self.coefficient_bits(0) - TABLE_GUARD_BITS + 1

    @cached_property
    def coefficients(self) -> Ints:
        """The rows' coefficients, indexed by `[order, row]`."""
        return np.array(self.rows).T

    def coefficient_bits(self, order: int) -> int:
        return int(np.abs(self.coefficients[order]).max()).bit_length() + 1

    @cached_property
    def curve_product(self) -> ProductFormat:
        """The format of `t c2`."""
        return ProductFormat(self.offset_bits + 1, self.coefficient_bits(2), self.offset_bits)

    @cached_property
    def slope_product(self) -> ProductFormat:
        """The format of `t (c1 + t c2)`."""
        slope_bits = max(self.coefficient_bits(1), self.coefficient_bits(2)) + 1
        return ProductFormat(self.offset_bits + 1, slope_bits, self.offset_bits)


def fit_table(name: str, fraction_bits: int, *pieces: Callable[[float], float]) -> Table:
    """Tabulates each piece over 0 to 1, in and out with `fraction_bits`. Higher input bits pick the piece."""
    # A quadratic gains three bits per index bit, and starts five bits ahead on functions like 1/(1+x).
    index_bits = max(2, ceil_div(fraction_bits - 5, 3))
    count = 1 << index_bits
    unit = 2.0 ** (fraction_bits + TABLE_GUARD_BITS)
    reach = math.sqrt(3) / 4  # Chebyshev nodes spread the error evenly
    rows = []
    for piece in pieces:
        for index in range(count):
            left, middle, right = (piece((index + 0.5 + side * reach) / count) for side in (-1, 0, 1))
            curve = (left - 2 * middle + right) / (2 * reach**2)
            slope = (right - left) / (2 * reach) - curve
            rows.append((round((middle - slope / 2 - curve / 4) * unit), round(slope * unit), round(curve * unit)))
    return Table(name, fraction_bits - index_bits, tuple(rows))
