"""Gathers a head's read-outs, which arrive a few columns at a time, into one block."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.kda import INNER_EXPONENT_BITS, KdaParams
from ..common.block import Block, counter, place, register, split
from ..common.scaling import block_exponent, largest, no_top, shift, to_mantissa


class OutputSlot(Block):
    """Keeps one normalized read-out, and shows it as a mantissa of the head's block.

    It shows from the cycle after `store`, and follows `block_top` within a cycle.
    """

    store: Signal
    halves: Signal
    top: Signal
    block_top: Signal
    mantissa: Signal

    def __init__(self, bits: int) -> None:
        top = In(signed(INNER_EXPONENT_BITS))
        ports = {
            "store": In(1),
            "halves": In(signed(bits + 1)),
            "top": top,
            "block_top": top,
            "mantissa": Out(signed(bits)),
        }
        super().__init__("output_slot", bits, ports)

    def build(self) -> Module:
        m = Module()
        halves, top = (
            register(m, "kept_halves", self.halves, self.store),
            register(m, "kept_top", self.top, self.store),
        )
        aligned = shift(m, "aligned", halves, self.block_top - top, len(halves), most_left=0)
        m.d.comb += self.mantissa.eq(to_mantissa(m, "rounded", halves, top, aligned))
        return m


class Collector(Block):
    """Takes the next columns on `store`. After a head's `last` store, it shows the block until the next store.

    It can store in every cycle, and the block shows a cycle after the last.
    """

    store: Signal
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
            "store": In(1),
            "halves": In(params.columns * (params.vector_bits + 1)),
            "tops": In(params.columns * INNER_EXPONENT_BITS),
            "state_overflow": In(1),
            "last": Out(1),
            "mantissas": Out(params.value_dim * params.vector_bits),
            "exponent": Out(signed(EXPONENT_BITS)),
            "overflow": Out(1),
        }
        super().__init__("collector", params, ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        group, last = counter(m, "group", params.column_groups, self.store)
        halves, tops = (
            split(self.halves, params.vector_bits + 1),
            split(self.tops, INNER_EXPONENT_BITS, is_signed=True),
        )

        highest, state_overflowed = (
            Signal(signed(INNER_EXPONENT_BITS), reset_less=True),
            Signal(reset_less=True),
        )
        new_highest = largest(m, "highest", [*tops, Mux(group == 0, no_top(INNER_EXPONENT_BITS), highest)])
        with m.If(self.store):
            m.d.sync += [
                highest.eq(new_highest),
                state_overflowed.eq(self.state_overflow | state_overflowed & (group != 0)),
            ]
        exponent, overflow = block_exponent(m, "shared_exponent", highest, params.vector_bits)

        block_top = exponent + (params.vector_bits - 1)
        mantissas = []
        for index in range(params.value_dim):
            own_group, column = divmod(index, params.columns)
            inputs = {
                "store": self.store & (group == own_group),
                "halves": halves[column],
                "top": tops[column],
            }
            mantissas.append(
                place(m, f"slot{index}", OutputSlot(params.vector_bits), block_top=block_top, **inputs).mantissa
            )
        m.d.comb += [
            self.last.eq(last),
            self.mantissas.eq(Cat(mantissas)),
            self.exponent.eq(exponent),
            self.overflow.eq(overflow | state_overflowed),
        ]
        return m
