"""The running weighted sum of the sources."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ..common.block import Block, counter, named, place, register, split
from ..common.heap import BitHeap
from ..common.product import add_product
from ..common.scaling import shift, shift_amount, shift_amount_bits
from ..common.sram import Sram

BLEND_EXPONENT_BITS = SCORE_WHOLE_BITS + 1


class BlendLane(Block):
    """`earlier / 2^amount + weight * x`, without `earlier` if this is the `first` source. Combinational."""

    earlier: Signal
    amount: Signal
    first: Signal
    weight: Signal
    x: Signal
    blend: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        ports = {
            "earlier": In(signed(params.blend_bits)),
            "amount": In(shift_amount_bits(params.blend_bits, 0)),
            "first": In(1),
            "weight": In(signed(params.blend_product.a_bits)),
            "x": In(signed(params.vector_bits)),
            "blend": Out(signed(params.blend_bits)),
        }
        super().__init__("blend_lane", params, ports)

    def build(self) -> Module:
        m = Module()
        heap = BitHeap(m, "blended", len(self.blend))
        heap.add(Mux(self.first, 0, (self.earlier >> self.amount).as_unsigned()))
        add_product(m, heap, "term", self.params.blend_product, self.weight, self.x)
        m.d.comb += self.blend.eq(heap.total())
        return m


class Blender(Block):
    """On `enable`, adds the next beat of a source, weighted, to the same beat of the sum, and shows the new beat.

    A beat per cycle, which shows in the next.
    """

    values: Signal
    value_exponent: Signal
    weight: Signal
    power: Signal
    first: Signal
    enable: Signal
    last_beat: Signal
    blend: Signal
    exponent: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        ports = {
            "values": In(params.lanes * params.vector_bits),
            "value_exponent": In(signed(EXPONENT_BITS)),
            "weight": In(signed(params.blend_product.a_bits)),
            "power": In(signed(SCORE_WHOLE_BITS)),
            "first": In(1),
            "enable": In(1),
            "last_beat": Out(1),
            "blend": Out(params.lanes * params.blend_bits),
            "exponent": Out(signed(BLEND_EXPONENT_BITS)),
        }
        super().__init__("blender", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        earlier, earlier_exponent = Signal.like(self.blend), Signal.like(self.exponent)
        own_exponent = named(m, "own_exponent", self.value_exponent + self.power)
        exponent = named(
            m, "highest", Mux(self.first | (own_exponent > earlier_exponent), own_exponent, earlier_exponent)
        )
        shared = {
            "first": self.first,
            "amount": shift_amount(m, "amount", exponent - earlier_exponent, params.blend_bits, 0),
            "weight": shift(m, "aligned_weight", self.weight, exponent - own_exponent, len(self.weight), most_left=0),
        }
        pairs = zip(split(self.values, params.vector_bits), split(earlier, params.blend_bits), strict=True)
        lanes = [
            place(m, f"lane{at}", BlendLane(params), x=x, earlier=old, **shared) for at, (x, old) in enumerate(pairs)
        ]
        word = named(m, "word", Cat(*(lane.blend for lane in lanes), exponent))

        kept = register(m, "kept", word, self.enable)
        beat, last_beat = counter(m, "beat", params.beats, self.enable)
        m.d.comb += [Cat(self.blend, self.exponent).eq(kept), self.last_beat.eq(last_beat)]
        if params.beats > 1:
            # Reading one beat ahead keeps the word that comes next waiting at the macro's output.
            ports = {
                "we": self.enable,
                "waddr": beat,
                "wdata": word,
                "re": self.enable,
                "raddr": Mux(last_beat, 0, beat + 1),
            }
            kept = place(m, "sums", Sram(params.beats, len(word)), **ports).rdata
        m.d.comb += Cat(earlier, earlier_exponent).eq(kept)
        return m
