"""From a segment's dot product and its scale to a term of the sum."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.mx import SCALE_BITS
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import mac_schedule
from ...hw.units.stages import Schedule
from ..common.block import named
from ..common.heap import BitHeap
from ..common.product import add_product
from ..common.scaling import bit_length, no_top, top_of
from ..common.staged_products import reduce_rows
from ..common.stages import StagedBlock


def scale_step(schedule: Schedule) -> str:
    """Where a scale is read. Beside the dot product is quicker, and after it takes fewer registers."""
    return "select" if schedule.for_speed else "booth"


class Dequantizer(StagedBlock):
    """Applies one scale to one segment's dot product.

    `dot` comes in `booth`, and the other inputs in the `scale_step`. `top` is for `lead0`, `exponent` for `product`,
    and `mantissa` for `align`.
    """

    dot: Signal
    scale: Signal
    mxfp4: Signal
    base_exponent: Signal
    mantissa: Signal
    exponent: Signal
    top: Signal

    def __init__(self, params: MacParams) -> None:
        self.params = params
        exponent = signed(params.accumulator.exponent_bits)
        ports = {
            "dot": In(signed(params.dot_bits)),
            "scale": In(params.scale_bits),
            "mxfp4": In(1),
            "base_exponent": In(exponent),
            "mantissa": Out(signed(params.accumulator.term_bits)),
            "exponent": Out(exponent),
            "top": Out(exponent),
        }
        super().__init__("dequantizer", params, mac_schedule(params), ports)

    def build(self) -> Module:
        m, params, shape = Module(), self.params, self.exponent.shape()
        stages = self.stages(m, scale_step(self.schedule))
        is_mx = self.mxfp4 if params.weights == "both" else params.has_mxfp4
        stages["exponent"] = named(m, "exponent", self.base_exponent + Mux(is_mx, self.scale[:SCALE_BITS], 0), shape)
        if params.has_int4:
            stages["factor"] = named(m, "factor", Mux(is_mx, 1, self.scale.as_signed()), signed(params.scale_bits))
            stages["factor_length"] = bit_length(m, "factor_length", stages["factor"])
            stages.enter("dot" if self.schedule.for_speed else "booth")
            stages["bound"] = named(m, "bound", stages["exponent"] + stages["factor_length"], shape)
            stages.enter("booth")
            bound, has_factor, heap = stages["bound"], stages["factor"].any(), BitHeap(m, "scaled", len(self.mantissa))
            add_product(m, heap, heap.name, params.scale_product, self.dot, stages["factor"])
            heap.place_constant()
            reduce_rows(stages, heap, "lead0", "product")
            stages["mantissa"] = stages.total(heap)
        else:
            stages.enter("booth")
            bound, has_factor, stages["mantissa"] = stages["exponent"], Value.cast(1), self.dot
        top = stages.compute("top", _term_top, dot=self.dot, bound=bound, has_factor=has_factor)
        m.d.comb += [
            self.top.eq(stages.finish("top", top, "booth")),
            self.exponent.eq(stages.at("product", "exponent")),
            self.mantissa.eq(stages.at("align", "mantissa")),
        ]
        return m


def _term_top(m: Module, dot: Value, bound: Value, has_factor: Value) -> Value:
    """The top of a dot product times its scale. The factors' lengths bound the product's, and are known sooner."""
    return Mux(has_factor, top_of(m, "dot_top", dot, bound, len(bound)), no_top(len(bound)))
