"""How a 4-bit weight becomes two radix-4 digits, each of which picks a multiple of its input."""

from dataclasses import dataclass

from amaranth import Shape, signed

from ...hw.formats.mx import FP4
from ...hw.units.mac import MacParams
from ..common.arithmetic import is_plain

LOW_DIGITS = (-2, -1, 1)


@dataclass(frozen=True)
class DigitScheme:
    """A weight is `4 * high + low + offset`, with `low` from -2 to 1.

    INT4 alone fits the same digits in `high`. FP4 needs -3 to 3, built as a magnitude and a sign.
    Plain arithmetic multiplies by the whole code, so it has no offset and needs only the input itself.
    """

    params: MacParams

    @property
    def high_has_sign(self) -> bool:
        return self.params.has_mxfp4

    @property
    def high_digits(self) -> tuple[int, ...]:
        return (1, 2, 3) if self.high_has_sign else LOW_DIGITS

    @property
    def int4_offset(self) -> int:
        if is_plain():
            return 0
        return 2 if self.high_has_sign else 10

    @property
    def codes(self) -> list[tuple[int, int]]:
        """The high and low digit of each code. An array of both formats has its FP4 codes second."""
        weights = [code - self.int4_offset for code in range(16)] if self.params.has_int4 else []
        weights += FP4.integers.tolist() if self.params.has_mxfp4 else []
        return [((weight + 2) // 4, (weight + 2) % 4 - 2) for weight in weights]

    @property
    def multiples(self) -> dict[int, Shape]:
        """The multiples of an input that all columns share, by factor. Doubling is left to the wiring."""
        bits = self.params.activation_bits
        if is_plain():
            return {1: signed(bits)}
        shared = {1: signed(bits), -1: signed(bits + 1)}
        return shared | {3: signed(bits + 2)} if self.high_has_sign else shared

    @property
    def multiples_bits(self) -> int:
        return sum(shape.width for shape in self.multiples.values())
