"""The accumulator for a fast clock."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib.wiring import In, Out

from ...hw.arithmetic import AccumulatorFormat
from .block import Block, named, register, split
from .heap import BitHeap
from .stages import apart

# A distance is three radix-4 digits, each one-hot. The largest, 63, empties any total.
_DIGITS, _RADIX = 3, 4
_DISTANCE_BITS = 2 * _DIGITS


def halves_bits(form: AccumulatorFormat) -> int:
    return form.precision + 3


class LookaheadAccumulator(Block):
    """Sums as `Accumulator` does from zero, bit for bit, in two stages: one with `take`, and the next with `add`.

    The terms come aligned to `lead`, the largest of their tops, in half units. The first stage compares that with the
    top that the sum is about to have. This leaves the loop one shift and one addition: a zero total, or a crowded
    one, only changes the shift's last choice. `pending` says that the second stage holds terms.
    """

    halves: Signal
    lead: Signal
    take: Signal
    pending: Signal
    add: Signal
    first: Signal
    total: Signal
    top: Signal

    def __init__(self, form: AccumulatorFormat) -> None:
        self.form = form
        ports = {
            "halves": In(form.terms * halves_bits(form)),
            "lead": In(signed(form.exponent_bits)),
            **{name: In(1) for name in ("take", "pending", "add", "first")},
            "total": Out(signed(form.total_bits)),
            "top": Out(signed(form.exponent_bits)),
        }
        super().__init__("lookahead", form, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        total = Signal(self.total.shape(), name="kept_total", reset_less=True)
        top = Signal(self.top.shape(), name="kept_top", reset_less=True)
        coming_top = Signal(self.top.shape())
        distances = apart(m, "compare", _distances, unsigned(2 * _DIGITS * _RADIX + 1), top=coming_top, lead=self.lead)
        term_distance, total_distance, is_behind = (
            register(m, name, value, self.take)
            for name, value in zip(
                ("term_distance", "total_distance", "is_behind"), split(distances, _DIGITS * _RADIX), strict=True
            )
        )
        lead = register(m, "held_lead", self.lead, self.take)
        halves = split(register(m, "held_halves", self.halves, self.take), halves_bits(form), is_signed=True)

        # Otherwise the sum keeps its top, raised by one if it is crowded.
        takes_lead = named(m, "takes_lead", self.first | is_behind | ~total.any())
        crowded = named(m, "crowded", total[-1] ^ total[-2])
        next_top = apart(
            m, "raise_top", _next_top, top.shape(), top=top, lead=lead, pending=self.pending,
            crowded=crowded, takes_lead=takes_lead,
        )  # fmt: skip
        m.d.comb += coming_top.eq(next_top)

        heap = BitHeap(m, "new_total", form.total_bits)
        halved = crowded & ~is_behind
        fine = Cat(total_distance[0] & ~halved, total_distance[1] | halved, total_distance[2:_RADIX])
        fine = named(m, "total_fine", Mux(self.first, 0, fine))
        heap.add(_shift(m, "old_total", total, total_distance, fine).as_unsigned())
        fine = Mux(crowded, term_distance[:_RADIX].shift_left(1), term_distance[:_RADIX])
        fine = named(m, "term_fine", Mux(takes_lead, 0, fine))
        for index, term in enumerate(halves):
            shifted = _shift(m, f"term{index}", term, term_distance, fine)
            aligned = named(m, f"aligned{index}", shifted | term & takes_lead.replicate(len(term)), term.shape())
            heap.add(named(m, f"whole{index}", aligned[1:].as_signed(), total.shape()).as_unsigned())
            if index:
                heap.add(aligned[0])
            else:
                carry = aligned[0]
        a, b = heap.carry_save()
        new_total = apart(m, "adder", _carry_adder, total.shape(), a=a, b=b, carry=carry)
        with m.If(self.add):
            m.d.sync += [total.eq(new_total), top.eq(coming_top)]
        m.d.comb += [self.total.eq(total), self.top.eq(top)]
        return m


def _carry_adder(_: Module, a: Value, b: Value, carry: Value) -> Value:
    """The sum of two words and a carry."""
    return (Cat(carry, a) + Cat(carry, b))[1:]


def _next_top(_: Module, top: Value, lead: Value, pending: Value, crowded: Value, takes_lead: Value) -> Value:
    """A sum's top, once any pending terms are added."""
    return Mux(pending & takes_lead, lead, Mux(pending & crowded, top + 1, top))


def _distances(m: Module, top: Value, lead: Value) -> Value:
    """How far the terms must move, how far the total must, and whether the total's top is the lower."""
    ahead, behind = named(m, "ahead", top - lead), named(m, "behind", lead - top)
    is_behind = ahead[-1]
    return Cat(_one_hot(m, "terms", ahead, Value.cast(1)), _one_hot(m, "total", behind, is_behind), is_behind)


def _one_hot(m: Module, name: str, distance: Value, is_wanted: Value) -> Value:
    too_far = distance[_DISTANCE_BITS:-1].any().replicate(_DISTANCE_BITS)
    limited = named(m, f"{name}_limited", Mux(is_wanted, distance[:_DISTANCE_BITS] | too_far, 0))
    return Cat(digit == choice for digit in split(limited, 2) for choice in range(_RADIX))


def _shift(m: Module, name: str, value: Value, distance: Value, fine: Value) -> Value:
    """Right, by a distance whose lowest digit is replaced with `fine`. If that has no bit set, the result is zero."""
    width, digits = len(value), [fine, *split(distance, _RADIX)[1:]]
    for place, digit in reversed(list(enumerate(digits))):
        steps = (choice * _RADIX**place for choice in range(len(digit)))
        options = (Cat(value[step:], value[-1].replicate(min(width, step))) for step in steps)
        picked = reduce(or_, (each & digit[choice].replicate(width) for choice, each in enumerate(options)))
        value = named(m, f"{name}_shifted{place}", picked, signed(width))
    return value
