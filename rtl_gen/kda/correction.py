"""The delta rule's scalar step, once per column."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MAX, EXPONENT_MIN
from ...hw.units.kda import GUARD_BITS, INNER_EXPONENT_BITS, KdaParams
from ..common.block import Block, named
from ..common.product import multiply
from ..common.scaling import largest, shift, shift_amount, top_of
from .lanes import rescale_amount_bits


class Correction(Block):
    """Works out `beta (v - prediction)`, and an exponent that will hold the updated column. Combinational."""

    prediction: Signal
    decayed_magnitude: Signal
    old_exponent: Signal
    v: Signal
    v_exponent: Signal
    k_exponent: Signal
    beta: Signal
    correction: Signal
    rescale: Signal
    exponent: Signal
    overflow: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        exponent = signed(EXPONENT_BITS)
        ports = {
            "prediction": In(signed(params.read_sum_bits)),
            "decayed_magnitude": In(params.decayed_bits - 1),
            "old_exponent": In(exponent),
            "v": In(signed(params.vector_bits)),
            "v_exponent": In(exponent),
            "k_exponent": In(exponent),
            "beta": In(params.state_bits),
            "correction": Out(signed(params.addend_bits)),
            "rescale": Out(rescale_amount_bits(params)),
            "exponent": Out(exponent),
            "overflow": Out(1),
        }
        super().__init__("correction", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        inner, precision = signed(INNER_EXPONENT_BITS), params.error_precision

        predicted_exponent = named(
            m, "predicted_exponent", self.old_exponent + self.k_exponent + params.read_product.drop
        )
        v_top = top_of(m, "v_top", self.v, self.v_exponent, inner.width)
        error_top = largest(
            m,
            "error_top",
            [v_top, top_of(m, "predicted_top", self.prediction, predicted_exponent, inner.width)],
        )
        v = shift(m, "v_aligned", self.v.shift_left(precision), error_top - self.v_exponent, precision + 1, 0)
        predicted = shift(
            m,
            "predicted",
            self.prediction.shift_left(precision),
            error_top - predicted_exponent,
            precision + 1,
            0,
        )
        raw = multiply(m, "raw", params.beta_product, v - predicted, self.beta)

        # This exponent counts k at full scale, so that it can be compared with the state's.
        dropped = params.beta_product.drop - params.state_bits + params.update_product.drop - precision
        raw_exponent = named(m, "raw_exponent", error_top + (self.k_exponent + dropped), inner)
        decayed_top = top_of(m, "decayed_top", self.decayed_magnitude, self.old_exponent - GUARD_BITS, inner.width)
        lowest_top = named(m, "lowest_top", EXPONENT_MIN + params.state_bits - 2, inner)
        top = largest(m, "top", [decayed_top, lowest_top, top_of(m, "raw_top", raw, raw_exponent, inner.width)])

        # One bit above the larger of the two addends holds their sum.
        exponent = named(m, "new_exponent", top - (params.state_bits - 2))
        most_left = params.addend_bits - 1
        m.d.comb += [
            self.correction.eq(
                shift(m, "scaled", raw.shift_left(most_left), top - raw_exponent, params.addend_bits, 0)
            ),
            self.rescale.eq(
                shift_amount(m, "rescale_by", exponent - self.old_exponent, params.decayed_bits, most_left)
            ),
            self.overflow.eq(exponent > EXPONENT_MAX),
            self.exponent.eq(Mux(self.overflow, EXPONENT_MAX, exponent)),
        ]
        return m
