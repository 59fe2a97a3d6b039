"""Sums and maxima over the beats of a vector."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import ROW, Finish
from ....hw.formats.blocks import ceil_log2
from ....hw.formats.floats import FIXED_BITS, FloatFormat
from ...common.block import Block, named, register, split
from ...common.heap import BitHeap
from ..numbers import EXPONENT, constant, elements, normalize, parts, to_fixed
from .beats import finish_layout
from .params import VectorParams

SUM_BITS = FIXED_BITS + ceil_log2(ROW + 1)


class Reducer(Block):
    """Shows the sum or the maximum of a vector as `total`, in the cycle of its last beat.

    A sum is rounded once for each row, and joins the next as one more element, with `earlier_exponent`. For a pick,
    `largest` and `largest_lane` are of this beat's `fixed` values alone. A beat per cycle.
    """

    valid: Signal
    beat: data.View
    elements: Signal
    fixed: Signal
    top: Signal
    earlier_exponent: Signal
    total: Signal
    largest: Signal
    largest_lane: Signal

    def __init__(self, params: VectorParams) -> None:
        self.params = params
        ports = {
            "valid": In(1),
            "beat": In(finish_layout(params)),
            "elements": In(params.lanes * params.floats.width),
            "fixed": In(params.lanes * FIXED_BITS),
            "top": In(EXPONENT),
            "earlier_exponent": Out(EXPONENT),
            "total": Out(params.floats.width),
            "largest": Out(signed(FIXED_BITS)),
            "largest_lane": Out(params.lane_bits),
        }
        super().__init__("vector_reducer", params, ports)

    def build(self) -> Module:
        m, form, beat = Module(), self.params.floats, self.beat
        sums = named(m, "sums", beat.finish == Finish.SUM)
        so_far = register(m, "so_far", self.total, self.valid & (beat.closes_row | ~sums))
        earlier = named(m, "earlier", Mux(sums & ~beat.in_first_row, so_far, constant(form, 0)))
        m.d.comb += self.earlier_exponent.eq(parts(form, earlier)[1])
        self._find_largest(m)
        is_higher = beat.in_first_row & beat.opens_row | (self.largest > _order_key(form, so_far))
        highest = named(m, "highest", Mux(is_higher, _from_order_key(form, self.largest), so_far))
        m.d.comb += self.total.eq(Mux(sums, self._sum(m, earlier), highest))
        return m

    def _sum(self, m: Module, earlier: Value) -> Value:
        form, heap = self.params.floats, BitHeap(m, "row_sum", SUM_BITS)
        start = to_fixed(m, "earlier_fixed", form, earlier, self.top)
        earlier_parts = Signal(signed(SUM_BITS), reset_less=True)
        for value in split(self.fixed, FIXED_BITS, is_signed=True):
            heap.add(value)
        heap.add(Mux(self.beat.part.any(), earlier_parts, start) if self.params.parts > 1 else start)
        total = heap.total()
        if self.params.parts > 1:
            with m.If(self.valid):
                m.d.sync += earlier_parts.eq(total)
        return normalize(m, "rounded", form, total, self.top - form.headroom)

    def _find_largest(self, m: Module) -> None:
        """A tournament, in which a tie goes to the lower lane. Live lanes come first, so a dead one never wins."""
        form, ranks_elements = self.params.floats, named(m, "ranks_elements", self.beat.finish == Finish.MAX)
        pairs = zip(elements(form, self.elements), split(self.fixed, FIXED_BITS, is_signed=True), strict=True)
        level: list[tuple[Value, Value]] = [
            (named(m, f"key{at}", Mux(ranks_elements, _order_key(form, x), fixed)), Cat())
            for at, (x, fixed) in enumerate(pairs)
        ]
        for order in range(self.params.lane_bits):
            winners = []
            for at, ((a, a_lane), (b, b_lane)) in enumerate(zip(level[0::2], level[1::2], strict=True)):
                is_later = named(m, f"is_later{order}_{at}", self.beat.live[2 * at + 1 << order] & (b > a))
                lane = Cat(Mux(is_later, b_lane, a_lane), is_later) if order else is_later
                winners.append(
                    (named(m, f"winner{order}_{at}", Mux(is_later, b, a)), named(m, f"lane{order}_{at}", lane))
                )
            level = winners
        ((largest, lane),) = level
        m.d.comb += [self.largest.eq(largest), self.largest_lane.eq(lane)]


def _exponent_flips(sign: Value) -> Value:
    """Makes an exponent unsigned, and reverses its order for a negative number."""
    return sign.replicate(EXPONENT.width) ^ Const(1 << EXPONENT.width - 1, EXPONENT.width)


def _order_key(form: FloatFormat, element: Value) -> Value:
    """An integer that rises with a normalized value."""
    mantissa, exponent = parts(form, element)
    return Cat(mantissa[:-1], exponent.as_unsigned() ^ _exponent_flips(mantissa[-1]), mantissa[-1]).as_signed()


def _from_order_key(form: FloatFormat, key: Value) -> Value:
    return Cat(key[: form.bits - 1], key[-1], key[form.bits - 1 : form.width - 1] ^ _exponent_flips(key[-1]))
