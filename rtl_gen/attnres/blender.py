"""The running weighted sum of the sources."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ..common.banked import delay_line
from ..common.block import split
from ..common.heap import BitHeap
from ..common.scaling import shift_amount, shift_amount_bits
from ..common.staged_products import add_product_in_steps
from ..common.stages import StagedBlock, Stages

BLEND_EXPONENT_BITS = SCORE_WHOLE_BITS + 1
_Values = dict[str, Value]


class BlendLane(StagedBlock):
    """`earlier / 2^amount + weight * x`, without `earlier` if this is the `first` source.

    `weight` and `x` come in `term_rows`, and the rest belongs to `blend`.
    """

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
        super().__init__("blend_lane", params, params.schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages, heap = self.stages(m), BitHeap(m, "blended", len(self.blend))
        add_product_in_steps(stages, heap, "term", self.params.blend_product, self.weight, self.x)
        heap.add(stages.compute("rescaled", _rescale_blend, earlier=self.earlier, amount=self.amount, first=self.first))
        m.d.comb += self.blend.eq(stages.total(heap))
        return m


def _rescale_blend(_: Module, earlier: Value, amount: Value, first: Value) -> Value:
    """An element of the sum at its new exponent, or zero before the first source."""
    return Mux(first, 0, (earlier >> amount).as_unsigned())


class Blender(StagedBlock):
    """Adds the next beat of a source, weighted, to the same beat of the sum.

    The inputs come in `dequeue`, and the new beat is for the step after `blend`.
    """

    values: Signal
    value_exponent: Signal
    weight: Signal
    power: Signal
    first: Signal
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
            "blend": Out(params.lanes * params.blend_bits),
            "exponent": Out(signed(BLEND_EXPONENT_BITS)),
        }
        super().__init__("blender", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m, "dequeue")
        stages.make(**{name: getattr(self, name) for name in ("values", "value_exponent", "weight", "power", "first")})
        stages.run("exponent", self._term_exponent)

        stages.enter("highest")
        stages["earlier_exponent"] = earlier_exponent = Signal.like(self.exponent)
        stages.run("highest", self._highest_exponent)
        m.d.comb += earlier_exponent.eq(self._a_source_ago(stages, "exponent"))
        stages.run("distance", self._blend_distances)
        stages.run("align_weight", self._align_weight)

        earlier = Signal.like(self.blend)
        shared = {name: stages.at("blend", name) for name in ("first", "amount")}
        shared["weight"] = stages.at("term_rows", "aligned_weight")
        values = split(stages.at("term_rows", "values"), params.vector_bits)
        lanes = [
            stages.place(f"lane{at}", BlendLane(params), x=x, earlier=old, **shared)
            for at, (x, old) in enumerate(zip(values, split(earlier, params.blend_bits), strict=True))
        ]
        stages.enter("blend")
        stages["sum"] = Cat(lane.blend for lane in lanes)
        m.d.comb += [
            earlier.eq(self._a_source_ago(stages, "sum")),
            self.blend.eq(stages.registered("sum")),
            self.exponent.eq(stages.registered("exponent")),
        ]
        return m

    def _a_source_ago(self, stages: Stages, name: str) -> Value:
        """What the present step made for the same beat of the source before."""
        params = self.params
        if params.beats == 1:
            return stages.registered(name)
        options = {"ports": params.memories_ports, "ends_in_register": self.schedule.for_speed}
        return delay_line(stages.m, f"{name}s", stages[name], params.beats, stages.enable(), **options)

    def _term_exponent(self, _: Module, value_exponent: Value, power: Value) -> _Values:
        """The exponent of a weighted beat."""
        return {"own_exponent": value_exponent + power}

    def _highest_exponent(self, _: Module, own_exponent: Value, earlier_exponent: Value, first: Value) -> _Values:
        """The highest exponent of this beat in the mix so far."""
        return {"exponent": Mux(first | (own_exponent > earlier_exponent), own_exponent, earlier_exponent)}

    def _blend_distances(self, m: Module, exponent: Value, earlier_exponent: Value, own_exponent: Value) -> _Values:
        """How far the sum and the weight must move to reach the highest exponent."""
        return {
            "amount": shift_amount(m, "amount", exponent - earlier_exponent, self.params.blend_bits, 0),
            "weight_amount": shift_amount(m, "weight_amount", exponent - own_exponent, len(self.weight), 0),
        }

    def _align_weight(self, _: Module, weight: Value, weight_amount: Value) -> _Values:
        """The weight at the sum's exponent."""
        return {"aligned_weight": weight >> weight_amount}
