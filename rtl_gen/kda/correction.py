"""The delta rule's scalar step, once per column."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MAX, EXPONENT_MIN
from ...hw.units.kda import GUARD_BITS, INNER_EXPONENT_BITS, KdaParams
from ..common.block import named
from ..common.scaling import largest, no_top, shift_amount, top_of
from ..common.staged_products import multiply_in_steps
from ..common.staged_scaling import length_finder, shifter
from ..common.stages import StagedBlock
from .lanes import rescale_amount_bits

_Values = dict[str, Value]


class Correction(StagedBlock):
    """Works out `beta (v - prediction)`, and an exponent that will hold the updated column.

    `beta` comes in `beta_rows` and the other inputs in `measure`. The outputs are results of `scale`.
    """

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
        super().__init__("correction", params, params.schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages = self.stages(m, "measure")
        measured = ("prediction", "decayed_magnitude", "old_exponent", "v", "v_exponent", "k_exponent")
        stages.make(**{name: getattr(self, name) for name in measured})
        stages.run("measure", self._measure_operands)
        stages.run("compare", self._compare_operands)
        stages.run("distance", self._operand_distances)
        stages.run("align", self._align_operands)
        stages.run("subtract", self._subtract_prediction)
        stages["raw"] = multiply_in_steps(
            stages, "beta", self.params.beta_product, stages.at("beta_rows", "error"), self.beta
        )
        stages.enter("measure_correction")
        stages["raw_length"] = stages.compute("raw_length", length_finder, value=stages["raw"])
        stages.run("measure_correction", self._measure_correction)
        stages.run("choose", self._choose_top)
        stages.run("rebase", self._correction_distance)
        stages.run("rebase", self._rebase_column)
        stages.run("scale", self._scale_correction)
        m.d.comb += [getattr(self, name).eq(stages[name]) for name in ("correction", "rescale", "exponent", "overflow")]
        return m

    def _measure_operands(
        self,
        m: Module,
        prediction: Value,
        decayed_magnitude: Value,
        old_exponent: Value,
        v: Value,
        v_exponent: Value,
        k_exponent: Value,
    ) -> _Values:
        """The tops of v, of its prediction and of the decayed column."""
        exponent = named(m, "predicted_exponent", old_exponent + k_exponent + self.params.read_product.drop)
        return {
            "predicted_exponent": exponent,
            "v_top": top_of(m, "v_top", v, v_exponent, INNER_EXPONENT_BITS),
            "predicted_top": top_of(m, "predicted_top", prediction, exponent, INNER_EXPONENT_BITS),
            "decayed_top": top_of(m, "decayed_top", decayed_magnitude, old_exponent - GUARD_BITS, INNER_EXPONENT_BITS),
        }

    def _compare_operands(self, m: Module, v_top: Value, predicted_top: Value, decayed_top: Value) -> _Values:
        """The top of the error's larger operand, and the least top that the new column can have."""
        lowest_top = named(m, "lowest_top", EXPONENT_MIN + self.params.state_bits - 2, signed(INNER_EXPONENT_BITS))
        return {
            "error_top": largest(m, "error_top", [v_top, predicted_top]),
            "least_top": largest(m, "least_top", [decayed_top, lowest_top]),
        }

    def _operand_distances(
        self, m: Module, error_top: Value, v_exponent: Value, predicted_exponent: Value, k_exponent: Value
    ) -> _Values:
        """How far v and its prediction must move, and the exponent of their difference times beta."""
        params, precision = self.params, self.params.error_precision
        # This exponent counts k at full scale, so that it can be compared with the state's.
        dropped = params.beta_product.drop - params.state_bits + params.update_product.drop - precision
        return {
            "v_amount": shift_amount(m, "v_amount", error_top - v_exponent, params.vector_bits + precision, 0),
            "predicted_amount": shift_amount(
                m, "predicted_amount", error_top - predicted_exponent, params.read_sum_bits + precision, 0
            ),
            "raw_exponent": named(m, "raw_exponent", error_top + (k_exponent + dropped), signed(INNER_EXPONENT_BITS)),
        }

    def _align_operands(
        self, m: Module, v: Value, v_amount: Value, prediction: Value, predicted_amount: Value
    ) -> _Values:
        """Brings v and its prediction to one exponent."""
        precision = self.params.error_precision
        return {
            "aligned_v": shifter(m, v, v_amount, precision, precision + 1),
            "aligned_prediction": shifter(m, prediction, predicted_amount, precision, precision + 1),
        }

    def _subtract_prediction(self, _: Module, aligned_v: Value, aligned_prediction: Value) -> _Values:
        """The error of the prediction."""
        return {"error": aligned_v - aligned_prediction}

    def _measure_correction(self, m: Module, raw: Value, raw_length: Value, raw_exponent: Value) -> _Values:
        """The top of the error times beta."""
        top = Mux(raw.any(), raw_exponent + raw_length, no_top(INNER_EXPONENT_BITS))
        return {"raw_top": named(m, "raw_top", top, signed(INNER_EXPONENT_BITS))}

    def _choose_top(self, m: Module, least_top: Value, raw_top: Value) -> _Values:
        """The top of the new column's larger addend."""
        return {"top": largest(m, "top", [least_top, raw_top])}

    def _correction_distance(self, m: Module, least_top: Value, raw_exponent: Value, raw_length: Value) -> _Values:
        """How far the correction must move to reach the new top. That is known sooner than the top itself."""
        distance = named(m, "least_distance", least_top - raw_exponent)
        bits = self.params.beta_product.bits + self.params.addend_bits - 1
        least = shift_amount(m, "least_amount", distance[:-1], bits, 0)
        return {"raw_amount": Mux(distance[-1] | (raw_length > least), raw_length, least)}

    def _rebase_column(self, m: Module, top: Value, old_exponent: Value) -> _Values:
        """The new exponent, and how far the decayed column must move to reach it."""
        params, most_left = self.params, self.params.addend_bits - 1
        # One bit above the larger of the two addends holds their sum.
        headroom = params.state_bits - 2
        overflow = named(m, "overflow", top > EXPONENT_MAX + headroom)
        floor = named(m, "floor", old_exponent + (headroom - most_left))
        return {
            "rescale": shift_amount(m, "rescale", top - floor, params.decayed_bits + most_left, 0),
            "overflow": overflow,
            "exponent": named(m, "exponent", Mux(overflow, EXPONENT_MAX, top - headroom), signed(EXPONENT_BITS)),
        }

    def _scale_correction(self, m: Module, raw: Value, raw_amount: Value) -> _Values:
        """The correction at the new exponent."""
        bits = self.params.addend_bits
        return {"correction": shifter(m, raw, raw_amount, bits - 1, bits)}
