"""Products and their sums, in the steps of `hw.units.steps`."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from ...hw.formats.arithmetic import ProductFormat
from ...hw.units.stages import Schedule
from ...hw.units.steps import BOOTH_LEVELS, LONGEST_SUM, SUM_LEVELS
from .arithmetic import is_plain
from .block import split
from .heap import BitHeap
from .product import add_product, partial_bits, row_offset
from .stages import StagedBlock, Stages


def reduce_rows(stages: Stages, heap: BitHeap, tree: str, then: str) -> None:
    """Adds up a product's rows, from the present step through the step `tree`, and takes the heap on to `then`."""
    heap.compress(BOOTH_LEVELS)
    stages.enter(tree, heap)
    if stages.schedule.for_speed:
        heap.to_two_words()
    stages.enter(then, heap)


def add_product_in_steps(stages: Stages, heap: BitHeap, steps: str, form: ProductFormat, a: Value, b: Value) -> None:
    """The factors and the heap come in `STEPS_rows`. Ends in the step after `STEPS_tree`."""
    stages.enter(f"{steps}_rows")
    add_product(stages.m, heap, heap.name, form, a, b)
    heap.place_constant()
    reduce_rows(stages, heap, f"{steps}_tree", stages.schedule.after(f"{steps}_tree"))


def multiply_in_steps(stages: Stages, steps: str, form: ProductFormat, a: Value, b: Value) -> Value:
    """The factors come in `STEPS_rows`, and the product in `STEPS_add`, which is then the present step."""
    heap = BitHeap(stages.m, steps, form.bits)
    add_product_in_steps(stages, heap, steps, form, a, b)
    return stages.total(heap)


def multiply_partly(stages: Stages, name: str, steps: str, form: ProductFormat, a: Value, b: Value) -> Value:
    """A product without its carry chain, for `sum_products`. The factors come in `STEPS_rows`."""
    heap = BitHeap(stages.m, name, partial_bits(form))
    stages.enter(f"{steps}_rows")
    add_product(stages.m, heap, name, form, a, b)
    reduce_rows(stages, heap, f"{steps}_tree", stages.schedule.after(f"{steps}_tree"))
    return Cat(*heap.carry_save()[: share_bits(form) // heap.width])


def share_bits(form: ProductFormat) -> int:
    """Width of what `multiply_partly` gives: two words of a tree, or the plain product."""
    return partial_bits(form) * (1 if is_plain() else 2)


class ProductSum(StagedBlock):
    """The sum of some words and a constant. The words come in the first step, and `start` in `total`."""

    words: Signal
    start: Signal
    total: Signal

    def __init__(self, schedule: Schedule, count: int, word_bits: int, constant: int, bits: int) -> None:
        self.word_bits, self.constant = word_bits, constant
        ports = {"words": In(count * word_bits), "start": In(signed(bits)), "total": Out(signed(bits))}
        super().__init__("product_sum", (count, word_bits, constant, bits), schedule, ports)

    def build(self) -> Module:
        m = Module()
        stages, heap = self.stages(m), BitHeap(m, "tree", len(self.total))
        for word in split(self.words, self.word_bits, is_signed=is_plain()):
            heap.add(word)
        heap.constant += self.constant
        heap.place_constant()
        for step in self.schedule.family("tree"):
            heap.compress(SUM_LEVELS)
            stages.enter(self.schedule.after(step), heap)
        heap.add(self.start.as_unsigned())
        m.d.comb += self.total.eq(stages.total(heap))
        return m


def sum_products(
    stages: Stages, name: str, steps: str, form: ProductFormat, shares: Sequence[Value], start: Value | int, bits: int
) -> Value:
    """`start` plus results of `multiply_partly`, in `STEPS_sum_total`, which is then the present step."""

    def add(name: str, part: str, words: Sequence[Value], word_bits: int, constant: int, start: Value | int) -> Value:
        tree = ProductSum(stages.schedule.part(part), len(Cat(words)) // word_bits, word_bits, constant, bits)
        return stages.place(name, tree, part, words=Cat(words), start=start).total

    offset = 0 if is_plain() else -row_offset(form)
    stages.enter(f"{steps}_sum_total")
    if len(shares) <= LONGEST_SUM:
        return add(name, f"{steps}_sum", shares, partial_bits(form), len(shares) * offset, start)
    totals = []
    for first in range(0, len(shares), LONGEST_SUM):
        some, label = shares[first : first + LONGEST_SUM], f"{name}_part{len(totals)}"
        total = add(label, f"{steps}_part", some, partial_bits(form), len(some) * offset, 0)
        totals.append(stages.finish(label, total, f"{steps}_part_total"))
    return add(name, f"{steps}_sum", totals, bits, 0, start)
