"""The datapath of one value column."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.kda import INNER_EXPONENT_BITS, KdaParams
from ..common.block import Block, named, place, register, split
from ..common.product import sum_products
from ..common.scaling import combined_magnitude, shift, top_of
from .correction import Correction
from .lanes import DecayLane, UpdateLane


class Column(Block):
    """Three stages under the core's control.

    On `decay`, a word is decayed and summed into the prediction. On `correct`, the finished prediction becomes
    a correction. On `update`, a decayed word, back from the core's queue, is updated and summed into the read-out.
    Each stage can work in every cycle, and its result shows in the next.
    """

    decay: Signal
    decay_first: Signal
    old_word: Signal
    old_exponent: Signal
    alpha: Signal
    k: Signal
    v: Signal
    decayed: Signal
    correct: Signal
    v_exponent: Signal
    k_exponent: Signal
    beta: Signal
    update: Signal
    update_first: Signal
    queued_decayed: Signal
    queued_k: Signal
    queued_q: Signal
    new_word: Signal
    new_exponent: Signal
    overflow: Signal
    read_exponent: Signal
    read_halves: Signal
    read_top: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        word, vector = params.key_lanes * params.state_bits, params.key_lanes * params.vector_bits
        decayed, exponent = params.key_lanes * params.decayed_bits, signed(EXPONENT_BITS)
        ports = {
            "decay": In(1),
            "decay_first": In(1),
            "old_word": In(word),
            "old_exponent": In(exponent),
            "alpha": In(word),
            "k": In(vector),
            "v": In(params.vector_bits),
            "decayed": Out(decayed),
            "correct": In(1),
            "v_exponent": In(exponent),
            "k_exponent": In(exponent),
            "beta": In(params.state_bits),
            "update": In(1),
            "update_first": In(1),
            "queued_decayed": In(decayed),
            "queued_k": In(vector),
            "queued_q": In(vector),
            "new_word": Out(word),
            "new_exponent": Out(exponent),
            "overflow": Out(1),
            "read_exponent": In(exponent),
            "read_halves": Out(signed(params.vector_bits + 1)),
            "read_top": Out(signed(INNER_EXPONENT_BITS)),
        }
        super().__init__("column", params, ports)

    def build(self) -> Module:
        m = Module()
        prediction, decayed_magnitude = self._decay(m)
        correction = place(
            m,
            "delta",
            Correction(self.params),
            prediction=prediction,
            decayed_magnitude=decayed_magnitude,
            old_exponent=register(m, "decayed_exponent", self.old_exponent, self.decay),
            v=register(m, "wanted", self.v, self.decay),
            v_exponent=self.v_exponent,
            k_exponent=self.k_exponent,
            beta=self.beta,
        )
        self._update(m, correction)
        return m

    def _decay(self, m: Module) -> tuple[Signal, Signal]:
        params = self.params
        words = (
            split(self.old_word, params.state_bits),
            split(self.alpha, params.state_bits),
            split(self.k, params.vector_bits),
        )
        lanes = [
            place(m, f"decay_lane{index}", DecayLane(params), element=element, alpha=alpha, k=k)
            for index, (element, alpha, k) in enumerate(zip(*words, strict=True))
        ]
        m.d.comb += self.decayed.eq(Cat(lane.decayed for lane in lanes))
        decayed_magnitude = Signal(params.decayed_bits - 1, reset_less=True)
        earlier = Mux(self.decay_first, 0, decayed_magnitude) if params.words_per_column > 1 else 0
        with m.If(self.decay):
            m.d.sync += decayed_magnitude.eq(combined_magnitude([lane.decayed for lane in lanes]) | earlier)
        shares = [lane.share for lane in lanes]
        return self._sum(m, "prediction", shares, self.decay_first, self.decay), decayed_magnitude

    def _update(self, m: Module, correction: Correction) -> None:
        params = self.params
        shared = {
            name: register(m, name, getattr(correction, name), self.correct) for name in ("correction", "rescale")
        }
        words = (
            split(self.queued_decayed, params.decayed_bits),
            split(self.queued_k, params.vector_bits),
            split(self.queued_q, params.vector_bits),
        )
        lanes = [
            place(m, f"update_lane{index}", UpdateLane(params), decayed=decayed, k=k, q=q, **shared)
            for index, (decayed, k, q) in enumerate(zip(*words, strict=True))
        ]
        m.d.comb += self.new_word.eq(register(m, "updated_word", Cat(lane.element for lane in lanes), self.update))
        for name, port in (("exponent", self.new_exponent), ("overflow", self.overflow)):
            corrected = register(m, f"corrected_{name}", getattr(correction, name), self.correct)
            m.d.comb += port.eq(register(m, f"updated_{name}", corrected, self.update))

        read_out = self._sum(m, "read_out", [lane.share for lane in lanes], self.update_first, self.update)
        exponent = named(m, "read_out_exponent", self.new_exponent + self.read_exponent + params.read_product.drop)
        top = top_of(m, "read_out_top", read_out, exponent, INNER_EXPONENT_BITS)
        halves = shift(m, "halves", read_out.shift_left(params.vector_bits), top - exponent, params.vector_bits + 1, 0)
        m.d.comb += [self.read_top.eq(top), self.read_halves.eq(halves)]

    def _sum(self, m: Module, name: str, shares: list[Signal], first: Value, enable: Value) -> Signal:
        params = self.params
        total = Signal(signed(params.read_sum_bits), name=name, reset_less=True)
        start = Mux(first, 0, total) if params.words_per_column > 1 else 0
        new_total = sum_products(m, f"{name}_tree", params.read_product, shares, start, len(total))
        with m.If(enable):
            m.d.sync += total.eq(new_total)
        return total
