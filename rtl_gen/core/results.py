"""How a unit's results become rows of the scratchpad."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...hw.formats.floats import FLOAT_EXPONENT_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ..common.block import Block, flag, named, place, register, resized, split
from ..common.records import link
from .ports import ELEMENT_BITS


class SkidBuffer(Block):
    """Shows a beat at once, and keeps it if it is not taken in that cycle. `inlet.ready` comes from a register."""

    inlet: stream.Interface
    outlet: stream.Interface

    def __init__(self, width: int) -> None:
        super().__init__("skid", width, {"inlet": In(stream.Signature(width)), "outlet": Out(stream.Signature(width))})

    def build(self) -> Module:
        m = Module()
        is_full = flag(m, "is_full", ~self.outlet.ready, self.outlet.valid)
        kept = register(m, "kept", self.inlet.payload, self.inlet.valid & ~is_full)
        m.d.comb += [
            self.inlet.ready.eq(~is_full),
            self.outlet.valid.eq(is_full | self.inlet.valid),
            self.outlet.payload.eq(Mux(is_full, kept, self.inlet.payload)),
        ]
        return m


def buffered(m: Module, name: str, buffer: Any, results: Any) -> Any:
    """A unit's `results`, as they leave a buffer."""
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
