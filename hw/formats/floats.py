"""The vector engine's numbers: a signed mantissa and an exponent of its own for every element."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from .arithmetic import ProductFormat
from .blocks import Ints
from .tables import Table, fit_table

FLOAT_EXPONENT_BITS = 8
FLOAT_EXPONENT_MIN = -(1 << (FLOAT_EXPONENT_BITS - 1))
FLOAT_EXPONENT_MAX = -FLOAT_EXPONENT_MIN - 1
# With these extra bits in a product, parameters and the units' results lose nothing by being unnormalized.
PRODUCT_GUARD_BITS = 6
# A result that is summed, compared or sent to a unit first becomes an integer of this width.
FIXED_BITS = 32
FRACTION_POINT = 30
LOGIT_POINT = 18

EXP2_PIECE, RECIPROCAL_PIECE, RSQRT_PIECE = 0, 1, 2
Integers = TypeVar("Integers", int, Ints)


@dataclass(frozen=True)
class FloatFormat:
    """`mantissa * 2^exponent`. Zero has the lowest exponent; a result past the highest saturates."""

    bits: int

    @property
    def width(self) -> int:
        return self.bits + FLOAT_EXPONENT_BITS

    @property
    def fraction_bits(self) -> int:
        """The bits after a positive mantissa's leading one."""
        return self.bits - 2

    @property
    def headroom(self) -> int:
        """How far a mantissa moves left to fill a fixed-point integer."""
        return FIXED_BITS - self.bits

    @cached_property
    def product(self) -> ProductFormat:
        return ProductFormat(self.bits, self.bits, self.bits - PRODUCT_GUARD_BITS)

    @property
    def table(self) -> Table:
        return _function_table(self.fraction_bits)

    def nearest(self, value: float) -> tuple[int, int]:
        """The mantissa and exponent of a constant."""
        if value == 0:
            return 0, FLOAT_EXPONENT_MIN
        fraction, power = math.frexp(value)
        return min(round(math.ldexp(fraction, self.bits - 1)), (1 << (self.bits - 1)) - 1), power - (self.bits - 1)

    def pack(self, mantissa: Integers, exponent: Integers) -> Integers:
        return mantissa & (1 << self.bits) - 1 | (exponent & (1 << FLOAT_EXPONENT_BITS) - 1) << self.bits


@cache
def _function_table(fraction_bits: int) -> Table:
    """Every piece runs between 1 and 2. The root has one for even powers and one for odd."""
    return fit_table(
        "functions",
        fraction_bits,
        lambda x: 2**x,
        lambda x: 2 / (1 + x),
        lambda x: 2 / math.sqrt(1 + x),
        lambda x: 2 / math.sqrt(2 + 2 * x),
    )
