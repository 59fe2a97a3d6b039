"""The steps of measuring and rounding a number, as functions for `Stages.compute`."""

from amaranth import Module, Mux, Value

from .scaling import bit_length, block_exponent, full_scale, round_last_bit, shift_amount, shift_by


def length_finder(m: Module, value: Value) -> Value:
    """The bit length of a number without its sign."""
    return bit_length(m, "length", value)


def exponent_distance(m: Module, high: Value, low: Value, bits: int) -> Value:
    """The difference of two exponents, limited to what a shifter takes."""
    return shift_amount(m, "amount", high - low, 1 << bits, 0)


def shifter(_: Module, value: Value, amount: Value, most_left: int, bits: int) -> Value:
    """A number moved left by a constant, and then right by an amount."""
    moved = shift_by(value, amount, most_left)
    return moved[:bits].as_signed() if len(moved) > bits else moved


def share_exponent(m: Module, top: Value, bits: int) -> dict[str, Value]:
    """The exponent that a block's mantissas share, and whether that is out of range."""
    return dict(zip(("shared_exponent", "out_of_range"), block_exponent(m, "exponent", top, bits), strict=True))


def rounder(m: Module, halves: Value, negative: Value, saturates: Value) -> Value:
    """A mantissa from its value in half units."""
    return Mux(saturates, full_scale(negative, len(halves) - 1), round_last_bit(m, "rounded", halves))
