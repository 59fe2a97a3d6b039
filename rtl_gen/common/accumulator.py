"""A sum of terms that each have their own exponent."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import AccumulatorFormat
from .block import Block, named, place, split
from .heap import BitHeap
from .scaling import largest, no_top, shift


class Term(NamedTuple):
    mantissa: Value
    exponent: Value
    top: Value


class Accumulator(Block):
    """Adds a set of terms in each cycle with `enable`; `first` starts a new sum. The sum follows a cycle later."""

    mantissas: Signal
    exponents: Signal
    tops: Signal
    enable: Signal
    first: Signal
    total: Signal
    exponent: Signal

    def __init__(self, form: AccumulatorFormat) -> None:
        self.form = form
        ports = {
            "mantissas": In(form.terms * form.term_bits),
            "exponents": In(form.terms * form.exponent_bits),
            "tops": In(form.terms * form.exponent_bits),
            "enable": In(1),
            "first": In(1),
            "total": Out(signed(form.total_bits)),
            "exponent": Out(signed(form.exponent_bits)),
        }
        super().__init__("accumulator", form, ports)

    def build(self) -> Module:
        m, form = Module(), self.form
        kept_total = Signal(signed(form.total_bits), reset_less=True)
        kept_top = Signal(signed(form.exponent_bits), reset_less=True)
        old_total = named(m, "old_total", Mux(self.first, form.start_total, kept_total), kept_total.shape())
        old_top = named(m, "old_top", Mux(self.first, form.start_top, kept_top), kept_top.shape())

        crowded = old_total[-1] ^ old_total[-2]
        needed = named(m, "needed", Mux(old_total.any(), old_top + crowded, no_top(len(old_top))), old_top.shape())
        top = largest(m, "top", [*split(self.tops, form.exponent_bits, is_signed=True), needed])

        heap = BitHeap(m, "new_total", form.total_bits)
        heap.add(shift(m, "old_aligned", old_total, top - old_top, form.total_bits, most_left=0).as_unsigned())
        mantissas = split(self.mantissas, form.term_bits, is_signed=True)
        for index, exponent in enumerate(split(self.exponents, form.exponent_bits, is_signed=True)):
            # A term is at most 2^precision and is at least one unit, which bounds its left shift.
            most_left = form.precision + 1
            halves = shift(
                m, f"aligned{index}", mantissas[index].shift_left(most_left), top - exponent, most_left + 2, 0
            )
            heap.add(halves[1:].as_signed())
            heap.add(halves[0])

        new_total = heap.total()
        with m.If(self.enable):
            m.d.sync += [kept_total.eq(new_total), kept_top.eq(top)]
        m.d.comb += [self.total.eq(kept_total), self.exponent.eq(kept_top - form.precision)]
        return m


def accumulate(
    m: Module, name: str, form: AccumulatorFormat, terms: Sequence[Term], enable: Value, first: Value
) -> Accumulator:
    """Places an accumulator. The terms' parts must have the format's widths."""
    mantissas, exponents, tops = (Cat(parts) for parts in zip(*terms, strict=True))
    return place(
        m,
        name,
        Accumulator(form),
        mantissas=mantissas,
        exponents=exponents,
        tops=tops,
        enable=enable,
        first=first,
    )
