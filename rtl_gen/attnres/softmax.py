"""The online softmax: each source's weight, and the reciprocal of the weights so far."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ..common.block import Block, named, place, register
from ..common.scaling import bit_length, leading_fraction, shift
from ..common.table import Interpolator


class Softmax(Block):
    """On `enable`, turns a score into `weight * 2^power` and adds it to the sum; `first` starts a new sum.

    The sum's reciprocal is `share * 2^-share_power`. Weights keep their own powers, so a new highest score
    rescales earlier work by a shift alone. A score per cycle; all outputs show in the next.
    """

    score: Signal
    enable: Signal
    first: Signal
    weight: Signal
    power: Signal
    share: Signal
    share_power: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        ports = {
            "score": In(signed(params.score_bits)),
            "enable": In(1),
            "first": In(1),
            "weight": Out(signed(params.weight_table.output_bits)),
            "power": Out(signed(SCORE_WHOLE_BITS)),
            "share": Out(signed(params.share_table.output_bits)),
            "share_power": Out(signed(SCORE_WHOLE_BITS + 1)),
        }
        super().__init__("softmax", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        power = self.score[params.fraction_bits :].as_signed()
        weight = place(m, "exp2", Interpolator(params.weight_table), x=self.score[: params.fraction_bits]).y

        weight_sum, sum_power = (
            Signal(params.weight_sum_bits - 1, reset_less=True),
            Signal.like(self.power, reset_less=True),
        )
        highest = named(m, "highest", Mux(self.first | (power > sum_power), power, sum_power))
        earlier = Mux(self.first, 0, shift(m, "earlier", weight_sum, highest - sum_power, params.weight_sum_bits, 0))
        added = shift(m, "added", weight, highest - power, len(weight), most_left=0)
        with m.If(self.enable):
            m.d.sync += [weight_sum.eq(earlier + added), sum_power.eq(highest)]

        length = bit_length(m, "sum_length", weight_sum)
        fraction = leading_fraction(m, "sum_fraction", weight_sum, length, params.fraction_bits)
        m.d.comb += [
            self.weight.eq(register(m, "kept_weight", weight, self.enable)),
            self.power.eq(register(m, "kept_power", power, self.enable)),
            self.share.eq(place(m, "reciprocal", Interpolator(params.share_table), x=fraction).y),
            self.share_power.eq(sum_power + length - 1),
        ]
        return m
