"""From a source's beats to its score."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import AccumulatorFormat
from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import AttnResParams
from ..common.accumulator import Accumulator, Term, accumulate
from ..common.block import Block, named, place, register, split
from ..common.product import multiply, multiply_partly, partial_bits, sum_products
from ..common.scaling import bit_length, full_scale, leading_fraction, shift, top_of
from ..common.table import Interpolator


class ScoreLane(Block):
    """One value's share of the dot product with the query, and of the sum of squares. Combinational."""

    x: Signal
    query: Signal
    dot_share: Signal
    square_share: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.form = params.score_product
        value, share = In(signed(params.vector_bits)), Out(2 * partial_bits(self.form))
        super().__init__(
            "score_lane", self.form, {"x": value, "query": value, "dot_share": share, "square_share": share}
        )

    def build(self) -> Module:
        m = Module()
        m.d.comb += self.dot_share.eq(multiply_partly(m, "dot", self.form, self.query, self.x))
        m.d.comb += self.square_share.eq(multiply_partly(m, "square", self.form, self.x, self.x))
        return m


class Scorer(Block):
    """Four stages, each with its enable: `multiply` a beat, `add` it, take the `norm`, and `scale` the dot product.

    A beat per cycle. Each stage takes one, so a score can show four cycles after its source's last beat.
    """

    values: Signal
    exponent: Signal
    queries: Signal
    query_exponent: Signal
    multiply: Signal
    add: Signal
    first: Signal
    norm: Signal
    scale: Signal
    score: Signal
    saturated: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        beat, exponent = In(params.lanes * params.vector_bits), In(signed(EXPONENT_BITS))
        ports = {"values": beat, "exponent": exponent, "queries": beat, "query_exponent": exponent}
        ports |= {enable: In(1) for enable in ("multiply", "add", "first", "norm", "scale")}
        super().__init__("scorer", params, ports | {"score": Out(signed(params.score_bits)), "saturated": Out(1)})

    def build(self) -> Module:
        m, params = Module(), self.params
        pairs = zip(split(self.values, params.vector_bits), split(self.queries, params.vector_bits), strict=True)
        lanes = [
            place(m, f"lane{index}", ScoreLane(params), x=x, query=query) for index, (x, query) in enumerate(pairs)
        ]
        dot_exponent, square_exponent = self.exponent + self.query_exponent, self.exponent.shift_left(1)
        dot = self._sum(m, "dot", params.dot_accumulator, [lane.dot_share for lane in lanes], dot_exponent)
        square = self._sum(
            m, "square", params.square_accumulator, [lane.square_share for lane in lanes], square_exponent
        )

        square_length = bit_length(m, "square_length", square.total[:-1])
        power = named(m, "square_power", square.exponent + square_length - 1)
        fraction = leading_fraction(m, "square_fraction", square.total[:-1], square_length, params.fraction_bits)
        table = place(m, "rsqrt", Interpolator(params.norm_table), x=Cat(fraction, power[0]))
        dot_length, kept = bit_length(m, "dot_length", dot.total), params.norm_product.a_bits - 1
        dot_mantissa = shift(m, "dot_normalized", dot.total.shift_left(kept), dot_length, kept + 1, most_left=0)
        # The table's fraction bits become the score's.
        constant = params.score_gain[1] + params.norm_product.drop - kept
        left = register(m, "score_exponent", dot.exponent + dot_length - power.shift_right(1) + constant, self.norm)
        factors = (
            register(m, "dot_mantissa", dot_mantissa, self.norm),
            register(m, "inverse_rms", table.y, self.norm),
        )

        raw = multiply(m, "raw_score", params.norm_product, *factors)
        saturated = named(m, "too_large", top_of(m, "score_top", raw, left, len(left)) >= params.score_bits)
        score = Mux(
            saturated,
            full_scale(raw[-1], params.score_bits),
            shift(m, "fixed", raw, -left, params.score_bits),
        )
        m.d.comb += [
            self.score.eq(register(m, "kept_score", score, self.scale)),
            self.saturated.eq(register(m, "kept_saturated", saturated, self.scale)),
        ]
        return m

    def _sum(self, m: Module, name: str, form: AccumulatorFormat, shares: list[Signal], exponent: Value) -> Accumulator:
        beat_sum = sum_products(m, f"{name}_tree", self.params.score_product, shares, 0, form.term_bits)
        mantissa = register(m, f"{name}_beat", beat_sum, self.multiply)
        exponent = register(m, f"{name}_scale", exponent, self.multiply)
        exponent = named(m, f"{name}_beat_exponent", exponent, signed(form.exponent_bits))
        term = Term(mantissa, exponent, top_of(m, f"{name}_beat_top", mantissa, exponent, form.exponent_bits))
        return accumulate(m, f"{name}_sum", form, [term], self.add, self.first)
