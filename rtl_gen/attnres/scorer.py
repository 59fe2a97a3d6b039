"""From a source's beats to its score."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import AccumulatorFormat
from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import AttnResParams
from ..common.accumulator import Term
from ..common.block import named, split
from ..common.running_sum import sum_terms
from ..common.scaling import bit_length, full_scale, leading_fraction, shift_amount, top_of
from ..common.staged_products import multiply_in_steps, multiply_partly, share_bits, sum_products
from ..common.staged_scaling import shifter
from ..common.stages import StagedBlock, Stages
from ..common.table import interpolate

_Values = dict[str, Value]


class ScoreLane(StagedBlock):
    """One value's share of the dot product with the query, and of the sum of squares, from `beat_rows` on."""

    x: Signal
    query: Signal
    dot_share: Signal
    square_share: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.form = params.score_product
        value, share = In(signed(params.vector_bits)), Out(share_bits(self.form))
        ports = {"x": value, "query": value, "dot_share": share, "square_share": share}
        super().__init__("score_lane", self.form, params.schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages = self.stages(m)
        m.d.comb += self.dot_share.eq(multiply_partly(stages, "dot", "beat", self.form, self.query, self.x))
        m.d.comb += self.square_share.eq(multiply_partly(stages, "square", "beat", self.form, self.x, self.x))
        return m


class Scorer(StagedBlock):
    """Sums a source's dot product and squares, a beat per cycle, and divides the one by the root of the other.

    A beat comes in `beat_rows`, and `first` in `align`. `pending` says that a beat waits for `accumulate`.
    The outputs are results of `fix`.
    """

    values: Signal
    exponent: Signal
    queries: Signal
    query_exponent: Signal
    first: Signal
    pending: Signal
    score: Signal
    saturated: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        beat, exponent = In(params.lanes * params.vector_bits), In(signed(EXPONENT_BITS))
        ports = {"values": beat, "exponent": exponent, "queries": beat, "query_exponent": exponent}
        ports |= {"first": In(1), "pending": In(1), "score": Out(signed(params.score_bits)), "saturated": Out(1)}
        super().__init__("scorer", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        pairs = zip(split(self.values, params.vector_bits), split(self.queries, params.vector_bits), strict=True)
        lanes = [stages.place(f"lane{at}", ScoreLane(params), x=x, query=query) for at, (x, query) in enumerate(pairs)]
        stages.make(dot_scale=self.exponent + self.query_exponent, square_scale=self.exponent.shift_left(1))
        self._sum(stages, "dot", params.dot_accumulator, [lane.dot_share for lane in lanes])
        self._sum(stages, "square", params.square_accumulator, [lane.square_share for lane in lanes])

        stages.run("measure_sums", self._measure_sums)
        stages.run("normalize", self._normalize_sums)
        stages.run("rsqrt_lookup", self._score_exponent)
        stages["inverse_rms"] = interpolate(stages, params.norm_table, Cat(stages["fraction"], stages["power"][0]))
        stages.enter("score_rows")
        factors = stages["dot_mantissa"], stages["inverse_rms"]
        stages["raw"] = multiply_in_steps(stages, "score", params.norm_product, *factors)
        stages.run("measure_score", self._measure_score)
        stages.run("fix", self._fix_score)
        m.d.comb += [self.score.eq(stages["score"]), self.saturated.eq(stages["saturated"])]
        return m

    def _sum(self, stages: Stages, name: str, form: AccumulatorFormat, shares: list[Signal]) -> None:
        beat, scale, top = f"{name}_beat", f"{name}_scale", f"{name}_beat_top"
        stages[beat] = sum_products(
            stages, f"{name}_tree", "beat", self.params.score_product, shares, 0, form.term_bits
        )
        stages.enter("measure_beat")
        stages[scale] = named(stages.m, scale, stages[scale], signed(form.exponent_bits))
        stages[top] = stages.compute(top, _beat_top, mantissa=stages[beat], exponent=stages[scale])
        term = Term(stages.at("align", beat), stages.at("aim", scale), stages.at("aim", top))
        total = sum_terms(stages, f"{name}_sum", form, [term], "aim", self.first, self.pending)
        stages.enter("measure_sums")
        stages.make(**{name: total.total, f"{name}_exponent": total.exponent})

    def _measure_sums(self, m: Module, dot: Value, square: Value) -> _Values:
        """The bit lengths of the dot product and of the sum of squares."""
        return {
            "dot_length": bit_length(m, "dot_length", dot),
            "square_length": bit_length(m, "square_length", square[:-1]),
        }

    def _normalize_sums(
        self,
        m: Module,
        dot: Value,
        dot_length: Value,
        dot_exponent: Value,
        square: Value,
        square_length: Value,
        square_exponent: Value,
    ) -> _Values:
        """Each sum as a mantissa and a power of two."""
        kept = self.params.norm_product.a_bits - 1
        return {
            "dot_mantissa": shifter(m, dot, dot_length, kept, kept + 1),
            "dot_power": dot_exponent + dot_length,
            "fraction": leading_fraction(m, "fraction", square[:-1], square_length, self.params.fraction_bits),
            "power": square_exponent + square_length - 1,
        }

    def _score_exponent(self, _: Module, dot_power: Value, power: Value) -> _Values:
        """How far left the product of the two mantissas must move to become the score."""
        params = self.params
        # The table's fraction bits become the score's.
        constant = params.score_gain[1] + params.norm_product.drop - (params.norm_product.a_bits - 1)
        return {"left": dot_power - power.shift_right(1) + constant}

    def _measure_score(self, m: Module, raw: Value, left: Value) -> _Values:
        """The score's top, and the amount for its shifter."""
        most_left = self.params.score_bits - 1
        return {
            "top": top_of(m, "top", raw, left, len(left)),
            "amount": shift_amount(m, "amount", most_left - left, len(raw) + most_left, 0),
        }

    def _fix_score(self, m: Module, raw: Value, top: Value, amount: Value) -> _Values:
        """The score in fixed point."""
        bits = self.params.score_bits
        saturated = named(m, "saturated", top >= bits)
        score = Mux(saturated, full_scale(raw[-1], bits), shifter(m, raw, amount, bits - 1, bits))
        return {"score": score, "saturated": saturated}


def _beat_top(m: Module, mantissa: Value, exponent: Value) -> Value:
    """The top of a beat's sum."""
    return top_of(m, "top", mantissa, exponent, len(exponent))
