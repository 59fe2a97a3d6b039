"""Gathers a head's read-outs, which arrive a few columns at a time, into one block."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.kda import INNER_EXPONENT_BITS, KdaParams
from ..common.block import counter, named, register, split
from ..common.scaling import is_too_large, shift_amount_bits
from ..common.staged_scaling import exponent_distance, rounder, share_exponent, shifter
from ..common.stages import StagedBlock


class OutputSlot(StagedBlock):
    """Keeps one normalized read-out, and rounds it to a mantissa of the head's block.

    `block_top` comes in `distance`, and `mantissa` is the result of `round`.
    """

    store: Signal
    halves: Signal
    top: Signal
    block_top: Signal
    mantissa: Signal

    def __init__(self, params: KdaParams) -> None:
        top, bits = In(signed(INNER_EXPONENT_BITS)), params.vector_bits
        ports = {
            "store": In(1),
            "halves": In(signed(bits + 1)),
            "top": top,
            "block_top": top,
            "mantissa": Out(signed(bits)),
        }
        super().__init__("output_slot", bits, params.schedule.part("output"), ports)

    def build(self) -> Module:
        m, bits = Module(), len(self.halves)
        stages = self.stages(m)
        stages.make(
            halves=register(m, "kept_halves", self.halves, self.store),
            top=register(m, "kept_top", self.top, self.store),
        )
        stages.enter("distance")
        stages["saturates"] = is_too_large(stages["top"], bits - 1)
        stages["amount"] = stages.compute(
            "amount", exponent_distance, high=self.block_top, low=stages["top"], bits=shift_amount_bits(bits, 0)
        )
        stages.enter("shift")
        stages["aligned"] = stages.compute(
            "aligned", shifter, value=stages["halves"], amount=stages["amount"], most_left=0, bits=bits
        )
        stages.enter("round")
        aligned = {"halves": stages["aligned"], "negative": stages["aligned"][-1], "saturates": stages["saturates"]}
        m.d.comb += self.mantissa.eq(stages.compute("mantissa", rounder, **aligned))
        return m


class Collector(StagedBlock):
    """Stores the next columns in each cycle, and rounds a head's block once its `last` are stored.

    The inputs come in the step after `read_normalize`, and `last` belongs to `store`. The block is the result of
    `output_round`.
    """

    halves: Signal
    tops: Signal
    state_overflow: Signal
    last: Signal
    mantissas: Signal
    exponent: Signal
    overflow: Signal

    def __init__(self, params: KdaParams) -> None:
        self.params = params
        ports = {
            "halves": In(params.columns * (params.vector_bits + 1)),
            "tops": In(params.columns * INNER_EXPONENT_BITS),
            "state_overflow": In(1),
            "last": Out(1),
            "mantissas": Out(params.value_dim * params.vector_bits),
            "exponent": Out(signed(EXPONENT_BITS)),
            "overflow": Out(1),
        }
        super().__init__("collector", params, params.schedule, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        stages = self.stages(m, self.schedule.after("read_normalize"))
        stages.make(halves=self.halves, tops=self.tops, state_overflow=self.state_overflow)
        entries = split(self.tops, INNER_EXPONENT_BITS, is_signed=True)
        newest = stages.largest("highest", entries, self.schedule.family("highest"))

        stages.enter("store")
        store = stages.enable()
        group, last = counter(m, "group", params.column_groups, store)
        first = named(m, "first", group == 0)
        earlier = stages.previous("top", INNER_EXPONENT_BITS, is_signed=True)
        stages["top"] = stages.compute("top", _highest_top, newest=newest, earlier=earlier, first=first)
        stages["state_overflowed"] = stages["state_overflow"] | stages.previous("state_overflowed", 1) & ~first
        halves, tops = split(stages["halves"], params.vector_bits + 1), split(stages["tops"], INNER_EXPONENT_BITS)

        stages.run("output_share", share_exponent, bits=params.vector_bits)
        stages["block_top"] = stages["shared_exponent"] + (params.vector_bits - 1)
        block_top, slots = stages.at("output_distance", "block_top"), []
        for index in range(params.value_dim):
            own_group, column = divmod(index, params.columns)
            inputs = {"store": store & (group == own_group), "halves": halves[column], "top": tops[column]}
            slots.append(stages.place(f"slot{index}", OutputSlot(params), "output", block_top=block_top, **inputs))
        stages.enter("output_round")
        m.d.comb += [
            self.last.eq(last),
            self.mantissas.eq(Cat(slot.mantissa for slot in slots)),
            self.exponent.eq(stages["shared_exponent"]),
            self.overflow.eq(stages["out_of_range"] | stages["state_overflowed"]),
        ]
        return m


def _highest_top(_: Module, newest: Value, earlier: Value, first: Value) -> Value:
    """The highest top of a head's read-outs so far."""
    return Mux(first | (newest > earlier), newest, earlier)
