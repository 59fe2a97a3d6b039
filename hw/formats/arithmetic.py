"""Formats of the arithmetic parts that the units share. The generator and the exact model both read them."""

from dataclasses import dataclass

from .blocks import ceil_div, ceil_log2


@dataclass(frozen=True)
class ProductFormat:
    """A signed product without its lowest `drop` bits.

    `b` is recoded into radix-4 Booth digits. Each digit's row is rounded on its own, by magnitude, so the
    dropped columns are never built and the error has no sign of its own.
    """

    a_bits: int
    b_bits: int
    drop: int = 0

    @property
    def digits(self) -> int:
        return ceil_div(self.b_bits, 2)

    @property
    def bits(self) -> int:
        """Holds any product, with its rounding error."""
        return self.a_bits + self.b_bits - self.drop


@dataclass(frozen=True)
class AccumulatorFormat:
    """A floating sum that takes `terms` terms at a time, worth `total * 2^(top - precision)`.

    `top` bounds the largest term so far, and rises when the total nears its limit, so any number of terms
    fits. A new sum starts from `start_total` and `start_top`.
    """

    terms: int
    term_bits: int
    exponent_bits: int
    precision: int
    start_total: int = 0
    start_top: int = 0

    @property
    def safe_bits(self) -> int:
        """A total of this magnitude still has room for one more set of terms."""
        return self.precision + ceil_log2(self.terms)

    @property
    def total_bits(self) -> int:
        return self.safe_bits + 2
