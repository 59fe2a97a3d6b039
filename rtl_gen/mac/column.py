"""One output of the array: dot products, scales, and their running sum."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Member, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.formats.mx import SCALE_BITS
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import SEGMENT_ROWS, MacParams
from ..common.accumulator import Term, accumulate
from ..common.block import Block, named, place, register, split
from ..common.product import multiply
from ..common.scaling import bit_length, no_top, shift, to_mantissa, top_of
from .digits import DigitScheme
from .dot import SegmentDot
from .inputs import input_sum_bits


class Dequantizer(Block):
    """Applies one scale to one segment's dot product. Combinational."""

    dot: Signal
    scale: Signal
    mxfp4: Signal
    base_exponent: Signal
    mantissa: Signal
    exponent: Signal
    top: Signal

    def __init__(self, params: MacParams) -> None:
        self.params = params
        exponent = signed(params.accumulator.exponent_bits)
        ports = {
            "dot": In(signed(params.dot_bits)),
            "scale": In(params.scale_bits),
            "mxfp4": In(1),
            "base_exponent": In(exponent),
            "mantissa": Out(signed(params.accumulator.term_bits)),
            "exponent": Out(exponent),
            "top": Out(exponent),
        }
        super().__init__("dequantizer", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        is_mx = self.mxfp4 if params.weights == "both" else params.has_mxfp4
        m.d.comb += self.exponent.eq(self.base_exponent + Mux(is_mx, self.scale[:SCALE_BITS], 0))
        length, nonzero = bit_length(m, "dot_length", self.dot), self.dot.any()
        if params.has_int4:
            factor = named(m, "factor", Mux(is_mx, 1, self.scale.as_signed()), signed(params.scale_bits))
            m.d.comb += self.mantissa.eq(multiply(m, "scaled", params.scale_product, self.dot, factor))
            # The factors' lengths bound the product's, and are known sooner.
            length, nonzero = length + bit_length(m, "factor_length", factor), nonzero & factor.any()
        else:
            m.d.comb += self.mantissa.eq(self.dot)
        m.d.comb += self.top.eq(Mux(nonzero, self.exponent + length, no_top(len(self.top))))
        return m


class Column(Block):
    """Takes a tile's column on `capture`, and adds it to the sum on the next `add`.

    The finished sum reports its `top`, and comes out as a `mantissa` at the `shared_exponent` that the array
    works out from all its columns' tops.
    """

    codes: Signal
    scales: Signal
    zeros: Signal
    mxfp4: Signal
    capture: Signal
    captured_mxfp4: Signal
    captured_exponents: Signal
    captured_nan: Signal
    add: Signal
    first: Signal
    top: Signal
    nan: Signal
    shared_exponent: Signal
    mantissa: Signal

    def __init__(self, params: MacParams) -> None:
        self.params = params
        segments, exponent_bits = len(params.segments), params.accumulator.exponent_bits
        ports = {
            "codes": In(params.rows * CODE_BITS),
            "scales": In(segments * params.scale_bits),
            "mxfp4": In(1),
            "capture": In(1),
            "captured_mxfp4": In(1),
            "captured_exponents": In(segments * exponent_bits),
            "add": In(1),
            "first": In(1),
            "top": Out(signed(exponent_bits)),
            "shared_exponent": In(signed(EXPONENT_BITS)),
            "mantissa": Out(signed(params.output_bits)),
            **segment_ports(params),
        }
        if params.has_nan:
            ports |= {"captured_nan": In(1), "nan": Out(1)}
        super().__init__("column", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        form = params.accumulator
        scales = [
            register(m, f"scale{index}", scale, self.capture)
            for index, scale in enumerate(split(self.scales, params.scale_bits))
        ]
        terms = []
        for index, exponent in enumerate(split(self.captured_exponents, form.exponent_bits)):
            dot = register(m, f"dot{index}", self._dot(m, index), self.capture)
            inputs = {
                "dot": dot,
                "scale": scales[index],
                "mxfp4": self.captured_mxfp4,
                "base_exponent": exponent,
            }
            scaled = place(m, f"dequantizer{index}", Dequantizer(params), **inputs)
            terms.append(Term(scaled.mantissa, scaled.exponent, scaled.top))
        accumulator = accumulate(m, "accumulator", form, terms, self.add, self.first)

        total = accumulator.total
        if params.has_nan:
            bad_scale = self.captured_mxfp4 & Cat(scale[:SCALE_BITS].all() for scale in scales).any()
            met_nan = self.captured_nan | bad_scale | self.nan & ~self.first
            m.d.comb += self.nan.eq(register(m, "met_nan", met_nan, self.add))
            total = named(m, "total", Mux(self.nan, 0, total), total.shape())

        top = top_of(m, "total_top", total, accumulator.exponent, form.exponent_bits)
        halves = shift(m, "halves", total, self.shared_exponent - (accumulator.exponent + 1), params.output_bits + 1)
        m.d.comb += [self.top.eq(top), self.mantissa.eq(to_mantissa(m, "rounded", total, top, halves))]
        return m

    def _dot(self, m: Module, index: int) -> Value:
        segment = SegmentDot(self.params, len(self.params.segments[index]))
        return place(m, f"segment{index}", segment, **segment_operands(self, self.params, index)).dot


def segment_ports(params: MacParams) -> dict[str, Member]:
    """A column's ports that differ with its segments and its format."""
    ports = {}
    for index, rows in enumerate(params.segments):
        ports[f"multiples{index}"] = In(len(rows) * DigitScheme(params).multiples_bits)
        if params.has_int4:
            ports[f"input_sum{index}"] = In(signed(input_sum_bits(params, len(rows))))
    if params.has_int4:
        ports["zeros"] = In(len(params.segments) * CODE_BITS)
    return ports


def segment_operands(column: Any, params: MacParams, index: int) -> dict[str, Value]:
    """The inputs of one of a column's dot products."""
    inputs = {
        "multiples": getattr(column, f"multiples{index}"),
        "codes": split(column.codes, SEGMENT_ROWS * CODE_BITS)[index],
    }
    if params.has_int4:
        inputs["input_sum"] = getattr(column, f"input_sum{index}")
        inputs["zero"] = split(column.zeros, CODE_BITS)[index]
    if params.weights == "both":
        inputs["mxfp4"] = column.mxfp4
    return inputs
