"""How a unit's results become rows of the scratchpad."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream

from ...hw.formats.floats import FLOAT_EXPONENT_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ..common.block import named, place, resized, split
from ..common.fifo import Fifo
from ..common.records import link
from .ports import ELEMENT_BITS


def buffered(m: Module, name: str, buffer: Fifo, results: stream.Interface) -> stream.Interface:
    """Passes a unit's `results` through a buffer, and returns the stream that leaves it."""
    place(m, name, buffer)
    outlet = stream.Signature(results.payload.shape()).create(path=(name,))
    link(m, results, buffer.inlet)
    link(m, buffer.outlet, outlet)
    return outlet


def zero_element(form: FloatFormat) -> Const:
    return Const(form.pack(*form.nearest(0)), ELEMENT_BITS)


def as_elements(m: Module, form: FloatFormat, mantissas: Value, exponent: Value, bits: int) -> list[Value]:
    """A block of `bits`-bit mantissas as elements of the scratchpad. They are not normalized."""
    wanted: Signal = named(m, "wanted_exponent", exponent.as_signed() - (form.bits - bits))
    limited = Mux(wanted > FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MAX, wanted)
    shared = named(m, "element_exponent", Mux(wanted < FLOAT_EXPONENT_MIN, FLOAT_EXPONENT_MIN, limited))
    filler, shared = Const(0, form.bits - bits), shared[:FLOAT_EXPONENT_BITS]
    return [resized(Cat(filler, mantissa, shared), ELEMENT_BITS) for mantissa in split(mantissas, bits)]
