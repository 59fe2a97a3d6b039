"""The arithmetic on one state element."""

from amaranth import Cat, Module, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.units.kda import GUARD_BITS, KdaParams
from ..common.block import Block, named
from ..common.heap import BitHeap
from ..common.product import add_product, multiply, multiply_partly, partial_bits
from ..common.scaling import saturate, shift_amount_bits, shift_by


def rescale_amount_bits(params: KdaParams) -> int:
    return shift_amount_bits(params.decayed_bits, params.addend_bits - 1)


class DecayLane(Block):
    """Decays an element, and gives its share of the prediction. Combinational."""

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
            "share": Out(2 * partial_bits(params.read_product)),
        }
        super().__init__("decay_lane", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        m.d.comb += self.decayed.eq(multiply(m, "decay", params.decay_product, self.element, self.alpha))
        m.d.comb += self.share.eq(multiply_partly(m, "predict", params.read_product, self.decayed[GUARD_BITS:], self.k))
        return m


class UpdateLane(Block):
    """Moves a decayed element to its new exponent, adds `k u`, and gives its share of the read-out. Combinational."""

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
            "share": Out(2 * partial_bits(params.read_product)),
        }
        super().__init__("update_lane", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        heap = BitHeap(m, "updated", params.decayed_bits + 1)
        rescaled = shift_by(self.decayed, self.rescale, params.addend_bits - 1)
        heap.add(named(m, "rescaled", rescaled, signed(params.addend_bits)))
        add_product(m, heap, "update", params.update_product, self.correction, self.k)
        heap.constant += 1 << (GUARD_BITS - 1)
        raised = heap.total()
        # Ties go to even: always rounding them up would add a drift that a slow decay lets build up.
        rounded = Cat(raised[GUARD_BITS] & raised[:GUARD_BITS].any(), raised[GUARD_BITS + 1 :])
        m.d.comb += self.element.eq(saturate(named(m, "rounded", rounded), params.state_bits))
        m.d.comb += self.share.eq(multiply_partly(m, "read", params.read_product, self.element, self.q))
        return m
