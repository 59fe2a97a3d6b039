"""One output of an array with more than three stages."""

from amaranth import Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.formats.mx import SCALE_BITS
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import MacParams
from ..common.accumulator import Term
from ..common.block import named, place, register, split
from ..common.lookahead import LookaheadAccumulator, halves_bits
from ..common.scaling import (
    bit_length,
    full_scale,
    is_too_large,
    no_top,
    round_last_bit,
    shift_amount,
    shift_amount_bits,
    shift_by,
    top_of,
)
from ..common.stages import Stages, apart
from .column import segment_operands, segment_ports
from .staged_terms import StagedBlock, StagedDot, StagedProduct


class StagedColumn(StagedBlock):
    """Dot products, scales and their running sum, with the results of `Column`.

    What all columns share comes in the step that uses it: the multiples, `input_sum`, `exponents`, `late_mxfp4` and
    `input_nan` in `select`, `first` in `align`, and `shared_exponent` in `distance`. `top` is for the step after `top`,
    and `mantissa` and `nan` are results of `round`.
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
        segments, exponent_bits = len(params.segments), params.accumulator.exponent_bits
        ports = {
            "codes": In(params.rows * CODE_BITS),
            "scales": In(segments * params.scale_bits),
            **{name: In(1) for name in ("mxfp4", "late_mxfp4", "pending", "first")},
            "exponents": In(segments * exponent_bits),
            "top": Out(signed(exponent_bits)),
            "shared_exponent": In(signed(EXPONENT_BITS)),
            "mantissa": Out(signed(params.output_bits)),
            **segment_ports(params),
        }
        if params.has_nan:
            ports |= {"input_nan": In(1), "nan": Out(1)}
        super().__init__("staged_column", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        scales = split(stages.carry("scales", self.scales, "decode", "select"), params.scale_bits)
        is_mx = self.late_mxfp4 if params.weights == "both" else Value.cast(int(params.has_mxfp4))
        accumulator = self._sum(stages, [self._term(stages, at, scale, is_mx) for at, scale in enumerate(scales)])
        nan = Value.cast(0)
        if params.has_nan:
            bad = self.input_nan | is_mx & Cat(scale[:SCALE_BITS].all() for scale in scales).any()
            nan = Signal(name="met_nan")
            first = stages.finish("first", self.first, "align")
            met = stages.carry("bad_code", bad, "select", "accumulate") | nan & ~first
            m.d.comb += nan.eq(register(m, "kept_nan", met, accumulator.add))
            m.d.comb += self.nan.eq(stages.carry("nan", nan, "length", "round"))
        self._round(stages, accumulator, nan)
        return m

    def _term(self, stages: Stages, index: int, scale: Value, is_mx: Value) -> Term:
        """The mantissa is for `align`, the exponent for `product`, and the top for `lead0`."""
        m, params = stages.m, self.params
        shape = signed(params.accumulator.exponent_bits)
        segment = StagedDot(params, len(params.segments[index]))
        dot = place(m, f"segment{index}", segment, enables=self.enables, **segment_operands(self, params, index)).dot
        exponent = split(self.exponents, shape.width)[index] + Mux(is_mx, scale[:SCALE_BITS], 0)
        exponent = stages.carry(f"exponent{index}", named(m, f"exponent{index}", exponent, shape), "select", "dot")
        bound, has_factor = exponent, Value.cast(1)
        if params.has_int4:
            factor = named(m, f"factor{index}", Mux(is_mx, 1, scale.as_signed()), signed(params.scale_bits))
            length = stages.carry(f"factor_length{index}", bit_length(m, f"length{index}", factor), "select", "dot")
            bound = named(m, f"bound{index}", exponent + length, shape)
            factor = stages.carry(f"factor{index}", factor, "select", "booth")
            has_factor = factor.any()
            scaled = place(m, f"product{index}", StagedProduct(params), enables=self.enables, dot=dot, factor=factor)
            mantissa: Value = scaled.product
        else:
            mantissa = stages.carry(f"dot{index}", dot, "booth", "align")
        bound = stages.finish(f"bound{index}", bound, "dot")
        top = apart(m, f"term_top{index}", _term_top, shape, dot=dot, bound=bound, has_factor=has_factor)
        exponent = stages.carry(f"exponent{index}", exponent, "dot", "product")
        return Term(mantissa, exponent, stages.finish(f"term_top{index}", top, "booth"))

    def _sum(self, stages: Stages, terms: list[Term]) -> LookaheadAccumulator:
        m, form, cuts = stages.m, self.params.accumulator, stages.schedule.cuts
        lead = stages.largest("lead", [term.top for term in terms], stages.schedule.family("lead"))
        # A term is at most 2^precision and is at least one unit, which bounds its left shift.
        most_left, halves = form.precision + 1, []
        amount_bits = shift_amount_bits(form.term_bits, most_left)
        for index, term in enumerate(terms):
            amount = self._amount(stages, f"term_amount{index}", "product", lead, term.exponent, amount_bits)
            shifted = {"value": term.mantissa, "amount": amount, "most_left": most_left}
            halves.append(apart(m, f"align{index}", _shifter, signed(halves_bits(form)), **shifted))
        return place(
            m,
            "accumulator",
            LookaheadAccumulator(form),
            halves=Cat(halves),
            lead=stages.finish("lead", lead, "product"),
            take=self.enables[cuts.index("align")],
            pending=self.pending,
            add=self.enables[cuts.index("accumulate")],
            first=self.first,
        )

    def _round(self, stages: Stages, accumulator: LookaheadAccumulator, nan: Value) -> None:
        m, form, bits = stages.m, self.params.accumulator, self.params.output_bits
        shape, total = signed(form.exponent_bits), accumulator.total
        length = apart(m, "measure", _length, unsigned(form.total_bits.bit_length()), value=total)
        exponent = named(m, "exponent", accumulator.top - form.precision, shape)
        measured = {"length": length, "exponent": exponent, "has_value": ~(accumulator.is_zero | nan)}
        measured = {name: stages.finish(name, value, "length") for name, value in measured.items()}
        top = stages.finish("top", apart(m, "sum_top", _sum_top, shape, **measured), "top")
        m.d.comb += self.top.eq(top)
        saturates = stages.carry("saturates", is_too_large(top, bits), stages.schedule.after("top"), "round")

        # The shared exponent at which the total's half units lie `bits` places to the left.
        floor = stages.carry("floor", named(m, "floor", measured["exponent"] + (1 - bits), shape), "top", "distance")
        amount_bits = shift_amount_bits(form.total_bits, bits)
        amount = self._amount(stages, "total_amount", "distance", self.shared_exponent, floor, amount_bits)
        total = stages.carry("total", named(m, "total", Mux(nan, 0, total), total.shape()), "length", "shift")
        halves = apart(m, "rescale", _shifter, signed(bits + 1), value=total, amount=amount, most_left=bits)
        shifted = {"halves": halves, "negative": total[-1]}
        shifted = {name: stages.finish(name, value, "shift") for name, value in shifted.items()}
        m.d.comb += self.mantissa.eq(apart(m, "round", _rounder, signed(bits), **shifted, saturates=saturates))

    @staticmethod
    def _amount(stages: Stages, name: str, step: str, high: Value, low: Value, bits: int) -> Value:
        amount = apart(stages.m, name, _distance, unsigned(bits), high=high, low=low, bits=bits)
        return stages.finish(name, amount, step)


def _term_top(m: Module, dot: Value, bound: Value, has_factor: Value) -> Value:
    """The top of a dot product times its scale. The factors' lengths bound the product's, and are known sooner."""
    return Mux(has_factor, top_of(m, "top", dot, bound, len(bound)), no_top(len(bound)))


def _length(m: Module, value: Value) -> Value:
    """The bit length of a number without its sign."""
    return bit_length(m, "length", value)


def _sum_top(_: Module, length: Value, exponent: Value, has_value: Value) -> Value:
    """The top of a finished sum."""
    return Mux(has_value, exponent + length, no_top(len(exponent)))


def _distance(m: Module, high: Value, low: Value, bits: int) -> Value:
    """The difference of two exponents, limited to what a shifter takes."""
    return shift_amount(m, "amount", high - low, 1 << bits, 0)


def _shifter(_: Module, value: Value, amount: Value, most_left: int) -> Value:
    """A number moved left by a constant, and then right by an amount."""
    return shift_by(value, amount, most_left)


def _rounder(m: Module, halves: Value, negative: Value, saturates: Value) -> Value:
    """A mantissa from its value in half units."""
    return Mux(saturates, full_scale(negative, len(halves) - 1), round_last_bit(m, "rounded", halves))
