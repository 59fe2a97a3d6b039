"""The arithmetic on one state element."""

from amaranth import Cat, Module, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.units.kda import GUARD_BITS, KdaParams
from ..common.block import named
from ..common.heap import BitHeap
from ..common.scaling import saturate, shift_amount_bits
from ..common.staged_products import add_product_in_steps, multiply_in_steps, multiply_partly, share_bits
from ..common.staged_scaling import shifter
from ..common.stages import StagedBlock


def rescale_amount_bits(params: KdaParams) -> int:
    return shift_amount_bits(params.decayed_bits, params.addend_bits - 1)


class DecayLane(StagedBlock):
    """Decays an element, and gives its share of the prediction.

    `element` and `alpha` come in `decay_rows`. `k` and `decayed` belong to `predict_rows`.
    """

    element: Signal
    alpha: Signal
    k: Signal
    decayed: Signal
    share: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        ports = {
            "element": In(signed(params.state_bits)),
            "alpha": In(params.state_bits),
            "k": In(signed(params.vector_bits)),
            "decayed": Out(signed(params.decayed_bits)),
            "share": Out(share_bits(params.read_product)),
        }
        super().__init__("decay_lane", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m)
        stages["decayed"] = multiply_in_steps(stages, "decay", params.decay_product, self.element, self.alpha)
        decayed = stages.at("predict_rows", "decayed")
        share = multiply_partly(stages, "predict", "predict", params.read_product, decayed[GUARD_BITS:], self.k)
        m.d.comb += [self.decayed.eq(decayed), self.share.eq(share)]
        return m


class UpdateLane(StagedBlock):
    """Moves a decayed element to its new exponent, adds `k u`, and gives its share of the read-out.

    `q` and `element` belong to `read_rows`, and the other inputs come in `update_rows`.
    """

    decayed: Signal
    rescale: Signal
    correction: Signal
    k: Signal
    q: Signal
    element: Signal
    share: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        ports = {
            "decayed": In(signed(params.decayed_bits)),
            "rescale": In(rescale_amount_bits(params)),
            "correction": In(signed(params.addend_bits)),
            "k": In(signed(params.vector_bits)),
            "q": In(signed(params.vector_bits)),
            "element": Out(signed(params.state_bits)),
            "share": Out(share_bits(params.read_product)),
        }
        super().__init__("update_lane", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages, heap, bits = self.stages(m), BitHeap(m, "updated", params.decayed_bits + 1), params.addend_bits
        heap.add(
            stages.compute("rescaled", shifter, value=self.decayed, amount=self.rescale, most_left=bits - 1, bits=bits)
        )
        heap.constant += 1 << (GUARD_BITS - 1)
        add_product_in_steps(stages, heap, "update", params.update_product, self.correction, self.k)
        stages["raised"] = stages.total(heap)
        stages.run("round", self._round_element)
        element = stages.at("read_rows", "element")
        share = multiply_partly(stages, "read", "read", params.read_product, element, self.q)
        m.d.comb += [self.element.eq(element), self.share.eq(share)]
        return m

    def _round_element(self, m: Module, raised: Value) -> dict[str, Value]:
        """Drops the guard bits of an element that has had a half added."""
        # Ties go to even: always rounding them up would add a drift that a slow decay lets build up.
        rounded = Cat(raised[GUARD_BITS] & raised[:GUARD_BITS].any(), raised[GUARD_BITS + 1 :])
        return {"element": saturate(named(m, "rounded", rounded), self.params.state_bits)}
