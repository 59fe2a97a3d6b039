"""The work on an activation that every column shares."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import ceil_log2
from ...hw.formats.mx import FP8
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import INPUT_SUM_LEVELS, mac_schedule
from ..common.block import named, split
from ..common.heap import BitHeap
from ..common.stages import StagedBlock
from .digits import DigitScheme


def input_sum_bits(params: MacParams, rows: int) -> int:
    return params.activation_bits + ceil_log2(rows)


class SegmentInputs(StagedBlock):
    """Turns a segment's activations into their multiples, and their sum for the zero point, for `select`."""

    elements: Signal
    multiples: Signal
    input_sum: Signal
    nan: Signal

    def __init__(self, params: MacParams, rows: int) -> None:
        self.params = params
        ports = {
            "elements": In(rows * (FP8.bits if params.has_mxfp8 else params.activation_bits)),
            "multiples": Out(rows * DigitScheme(params).multiples_bits),
        }
        if params.has_int4:
            ports["input_sum"] = Out(signed(input_sum_bits(params, rows)))
        if params.has_mxfp8:
            ports["nan"] = Out(1)
        super().__init__(f"inputs{rows}", (params, rows), mac_schedule(params), ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        inputs, nan = _decode_inputs(m, params, self.elements)
        if params.has_mxfp8:
            m.d.comb += self.nan.eq(nan)
        stages["inputs"] = Cat(inputs)
        stages.enter("multiples")
        inputs = split(stages["inputs"], params.activation_bits, is_signed=True)
        m.d.comb += self.multiples.eq(stages.finish("multiples", _multiples_of(m, params, inputs), "multiples"))
        if params.has_int4:
            heap = BitHeap(m, "inputs", len(self.input_sum))
            for x in inputs:
                heap.add(x)
            heap.place_constant()
            heap.compress(INPUT_SUM_LEVELS)
            stages.enter("select", heap)
            m.d.comb += self.input_sum.eq(stages.total(heap))
        return m


def _decode_inputs(m: Module, params: MacParams, elements: Value) -> tuple[list[Value], Value]:
    """Each element as an integer, and whether any is NaN."""
    if not params.has_mxfp8:
        return split(elements, params.activation_bits, is_signed=True), Value.cast(0)
    codes = split(elements, FP8.bits)
    nans = [named(m, f"nan{row}", code[:-1].all()) for row, code in enumerate(codes)]
    return [_decode_fp8(m, f"x{row}", code, nans[row]) for row, code in enumerate(codes)], Cat(nans).any()


def _multiples_of(m: Module, params: MacParams, inputs: list[Value]) -> Value:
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
