"""The datapath of one value column."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.kda import INNER_EXPONENT_BITS, KdaParams
from ..common.block import named, split
from ..common.scaling import bit_length, combined_magnitude, no_top
from ..common.staged_products import sum_products
from ..common.staged_scaling import shifter
from ..common.stages import StagedBlock, Stages
from .correction import Correction
from .lanes import DecayLane, UpdateLane

# The step in which each of the inputs that all columns share is used.
SHARED_INPUTS = {
    "alpha": "decay_rows",
    "k": "predict_rows",
    "decay_first": "predict_sum_total",
    "v_exponent": "measure",
    "k_exponent": "measure",
    "beta": "beta_rows",
    "queued_k": "update_rows",
    "queued_q": "read_rows",
    "update_first": "read_sum_total",
    "q_exponent": "read_length",
}


class Column(StagedBlock):
    """Decays a column's words and predicts v, works out a correction, and then updates the words and reads them out.

    The old word and `v` come in `take`. The word leaves as `decayed` in `predict_rows`, and is back from the core's
    queue in `dequeue`. The new word is in the register that follows `round`. The read-out and `overflow` are for the
    step after `read_normalize`.
    """

    old_word: Signal
    old_exponent: Signal
    v: Signal
    alpha: Signal
    k: Signal
    decay_first: Signal
    decayed: Signal
    v_exponent: Signal
    k_exponent: Signal
    beta: Signal
    queued_decayed: Signal
    queued_k: Signal
    queued_q: Signal
    update_first: Signal
    new_word: Signal
    new_exponent: Signal
    overflow: Signal
    q_exponent: Signal
    read_halves: Signal
    read_top: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        word, vector = params.key_lanes * params.state_bits, params.key_lanes * params.vector_bits
        decayed, exponent = params.key_lanes * params.decayed_bits, signed(EXPONENT_BITS)
        ports = {
            "old_word": In(word),
            "old_exponent": In(exponent),
            "v": In(params.vector_bits),
            "alpha": In(word),
            "k": In(vector),
            "decay_first": In(1),
            "decayed": Out(decayed),
            "v_exponent": In(exponent),
            "k_exponent": In(exponent),
            "beta": In(params.state_bits),
            "queued_decayed": In(decayed),
            "queued_k": In(vector),
            "queued_q": In(vector),
            "update_first": In(1),
            "new_word": Out(word),
            "new_exponent": Out(exponent),
            "overflow": Out(1),
            "q_exponent": In(exponent),
            "read_halves": Out(signed(params.vector_bits + 1)),
            "read_top": Out(signed(INNER_EXPONENT_BITS)),
        }
        super().__init__("column", params, params.schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages = self.stages(m)
        stages.make(old_word=self.old_word, old_exponent=self.old_exponent, v=self.v)
        self._predict(stages)

        stages.enter("measure")
        own = {name: stages[name] for name in ("prediction", "decayed_magnitude", "old_exponent", "v")}
        shared = {"v_exponent": self.v_exponent, "k_exponent": self.k_exponent, "beta": self.beta}
        delta = stages.place("delta", Correction(self.params), **own, **shared)
        stages.enter("scale")
        stages.make(
            correction=delta.correction, rescale=delta.rescale, exponent=delta.exponent, overflow=delta.overflow
        )
        self._update(stages)

        stages.enter("read_length")
        stages["q_exponent"] = self.q_exponent
        stages.run("read_length", self._measure_read_out)
        stages.run("read_normalize", self._normalize_read_out)
        stages.enter(self.schedule.after("read_normalize"))
        m.d.comb += [getattr(self, name).eq(stages[name]) for name in ("read_top", "read_halves", "overflow")]
        return m

    def _predict(self, stages: Stages) -> None:
        params = self.params
        words = (
            split(stages.at("decay_rows", "old_word"), params.state_bits),
            split(self.alpha, params.state_bits),
            split(self.k, params.vector_bits),
        )
        lanes = [
            stages.place(f"decay_lane{index}", DecayLane(params), element=element, alpha=alpha, k=k)
            for index, (element, alpha, k) in enumerate(zip(*words, strict=True))
        ]
        stages.enter("predict_rows")
        stages["decayed"] = Cat(lane.decayed for lane in lanes)
        stages.m.d.comb += self.decayed.eq(stages["decayed"])
        stages.run("predict_rows", self._measure_word)

        self._sum(stages, "prediction", "predict", [lane.share for lane in lanes], self.decay_first)
        earlier = self._earlier(stages, "decayed_magnitude", params.decayed_bits - 1, self.decay_first)
        stages["decayed_magnitude"] = stages["word_magnitude"] | earlier

    def _update(self, stages: Stages) -> None:
        params = self.params
        stages.enter("dequeue")
        stages["queued_decayed"] = self.queued_decayed
        stages.enter("update_rows")
        shared = {name: stages[name] for name in ("correction", "rescale")}
        words = (
            split(stages["queued_decayed"], params.decayed_bits),
            split(self.queued_k, params.vector_bits),
            split(self.queued_q, params.vector_bits),
        )
        lanes = [
            stages.place(f"update_lane{index}", UpdateLane(params), decayed=decayed, k=k, q=q, **shared)
            for index, (decayed, k, q) in enumerate(zip(*words, strict=True))
        ]
        # If a stage ends at `round`, the lanes already hold the word.
        stages.enter("read_rows")
        stages["new_word"] = Cat(lane.element for lane in lanes)
        stages.enter("round")
        stages.m.d.comb += [
            self.new_word.eq(stages.registered("new_word")),
            self.new_exponent.eq(stages.registered("exponent")),
        ]
        self._sum(stages, "read_out", "read", [lane.share for lane in lanes], self.update_first)

    def _sum(self, stages: Stages, name: str, steps: str, shares: list[Signal], first: Value) -> None:
        form, bits = self.params.read_product, self.params.read_sum_bits
        stages.enter(f"{steps}_sum_total")
        start = self._earlier(stages, name, bits, first, is_signed=True)
        stages[name] = sum_products(stages, f"{name}_tree", steps, form, shares, start, bits)

    def _earlier(self, stages: Stages, name: str, bits: int, first: Value, *, is_signed: bool = False) -> Value | int:
        """What the column's earlier words came to."""
        if self.params.words_per_column == 1:
            return 0
        return Mux(first, 0, stages.previous(name, bits, is_signed=is_signed))

    def _measure_word(self, _: Module, decayed: Value) -> dict[str, Value]:
        """Has the bit length of a decayed word's largest element."""
        return {"word_magnitude": combined_magnitude(split(decayed, self.params.decayed_bits, is_signed=True))}

    def _measure_read_out(self, m: Module, read_out: Value, exponent: Value, q_exponent: Value) -> dict[str, Value]:
        """The bit length and the exponent of a column's read-out."""
        return {
            "read_length": bit_length(m, "read_length", read_out),
            "read_exponent": exponent + q_exponent + self.params.read_product.drop,
        }

    def _normalize_read_out(
        self, m: Module, read_out: Value, read_length: Value, read_exponent: Value
    ) -> dict[str, Value]:
        """A read-out's top, and its value in half units of a mantissa with that top."""
        bits = self.params.vector_bits
        top = Mux(read_length.any(), read_exponent + read_length, no_top(INNER_EXPONENT_BITS))
        return {
            "read_top": named(m, "read_top", top, signed(INNER_EXPONENT_BITS)),
            "read_halves": shifter(m, read_out, read_length, bits, bits + 1),
        }
