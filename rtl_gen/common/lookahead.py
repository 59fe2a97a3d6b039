"""The accumulator for a fast clock."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import AccumulatorFormat
from .apart import apart
from .block import Block, named, register, split
from .heap import BitHeap

# A distance is three radix-4 digits, each one-hot. The largest, 63, empties any total.
_DIGITS, _RADIX = 3, 4
_DISTANCE_BITS = 2 * _DIGITS


def halves_bits(form: AccumulatorFormat) -> int:
    return form.precision + 3


class LookaheadAccumulator(Block):
    """Sums as `Accumulator` does, bit for bit, in two stages: one with `take`, and the next with `add`.

    The terms come aligned to `lead`, the largest of their tops, in half units. The first stage compares that with the
    top that the sum is about to have. This leaves the loop one shift and one addition: a zero total, or a crowded
    one, only changes the shift's last choice. `first` comes with the terms, and `pending` says that the
    second stage holds some.
    """

    halves: Signal
    lead: Signal
    take: Signal
    pending: Signal
    add: Signal
    first: Signal
    total: Signal
    top: Signal
    is_zero: Signal

    def __init__(self, form: AccumulatorFormat) -> None:
        self.form = form
        ports = {
            "halves": In(form.terms * halves_bits(form)),
            "lead": In(signed(form.exponent_bits)),
            **{name: In(1) for name in ("take", "pending", "add", "first")},
            "total": Out(signed(form.total_bits)),
            "top": Out(signed(form.exponent_bits)),
            "is_zero": Out(1),
        }
        super().__init__("lookahead", form, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        kept_total = Signal(self.total.shape(), reset_less=True)
        kept_top = Signal(self.top.shape(), reset_less=True)
        kept_zero = Signal(reset_less=True)
        coming_top = Signal(self.top.shape())
        first = register(m, "held_first", self.first, self.take)
        if form.start_total:
            # A new sum then meets its first terms as any sum would.
            total = named(m, "old_total", Mux(first, form.start_total, kept_total), kept_total.shape())
            top = named(m, "old_top", Mux(first & self.pending, form.start_top, kept_top), kept_top.shape())
            rival = named(m, "rival", Mux(self.first, form.start_top, coming_top), kept_top.shape())
            is_zero, starts_empty, is_emptied = kept_zero & ~first, Const(0), Const(0)
        else:
            total, top, rival, is_zero = kept_total, kept_top, coming_top, kept_zero
            starts_empty, is_emptied = self.first, first
        distances = apart(m, "compare", _distances, unsigned(2 * _DIGITS * _RADIX + 1), top=rival, lead=self.lead)
        term_distance, total_distance, is_behind = split(distances, _DIGITS * _RADIX)
        term_distance = register(m, "term_distance", term_distance, self.take)
        total_distance = register(m, "total_distance", total_distance, self.take)
        is_behind = register(m, "is_behind", is_behind | starts_empty, self.take)
        lead = register(m, "held_lead", self.lead, self.take)
        halves = split(register(m, "held_halves", self.halves, self.take), halves_bits(form), is_signed=True)

        # A sum takes the lead as its top, or else keeps its own, raised by one if it is crowded.
        takes_lead = named(m, "takes_lead", is_behind | is_zero)
        crowded = named(m, "crowded", total[-1] ^ total[-2])
        flags = {"pending": self.pending, "crowded": crowded, "takes_lead": takes_lead}
        m.d.comb += coming_top.eq(apart(m, "raise_top", _next_top, top.shape(), top=top, lead=lead, **flags))

        heap = BitHeap(m, "new_total", form.total_bits)
        halved = crowded & ~is_behind
        fine = Cat(total_distance[0] & ~halved, total_distance[1] | halved, total_distance[2:_RADIX])
        fine = named(m, "total_fine", Mux(is_emptied, 0, fine))
        heap.add(_shift(m, "old_total", total, total_distance, fine).as_unsigned())
        fine = Mux(crowded, term_distance[:_RADIX].shift_left(1), term_distance[:_RADIX])
        fine = named(m, "term_fine", Mux(takes_lead, 0, fine))
        addends = _add_terms(m, heap, form, halves, term_distance, fine, takes_lead)
        new_total = apart(m, "adder", _carry_adder, total.shape(), **addends)
        cancels = apart(m, "zero_test", _cancels, unsigned(1), **addends)
        with m.If(self.add):
            m.d.sync += [kept_total.eq(new_total), kept_top.eq(coming_top), kept_zero.eq(cancels)]
        m.d.comb += [self.total.eq(kept_total), self.top.eq(kept_top), self.is_zero.eq(kept_zero)]
        return m


def _add_terms(
    m: Module, heap: BitHeap, form: AccumulatorFormat, halves: list[Value], distance: Value, fine: Value, stay: Value
) -> dict[str, Value]:
    """Shifts the terms, unless they `stay`, and rounds them. Returns the heap with them, as two words and a carry."""
    roundings = []
    for index, term in enumerate(halves):
        shifted = _shift(m, f"term{index}", term, distance, fine)
        aligned = named(m, f"aligned{index}", shifted | term & stay.replicate(len(term)), term.shape())
        heap.add(named(m, f"whole{index}", aligned[1:].as_signed(), signed(form.total_bits)).as_unsigned())
        roundings.append(aligned[0])
    # One rounding bit enters as the carry, which saves a level of the tree.
    for rounding in roundings[1:]:
        heap.add(rounding)
    a, b = heap.carry_save()
    return {"a": a, "b": b, "carry": roundings[0]}


def _cancels(_: Module, a: Value, b: Value, carry: Value) -> Value:
    """Whether two words and a carry add up to zero, without a carry chain."""
    # A bit of the sum that is zero carries if either addend's bit is set.
    return (a ^ b) == Cat(carry, (a | b)[:-1])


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
    """Shifts right by a distance whose lowest digit is replaced with `fine`. If `fine` is zero, so is the result."""
    width, digits = len(value), [fine, *split(distance, _RADIX)[1:]]
    for place, digit in reversed(list(enumerate(digits))):
        steps = (choice * _RADIX**place for choice in range(len(digit)))
        options = (Cat(value[step:], value[-1].replicate(min(width, step))) for step in steps)
        picked = reduce(or_, (each & digit[choice].replicate(width) for choice, each in enumerate(options)))
        value = named(m, f"{name}_shifted{place}", picked, signed(width))
    return value
