"""One output of the array: dot products, scales, and their running sum."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.formats.mx import SCALE_BITS
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import SEGMENT_ROWS, MacParams
from ...hw.units.mac_stages import mac_schedule
from ..common.accumulator import Term
from ..common.block import named, split
from ..common.running_sum import RunningSum, sum_terms
from ..common.scaling import is_too_large, no_top, shift_amount_bits
from ..common.staged_scaling import exponent_distance, length_finder, rounder, shifter
from ..common.stages import StagedBlock, Stages
from .dequantizer import Dequantizer, scale_step
from .digits import DigitScheme
from .dot import SegmentDot
from .inputs import input_sum_bits


class Column(StagedBlock):
    """Adds a tile's column to the sum, and rounds the sum to the exponent that all columns share.

    Its weights come in `decode`. What all columns share comes in the step that uses it: the multiples and `input_sum`
    in `select`; `exponents`, `late_mxfp4` and `input_nan` in the `scale_step`; `first` in `align`; and
    `shared_exponent` in `distance`. `top` is for the step after `top`. `mantissa` and `nan` are results of `round`.
    """

    codes: Signal
    scales: Signal
    zeros: Signal
    mxfp4: Signal
    late_mxfp4: Signal
    exponents: Signal
    input_nan: Signal
    pending: Signal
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
            **{name: In(1) for name in ("mxfp4", "late_mxfp4", "pending", "first")},
            "exponents": In(segments * exponent_bits),
            "top": Out(signed(exponent_bits)),
            "shared_exponent": In(signed(EXPONENT_BITS)),
            "mantissa": Out(signed(params.output_bits)),
        }
        for index, rows in enumerate(params.segments):
            ports[f"multiples{index}"] = In(len(rows) * DigitScheme(params).multiples_bits)
            if params.has_int4:
                ports[f"input_sum{index}"] = In(signed(input_sum_bits(params, len(rows))))
        ports |= {"zeros": In(segments * CODE_BITS)} if params.has_int4 else {}
        ports |= {"input_nan": In(1)} if params.has_mxfp8 else {}
        ports |= {"nan": Out(1)} if params.has_nan else {}
        super().__init__("column", params, mac_schedule(params), ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        stages["scales"] = self.scales
        stages.enter(scale_step(self.schedule))
        scales = split(stages["scales"], params.scale_bits)
        terms = [self._term(stages, index, scale) for index, scale in enumerate(scales)]
        total = sum_terms(stages, "accumulator", params.accumulator, terms, "product", self.first, self.pending)
        self._round(stages, total, self._met_nan(stages, scales) if params.has_nan else Value.cast(0))
        return m

    def _term(self, stages: Stages, index: int, scale: Value) -> Term:
        params = self.params
        operands = {
            "multiples": getattr(self, f"multiples{index}"),
            "codes": split(self.codes, SEGMENT_ROWS * CODE_BITS)[index],
        }
        if params.has_int4:
            operands |= {"input_sum": getattr(self, f"input_sum{index}"), "zero": split(self.zeros, CODE_BITS)[index]}
        if params.weights == "both":
            operands["mxfp4"] = self.mxfp4
        segment = stages.place(f"segment{index}", SegmentDot(params, len(params.segments[index])), **operands)
        scaled = stages.place(
            f"dequantizer{index}",
            Dequantizer(params),
            dot=stages.finish(f"dot{index}", segment.dot, "dot"),
            scale=scale,
            mxfp4=self.late_mxfp4,
            base_exponent=split(self.exponents, params.accumulator.exponent_bits)[index],
        )
        return Term(scaled.mantissa, scaled.exponent, scaled.top)

    def _met_nan(self, stages: Stages, scales: list[Value]) -> Value:
        """Whether the sum has met a NaN code or scale, for the step after `accumulate`."""
        params = self.params
        is_mx = self.late_mxfp4 if params.weights == "both" else params.has_mxfp4
        bad_scale = Cat(scale[:SCALE_BITS].all() for scale in scales).any() & is_mx
        stages["bad_code"] = bad_scale | self.input_nan if params.has_mxfp8 else bad_scale
        stages.enter("align")
        stages["first"] = self.first
        stages.enter("accumulate")
        stages["nan"] = stages["bad_code"] | stages.previous("nan", 1) & ~stages["first"]
        stages.m.d.comb += self.nan.eq(stages.at("round", "nan"))
        return stages.at("length", "nan")

    def _round(self, stages: Stages, running: RunningSum, nan: Value) -> None:
        m, form, bits = stages.m, self.params.accumulator, self.params.output_bits
        stages.enter("length")
        stages.make(
            total=named(m, "total", Mux(nan, 0, running.total), running.total.shape()),
            length=stages.compute("length", length_finder, value=running.total),
            exponent=running.exponent,
            has_value=~(running.is_zero | nan),
        )
        stages.run("top", _sum_top, bits=bits)
        stages.enter(self.schedule.after("top"))
        m.d.comb += self.top.eq(stages["top"])
        stages["saturates"] = is_too_large(stages["top"], bits)

        stages.enter("distance")
        amount_bits = shift_amount_bits(form.total_bits, bits)
        stages["amount"] = stages.compute(
            "amount", exponent_distance, high=self.shared_exponent, low=stages["floor"], bits=amount_bits
        )
        stages.enter("shift")
        halves = stages.compute(
            "halves", shifter, value=stages["total"], amount=stages["amount"], most_left=bits, bits=bits + 1
        )
        stages.make(halves=halves, negative=stages["total"][-1])
        stages.enter("round")
        rounded = stages.compute(
            "mantissa", rounder, **{name: stages[name] for name in ("halves", "negative", "saturates")}
        )
        m.d.comb += self.mantissa.eq(rounded)


def _sum_top(m: Module, length: Value, exponent: Value, has_value: Value, bits: int) -> dict[str, Value]:
    """A finished sum's top, and the shared exponent at which its half units lie `bits` places to the left."""
    return {
        "top": named(m, "top", Mux(has_value, exponent + length, no_top(len(exponent))), exponent.shape()),
        "floor": named(m, "floor", exponent + (1 - bits), exponent.shape()),
    }
