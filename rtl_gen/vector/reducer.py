"""Sums and maxima over the rows of a vector."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..common.block import Block, named, register, split
from ..common.heap import BitHeap
from .beats import place_fields
from .numbers import EXPONENT, constant, elements, normalize, parts, to_fixed


class Reducer(Block):
    """Shows the sum, or the maximum and its lowest index, of this row and those taken since row 0.

    It takes a row in each cycle with `enable`, and the result shows in the same cycle.
    """

    enable: Signal
    sums: Signal
    row: Signal
    live: Signal
    elements: Signal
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
            "elements": In(machine.row_bits),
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

        total = normalize(m, "rounded", form, heap.total(), self.top - form.headroom)
        m.d.comb += self.total.eq(Mux(self.sums, total, self._highest(m, values, first)))
        return m

    def _highest(self, m: Module, values: list[Value], first: Value) -> Value:
        """Elements are ranked by their integers, and travel beside them with their lane."""
        form, lowest = self.machine.floats, Const(-(1 << (FIXED_BITS - 1)), signed(FIXED_BITS))
        pairs = enumerate(zip(values, elements(form, self.elements), strict=True))
        level = [(named(m, f"rival{at}", Mux(self.live[at], value, lowest)), element) for at, (value, element) in pairs]
        while len(level) > 1:
            winners = []
            for at, ((a, a_rider), (b, b_rider)) in enumerate(zip(level[0::2], level[1::2], strict=True)):
                later = named(m, f"later{len(level)}_{at}", b > a)
                rider = named(m, f"rider{len(level)}_{at}", Cat(Mux(later, b_rider, a_rider), later))
                winners.append((named(m, f"winner{len(level)}_{at}", Mux(later, b, a)), rider))
            level = winners
        ((value, rider),) = level
        best, best_rider = (
            Signal(signed(FIXED_BITS), reset_less=True),
            Signal(len(rider) + len(self.row), reset_less=True),
        )
        beats_earlier = named(m, "beats_earlier", first | (value > best))
        winner = named(m, "winner", Mux(beats_earlier, Cat(rider, self.row), best_rider))
        m.d.comb += self.index.eq(winner[form.width :])
        with m.If(self.enable):
            m.d.sync += [best.eq(Mux(beats_earlier, value, best)), best_rider.eq(winner)]
        return winner[: form.width]
