"""The online softmax: each source's weight, and the reciprocal of the weights so far."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ..common.block import named
from ..common.scaling import bit_length, leading_fraction, shift_amount
from ..common.stages import StagedBlock
from ..common.table import interpolate

_Values = dict[str, Value]


class Softmax(StagedBlock):
    """Turns a score into `weight * 2^power` and adds it to the sum; `first` starts a new sum.

    The sum's reciprocal is `share * 2^-share_power`. Weights keep their own powers, so a new highest score
    rescales earlier work by a shift alone. The inputs come in `exp2_lookup`. The weight is for `dequeue`, and the
    reciprocal for `divide_rows`.
    """

    score: Signal
    first: Signal
    weight: Signal
    power: Signal
    share: Signal
    share_power: Signal

    def __init__(self, params: AttnResParams) -> None:
        self.params = params
        ports = {
            "score": In(signed(params.score_bits)),
            "first": In(1),
            "weight": Out(signed(params.weight_table.output_bits)),
            "power": Out(signed(SCORE_WHOLE_BITS)),
            "share": Out(signed(params.share_table.output_bits)),
            "share_power": Out(signed(SCORE_WHOLE_BITS + 1)),
        }
        super().__init__("softmax", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m, "exp2_lookup")
        # The powers are compared while the table works on the fraction.
        stages.make(power=self.score[params.fraction_bits :].as_signed(), first=self.first)
        stages["earlier_power"] = stages.previous("sum_power", SCORE_WHOLE_BITS, is_signed=True)
        stages.run("exp2_lookup", self._highest_power)
        stages.run("exp2_curve_rows", self._weight_distances)
        stages["weight"] = interpolate(stages, params.weight_table, self.score[: params.fraction_bits])

        stages.enter("weigh")
        stages["earlier_sum"] = stages.previous("weight_sum", params.weight_sum_bits - 1)
        stages.run("weigh", self._add_weight)
        stages.run("measure_weights", self._measure_weights)
        stages.run("fraction", self._normalize_weights)
        stages["share"] = interpolate(stages, params.share_table, stages.at("reciprocal_lookup", "fraction"))
        m.d.comb += [getattr(self, name).eq(stages.at("dequeue", name)) for name in ("weight", "power")]
        m.d.comb += [getattr(self, name).eq(stages.at("divide_rows", name)) for name in ("share", "share_power")]
        return m

    def _highest_power(self, _: Module, power: Value, earlier_power: Value, first: Value) -> _Values:
        """The highest power of a mix's weights so far."""
        return {"sum_power": Mux(first | (power > earlier_power), power, earlier_power)}

    def _weight_distances(self, m: Module, sum_power: Value, earlier_power: Value, power: Value) -> _Values:
        """How far the sum and the new weight must move to reach the highest power."""
        params = self.params
        return {
            "sum_amount": shift_amount(m, "sum_amount", sum_power - earlier_power, params.weight_sum_bits, 0),
            "weight_amount": shift_amount(m, "weight_amount", sum_power - power, params.weight_table.output_bits, 0),
        }

    def _add_weight(
        self, m: Module, earlier_sum: Value, sum_amount: Value, weight: Value, weight_amount: Value, first: Value
    ) -> _Values:
        """The sum of a mix's weights so far."""
        earlier = named(m, "earlier", Mux(first, 0, earlier_sum >> sum_amount))
        added = named(m, "added", weight >> weight_amount)
        return {"weight_sum": (earlier + added)[: len(earlier_sum)]}

    def _measure_weights(self, m: Module, weight_sum: Value) -> _Values:
        """The bit length of the weights' sum."""
        return {"sum_length": bit_length(m, "sum_length", weight_sum)}

    def _normalize_weights(self, m: Module, weight_sum: Value, sum_length: Value, sum_power: Value) -> _Values:
        """The weights' sum as a fraction above one and a power of two."""
        return {
            "fraction": leading_fraction(m, "fraction", weight_sum, sum_length, self.params.fraction_bits),
            "share_power": named(m, "share_power", sum_power + sum_length - 1, self.share_power.shape()),
        }
