"""Divides the weighted sum by the sum of the weights, and rounds it to a block."""

from amaranth import Cat, Module, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import AttnResParams
from ..common.block import Block, named, place, split
from ..common.product import multiply
from ..common.scaling import (
    block_exponent,
    combined_magnitude,
    saturate,
    shift_amount,
    shift_amount_bits,
    shift_by,
    top_of,
)
from .blender import BLEND_EXPONENT_BITS


class FinishLane(Block):
    """Multiplies by the `share`; then, once the beat's `amount` is known, rounds to a mantissa. Combinational."""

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
        super().__init__("finish_lane", params, ports)

    def build(self) -> Module:
        m, bits = Module(), self.params.vector_bits
        m.d.comb += self.scaled.eq(multiply(m, "divided", self.params.share_product, self.blend, self.share))
        # A mix never exceeds its largest source by more than rounding, so one spare bit shows any overflow.
        halves = named(m, "halves", shift_by(self.scaled, self.amount, bits), signed(bits + 2))
        m.d.comb += self.mantissa.eq(saturate(named(m, "rounded", (halves + 1).shift_right(1)), bits))
        return m


class Finisher(Block):
    """Turns a beat of the weighted sum into a beat of the result. Combinational."""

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
        super().__init__("finisher", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        lanes = [
            place(m, f"lane{index}", FinishLane(params), blend=blend, share=self.share)
            for index, blend in enumerate(split(self.blend, params.blend_bits))
        ]
        dropped = params.blend_product.drop + params.share_product.drop - params.fraction_bits
        # The heaviest source keeps this within the range of a source's exponent, give or take a few bits.
        exponent = named(
            m, "scaled_exponent", self.blend_exponent - self.share_power + dropped, signed(EXPONENT_BITS + 2)
        )
        size = named(m, "size", combined_magnitude([lane.scaled for lane in lanes]))
        top = top_of(m, "top", size, exponent, len(exponent))
        shared, overflow = block_exponent(m, "shared_exponent", top, params.vector_bits)
        amount = shift_amount(m, "amount", shared - (exponent + 1), params.share_product.bits, params.vector_bits)
        m.d.comb += [lane.amount.eq(amount) for lane in lanes]
        m.d.comb += [
            self.mantissas.eq(Cat(lane.mantissa for lane in lanes)),
            self.exponent.eq(shared),
            self.overflow.eq(overflow),
        ]
        return m
