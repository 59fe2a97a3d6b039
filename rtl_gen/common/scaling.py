"""Measuring, shifting and rounding numbers that have an exponent.

A number's *top* is the power of two that bounds it. Zero has the lowest top that its signal can hold, so that
it never sets an exponent. `models.exact.arithmetic` has the same operations on integers.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MAX, EXPONENT_MIN
from .block import named


def no_top(bits: int) -> Const:
    return Const(-(1 << (bits - 1)), signed(bits))


def magnitude(value: Value) -> Value:
    """Returns a word with the bit length of the value without its sign. It is zero only for zero."""
    if not value.shape().signed:
        return value
    return value[:-1] ^ value[-1].replicate(len(value) - 1) | value[-1]


def combined_magnitude(values: Sequence[Value]) -> Value:
    """Returns a word with the bit length of the largest value."""
    if len(values) == 1:
        return magnitude(values[0])
    half = len(values) // 2
    return reduce(or_, map(combined_magnitude, (values[:half], values[half:])))


def bit_length(m: Module, name: str, value: Value) -> Signal:
    # With a one put below the value, the length is the place of the highest one.
    bits = named(m, f"{name}_bits", Cat(Const(1, 1), magnitude(value)))

    def highest(low: int, order: int) -> Value:
        if order == 0:
            return Cat()
        middle = low + (1 << (order - 1))
        if middle >= len(bits):
            return Cat(highest(low, order - 1), Const(0, 1))
        in_upper = bits[middle : low + (1 << order)].any()
        if order == 1:
            return in_upper
        return Cat(Mux(in_upper, highest(middle, order - 1), highest(low, order - 1)), in_upper)

    return named(m, name, highest(0, (len(bits) - 1).bit_length()))


def top_of(m: Module, name: str, value: Value, exponent: Value, bits: int) -> Signal:
    length = bit_length(m, f"{name}_length", value)
    return named(m, name, Mux(value.any(), exponent + length, no_top(bits)), signed(bits))


def largest(m: Module, name: str, values: Sequence[Value]) -> Value:
    level = list(values)
    while len(level) > 1:
        pairs = zip(level[0::2], level[1::2], strict=False)
        winners = [named(m, f"{name}_{len(level)}_{at}", Mux(a > b, a, b)) for at, (a, b) in enumerate(pairs)]
        level = winners + level[2 * len(winners) :]
    return level[0]


def shift_amount_bits(value_bits: int, most_left: int) -> int:
    return (value_bits + most_left - 1).bit_length()


def shift_amount(m: Module, name: str, distance: Value, value_bits: int, most_left: int) -> Signal:
    """Prepares a distance for `shift_by`, so that many values can share the work."""
    bits = shift_amount_bits(value_bits, most_left)
    raw = named(m, f"{name}_raw", distance + most_left if most_left else distance)
    return named(m, name, raw[:bits] | raw[bits:].any().replicate(bits) if len(raw) > bits else raw)


def shift_by(value: Value, amount: Value, most_left: int) -> Value:
    return value.shift_left(most_left) >> amount


def shift(m: Module, name: str, value: Value, distance: Value, bits: int, most_left: int | None = None) -> Signal:
    """`value / 2^distance`, rounded down, for results that fit `bits` signed bits.

    `most_left` limits a negative distance, to save logic. Zero stays zero at any distance.
    """
    most_left = bits - 1 if most_left is None else most_left
    amount = shift_amount(m, f"{name}_amount", distance, len(value), most_left)
    return named(m, name, shift_by(value, amount, most_left), signed(bits))


def full_scale(sign: Value, bits: int) -> Value:
    return Cat((~sign).replicate(bits - 1), sign).as_signed()


def saturate(value: Value, bits: int) -> Value:
    spare = value[bits - 1 :]
    return Mux(spare.any() & ~spare.all(), full_scale(value[-1], bits), value[:bits].as_signed())


def round_last_bit(m: Module, name: str, value: Value) -> Signal:
    """Drops one bit, rounding up. The largest value, which would no longer fit, is rounded down."""
    at_limit = ~value[-1] & value[:-1].all()
    return named(m, name, value[1:] + (value[0] & ~at_limit), signed(len(value) - 1))


def block_exponent(m: Module, name: str, top: Value, bits: int) -> tuple[Signal, Signal]:
    """The exponent at which `bits`-bit mantissas just hold `top`, and whether that is out of range."""
    overflow = named(m, f"{name}_overflow", is_too_large(top, bits))
    in_range = Mux(top < EXPONENT_MIN + bits - 1, EXPONENT_MIN, top - (bits - 1))
    return named(m, name, Mux(overflow, EXPONENT_MAX, in_range), signed(EXPONENT_BITS)), overflow


def is_too_large(top: Value, bits: int) -> Value:
    return top > EXPONENT_MAX + bits - 1


def leading_fraction(m: Module, name: str, value: Value, length: Value, bits: int) -> Value:
    """The `bits` bits that follow a positive value's leading one."""
    return named(m, name, (Cat(Const(0, bits + 1), value) >> length)[:bits])
