"""Sums and maxima over the rows of a vector."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.blocks import ceil_log2
from ...hw.floats import FIXED_BITS
from ...hw.machine import Machine
from ..common.block import Block, named, register, split
from ..common.heap import BitHeap
from .beats import place_fields
from .numbers import EXPONENT, constant, normalize, parts, to_fixed


class Reducer(Block):
    """Shows the sum, or the maximum and its lowest index, of this row and those taken since row 0."""

    enable: Signal
    sums: Signal
    row: Signal
    live: Signal
    fixed: Signal
    top: Signal
    earlier_exponent: Signal
    total: Signal
    index: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {
            "enable": In(1),
            "sums": In(1),
            "row": In(place_fields(machine)["row"]),
            "live": In(machine.lanes),
            "fixed": In(machine.lanes * FIXED_BITS),
            "top": In(EXPONENT),
            "earlier_exponent": Out(EXPONENT),
            "total": Out(machine.floats.width),
            "index": Out(machine.index_bits),
        }
        super().__init__("reducer", machine, ports)

    def build(self) -> Module:
        m, form = Module(), self.machine.floats
        values, first = split(self.fixed, FIXED_BITS, is_signed=True), named(m, "first", self.row == 0)
        so_far = register(m, "so_far", self.total, self.enable)
        earlier = named(m, "earlier", Mux(self.sums & ~first, so_far, constant(form, 0)))
        m.d.comb += self.earlier_exponent.eq(parts(form, earlier)[1])
        heap = BitHeap(m, "row_sum", FIXED_BITS + ceil_log2(len(values) + 1))
        for value in (*values, to_fixed(m, "earlier_fixed", form, earlier, self.top)):
            heap.add(value)

        highest = self._highest(m, values, first)
        integer = named(m, "integer_total", Mux(self.sums, heap.total(), highest))
        m.d.comb += self.total.eq(normalize(m, "rounded", form, integer, self.top - form.headroom))
        return m

    def _highest(self, m: Module, values: list[Value], first: Value) -> Value:
        lowest = Const(-(1 << (FIXED_BITS - 1)), signed(FIXED_BITS))
        level = [(named(m, f"rival{at}", Mux(self.live[at], value, lowest)), Cat()) for at, value in enumerate(values)]
        while len(level) > 1:
            winners = []
            for at, ((a, a_index), (b, b_index)) in enumerate(zip(level[0::2], level[1::2], strict=True)):
                later = named(m, f"later{len(level)}_{at}", b > a)
                index = Cat(Mux(later, b_index, a_index), later) if len(a_index) else later
                winners.append((named(m, f"winner{len(level)}_{at}", Mux(later, b, a)), index))
            level = winners
        ((value, lane),) = level
        best, best_index = Signal(signed(FIXED_BITS), reset_less=True), Signal.like(self.index, reset_less=True)
        beats_earlier = named(m, "beats_earlier", first | (value > best))
        highest = named(m, "highest", Mux(beats_earlier, value, best))
        m.d.comb += self.index.eq(Mux(beats_earlier, Cat(lane, self.row), best_index))
        with m.If(self.enable):
            m.d.sync += [best.eq(highest), best_index.eq(self.index)]
        return highest
