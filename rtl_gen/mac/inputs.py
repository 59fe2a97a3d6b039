"""The work on an activation that every column shares."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Member, Out

from ...hw.formats.blocks import ceil_log2
from ...hw.formats.mx import FP8
from ...hw.units.mac import MacParams
from ..common.block import Block, named, split
from ..common.heap import BitHeap
from .digits import DigitScheme


def input_sum_bits(params: MacParams, rows: int) -> int:
    return params.activation_bits + ceil_log2(rows)


class SegmentInputs(Block):
    """Turns a segment's activations into their multiples, and their sum for the zero point. Combinational."""

    elements: Signal
    multiples: Signal
    input_sum: Signal
    nan: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        self.params = params
        super().__init__(f"inputs{rows}", (params, rows), input_ports(params, rows))

    def build(self) -> Module:
        m, params = Module(), self.params
        inputs, nan = decode_inputs(m, params, self.elements)
        if params.has_mxfp8:
            m.d.comb += self.nan.eq(nan)
        m.d.comb += self.multiples.eq(multiples_of(m, params, inputs))
        if params.has_int4:
            heap = BitHeap(m, "inputs", len(self.input_sum))
            for x in inputs:
                heap.add(x)
            m.d.comb += self.input_sum.eq(heap.total())
        return m


def input_ports(params: MacParams, rows: int) -> dict[str, Member]:
    ports = {
        "elements": In(rows * (FP8.bits if params.has_mxfp8 else params.activation_bits)),
        "multiples": Out(rows * DigitScheme(params).multiples_bits),
    }
    if params.has_int4:
        ports["input_sum"] = Out(signed(input_sum_bits(params, rows)))
    if params.has_mxfp8:
        ports["nan"] = Out(1)
    return ports


def decode_inputs(m: Module, params: MacParams, elements: Value) -> tuple[list[Value], Value]:
    """Each element as an integer, and whether any is NaN."""
    if not params.has_mxfp8:
        return split(elements, params.activation_bits, is_signed=True), Value.cast(0)
    codes = split(elements, FP8.bits)
    nans = [named(m, f"nan{row}", code[:-1].all()) for row, code in enumerate(codes)]
    return [_decode_fp8(m, f"x{row}", code, nans[row]) for row, code in enumerate(codes)], Cat(nans).any()


def multiples_of(m: Module, params: MacParams, inputs: list[Value]) -> Value:
    multiples = []
    for row, x in enumerate(inputs):
        for factor, shape in DigitScheme(params).multiples.items():
            label, value = {1: ("plus", x), -1: ("minus", -x), 3: ("triple", x + x.shift_left(1))}[factor]
            multiples.append(named(m, f"{label}{row}", value, shape))
    return Cat(multiples)


def _decode_fp8(m: Module, name: str, code: Value, is_nan: Value) -> Signal:
    fraction, exponent, negative = code[:3], code[3:7], code[7]
    normal = exponent.any()
    significand = Mux(is_nan, 0, Mux(normal, Cat(fraction, Const(1, 1)), Cat(Const(0, 1), fraction)))
    size = named(m, f"{name}_size", (significand << exponent)[1:])
    return named(m, name, Mux(negative, -size, size), signed(FP8.integer_bits))
