"""Floating-point elements as logic. `models.exact.floats` has the same operations on integers."""

from amaranth import Cat, Const, Module, Mux, Value, signed

from ...hw.formats.floats import FLOAT_EXPONENT_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ..common.block import named, split
from ..common.scaling import bit_length, full_scale, round_last_bit, shift
from ..common.stages import Stages

EXPONENT = signed(FLOAT_EXPONENT_BITS)


def parts(form: FloatFormat, element: Value) -> tuple[Value, Value]:
    """An element's mantissa and exponent."""
    return element[: form.bits].as_signed(), element[form.bits : form.width].as_signed()


def elements(form: FloatFormat, row: Value) -> list[Value]:
    return split(row, form.width)


def constant(form: FloatFormat, value: float) -> Const:
    return Const(form.pack(*form.nearest(value)), form.width)


def limits(m: Module, exponent: Value, is_zero: Value) -> dict[str, Value]:
    """The low bits of a result's exponent, and whether the result is too large for an element or is none."""
    exponent = named(m, "whole_exponent", exponent)
    return {
        "exponent": exponent[:FLOAT_EXPONENT_BITS],
        "overflows": exponent > FLOAT_EXPONENT_MAX,
        "vanishes": is_zero | (exponent < FLOAT_EXPONENT_MIN),
    }


def limited(mantissa: Value, exponent: Value, overflows: Value, vanishes: Value) -> Value:
    """The element that a mantissa and its `limits` give."""
    largest = Cat(full_scale(mantissa[-1], len(mantissa)), Const(FLOAT_EXPONENT_MAX, EXPONENT))
    return Mux(vanishes, constant(FloatFormat(len(mantissa)), 0), Mux(overflows, largest, Cat(mantissa, exponent)))


def normalize(stages: Stages, form: FloatFormat) -> Value:
    """`total * 2^total_exponent` as an element, or zero unless `live`, in the steps `length`, `shift` and `round`."""
    stages.run("length", _total_length)
    stages.run("shift", _total_shifter, bits=form.bits)
    stages.run("shift", _total_limits, bits=form.bits)
    stages.run("round", _total_rounder)
    return stages["element"]


def _total_length(m: Module, total: Value, live: Value) -> dict[str, Value]:
    """The bit length of a sum without its sign."""
    return {"length": bit_length(m, "places", total), "is_zero": ~(live & total.any())}


def _total_shifter(m: Module, total: Value, length: Value, bits: int) -> dict[str, Value]:
    """A sum's mantissa in half units."""
    return {"halves": shift(m, "shifted", total.shift_left(bits), length, bits + 1, most_left=0)}


def _total_limits(m: Module, total_exponent: Value, length: Value, is_zero: Value, bits: int) -> dict[str, Value]:
    """The exponent of a sum's mantissa."""
    return limits(m, total_exponent - (bits - 1) + length, is_zero)


def _total_rounder(m: Module, halves: Value, exponent: Value, overflows: Value, vanishes: Value) -> dict[str, Value]:
    """A sum as an element."""
    return {"element": limited(round_last_bit(m, "mantissa", halves), exponent, overflows, vanishes)}
