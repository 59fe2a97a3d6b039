"""Floating-point elements as logic. `models.exact.floats` has the same operations on integers."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed

from ...hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ..common.block import named, split
from ..common.scaling import bit_length, full_scale, round_last_bit, shift

EXPONENT = signed(FLOAT_EXPONENT_BITS)


def parts(form: FloatFormat, element: Value) -> tuple[Value, Value]:
    """An element's mantissa and exponent."""
    return element[: form.bits].as_signed(), element[form.bits : form.width].as_signed()


def elements(form: FloatFormat, row: Any) -> list[Value]:
    return split(row, form.width)


def constant(form: FloatFormat, value: float) -> Const:
    return Const(form.pack(*form.nearest(value)), form.width)


def in_range(m: Module, name: str, form: FloatFormat, mantissa: Value, exponent: Value) -> Signal:
    exponent = named(m, f"{name}_exponent", exponent)
    largest = Cat(full_scale(mantissa[-1], form.bits), Const(FLOAT_EXPONENT_MAX, EXPONENT))
    limited = Mux(exponent > FLOAT_EXPONENT_MAX, largest, Cat(mantissa, exponent[:FLOAT_EXPONENT_BITS]))
    return named(m, name, Mux(~mantissa.any() | (exponent < FLOAT_EXPONENT_MIN), constant(form, 0), limited))


def normalize(m: Module, name: str, form: FloatFormat, total: Value, exponent: Value) -> Signal:
    length = bit_length(m, f"{name}_length", total)
    halves = shift(m, f"{name}_halves", total.shift_left(form.bits), length, form.bits + 1, most_left=0)
    return in_range(m, name, form, round_last_bit(m, f"{name}_mantissa", halves), exponent - (form.bits - 1) + length)


def to_fixed(m: Module, name: str, form: FloatFormat, element: Value, top: Value) -> Signal:
    mantissa, exponent = parts(form, element)
    distance = named(m, f"{name}_distance", top - exponent)
    aligned = shift(m, f"{name}_aligned", mantissa.shift_left(form.headroom), distance[:-1], FIXED_BITS, most_left=0)
    return named(m, name, Mux(distance[-1], full_scale(mantissa[-1], FIXED_BITS), aligned), signed(FIXED_BITS))
