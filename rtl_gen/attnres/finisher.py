"""Divides the weighted sum by the sum of the weights, and rounds it to a block."""

from amaranth import Cat, Module, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import AttnResParams
from ..common.block import named, split
from ..common.scaling import combined_magnitude, saturate, shift_amount, shift_amount_bits, top_of
from ..common.staged_products import multiply_in_steps
from ..common.staged_scaling import share_exponent, shifter
from ..common.stages import StagedBlock
from .blender import BLEND_EXPONENT_BITS

_Values = dict[str, Value]


class FinishLane(StagedBlock):
    """Multiplies by the `share`; then, once the beat's `amount` is known, rounds to a mantissa.

    The factors come in `divide_rows`, `scaled` is for `size`, and `amount` comes in `shift`.
    """

    blend: Signal
    share: Signal
    scaled: Signal
    amount: Signal
    mantissa: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        form = params.share_product
        ports = {
            "blend": In(signed(form.a_bits)),
            "share": In(signed(form.b_bits)),
            "scaled": Out(signed(form.bits)),
            "amount": In(shift_amount_bits(form.bits, params.vector_bits)),
            "mantissa": Out(signed(params.vector_bits)),
        }
        super().__init__("finish_lane", params, params.schedule, ports)

    def build(self) -> Module:
        m, bits = Module(), self.params.vector_bits
        stages = self.stages(m)
        stages["scaled"] = multiply_in_steps(stages, "divide", self.params.share_product, self.blend, self.share)
        stages.enter("shift")
        # A mix never exceeds its largest source by more than rounding, so one spare bit shows any overflow.
        stages["halves"] = stages.compute(
            "halves", shifter, value=stages["scaled"], amount=self.amount, most_left=bits, bits=bits + 2
        )
        stages.run("round", self._round_result)
        m.d.comb += [self.scaled.eq(stages.at("size", "scaled")), self.mantissa.eq(stages["mantissa"])]
        return m

    def _round_result(self, m: Module, halves: Value) -> _Values:
        """A mantissa from its value in half units."""
        return {"mantissa": saturate(named(m, "rounded", (halves + 1).shift_right(1)), self.params.vector_bits)}


class Finisher(StagedBlock):
    """Turns a beat of the weighted sum, in `divide_rows`, into a beat of the result, in `round`."""

    blend: Signal
    blend_exponent: Signal
    share: Signal
    share_power: Signal
    mantissas: Signal
    exponent: Signal
    overflow: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        ports = {
            "blend": In(params.lanes * params.blend_bits),
            "blend_exponent": In(signed(BLEND_EXPONENT_BITS)),
            "share": In(signed(params.share_product.b_bits)),
            "share_power": In(signed(BLEND_EXPONENT_BITS)),
            "mantissas": Out(params.lanes * params.vector_bits),
            "exponent": Out(signed(EXPONENT_BITS)),
            "overflow": Out(1),
        }
        super().__init__("finisher", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m, "divide_rows")
        lanes = [
            stages.place(f"lane{index}", FinishLane(params), blend=blend, share=self.share)
            for index, blend in enumerate(split(self.blend, params.blend_bits))
        ]
        stages.make(blend_exponent=self.blend_exponent, share_power=self.share_power)
        stages.run("divide_rows", self._scaled_exponent)
        stages.enter("size")
        stages["scaled"] = Cat(lane.scaled for lane in lanes)
        stages.run("size", self._result_size)
        stages.run("top", self._result_top)
        stages.run("share", share_exponent, bits=params.vector_bits)
        stages.run("amount", self._result_distance)
        m.d.comb += [lane.amount.eq(stages.at("shift", "amount")) for lane in lanes]
        stages.enter("round")
        m.d.comb += [
            self.mantissas.eq(Cat(lane.mantissa for lane in lanes)),
            self.exponent.eq(stages["shared_exponent"]),
            self.overflow.eq(stages["out_of_range"]),
        ]
        return m

    def _scaled_exponent(self, m: Module, blend_exponent: Value, share_power: Value) -> _Values:
        """The exponent of the sum times its share."""
        params = self.params
        dropped = params.blend_product.drop + params.share_product.drop - params.fraction_bits
        # The heaviest source keeps this within the range of a source's exponent, give or take a few bits.
        exponent = blend_exponent - share_power + dropped
        return {"scaled_exponent": named(m, "scaled_exponent", exponent, signed(EXPONENT_BITS + 2))}

    def _result_size(self, _: Module, scaled: Value) -> _Values:
        """Has the bit length of a beat's largest element."""
        return {"size": combined_magnitude(split(scaled, self.params.share_product.bits, is_signed=True))}

    def _result_top(self, m: Module, size: Value, scaled_exponent: Value) -> _Values:
        """The top of a beat, and the shared exponent at which its half units would lie farthest to the left."""
        return {
            "top": top_of(m, "top", size, scaled_exponent, len(scaled_exponent)),
            "floor": scaled_exponent + (1 - self.params.vector_bits),
        }

    def _result_distance(self, m: Module, shared_exponent: Value, floor: Value) -> _Values:
        """How far a beat must move to reach its shared exponent."""
        bits = self.params.share_product.bits + self.params.vector_bits
        return {"amount": shift_amount(m, "amount", shared_exponent - floor, bits, 0)}
