"""Booth multipliers that leave out the columns nobody reads."""

from collections.abc import Iterator

from amaranth import Cat, Const, Module, Signal, Value, signed

from ...hw.formats.arithmetic import ProductFormat
from ...hw.formats.blocks import ceil_div
from .arithmetic import is_plain
from .block import named, resized
from .heap import BitHeap


def _rows(form: ProductFormat) -> Iterator[tuple[int, int, int]]:
    """Each built row's digit, the bits cut from its low end, and its column."""
    for digit in range(form.digits):
        cut = max(0, form.drop - 2 * digit)
        if cut <= form.a_bits:
            yield digit, cut, max(0, 2 * digit - form.drop)


def add_product(m: Module, heap: BitHeap, name: str, form: ProductFormat, a: Value, b: Value) -> None:
    """Puts the rows of `a * b` on a heap."""
    a = named(m, f"{name}_a", a, signed(form.a_bits))
    b = Cat(Const(0, 1), named(m, f"{name}_b", b, signed(2 * form.digits)))
    if is_plain():
        _add_plain_product(m, heap, name, form, a, b)
        return
    # One zero below `a` makes the lowest bit of every row its carry-in: it negates or it rounds.
    padded = Cat(Const(0, 2), a, a[-1])
    for digit, cut, column in _rows(form):
        low, middle, negative = (b[2 * digit + offset] for offset in range(3))
        once = named(m, f"{name}_once{digit}", low ^ middle)
        twice = named(m, f"{name}_twice{digit}", ~once & (middle ^ negative))
        flipped = named(m, f"{name}_flipped{digit}", padded[cut:] ^ negative.replicate(len(padded) - cut))
        width = len(flipped) - 1
        row = named(
            m,
            f"{name}_row{digit}",
            flipped[1:] & once.replicate(width) | flipped[:-1] & twice.replicate(width),
        )
        heap.add(row[1:].as_signed(), column)
        heap.add(row[0], column)


def _add_plain_product(m: Module, heap: BitHeap, name: str, form: ProductFormat, a: Value, b: Value) -> None:
    """The rows that are rounded, one by one, and all the others as one product. `b` has a zero below it."""
    for digit, cut, _ in _rows(form):
        if cut:
            low, middle, negative = (b[2 * digit + offset] for offset in range(3))
            factor = named(m, f"{name}_digit{digit}", Cat(middle, negative).as_signed() + low, signed(3))
            row = plain_product(m, f"{name}_row{digit}", a, factor, form.a_bits + 2)
            # A half, or one less in a negated row, rounds as if the sign were applied afterwards.
            half = Cat(negative.replicate(cut - 1), ~negative)
            heap.add(named(m, f"{name}_raised{digit}", row + half, row.shape()).shift_right(cut))
    whole_from = 2 * ceil_div(form.drop, 2)
    if whole_from < 2 * form.digits:
        upper, column = b[whole_from + 1 :].as_signed(), whole_from - form.drop
        upper = named(m, f"{name}_upper", upper + b[whole_from]) if whole_from else upper
        heap.add(plain_product(m, f"{name}_product", a, upper, heap.width), column)


def plain_product(m: Module, name: str, a: Value, b: Value, bits: int) -> Signal:
    """`a * b` as an operator that works at `bits`, so that its result needs no extending. `a` is signed."""
    return named(m, name, resized(a, max(bits, len(a))).as_signed() * b, signed(bits))


def multiply(m: Module, name: str, form: ProductFormat, a: Value, b: Value) -> Signal:
    heap = BitHeap(m, name, form.bits)
    add_product(m, heap, name, form, a, b)
    return heap.total()


def row_offset(form: ProductFormat) -> int:
    """What flipping the rows' sign bits adds to a product."""
    return sum(1 << (column + form.a_bits - cut) for _, cut, column in _rows(form))


def partial_bits(form: ProductFormat) -> int:
    """Width of the words of a product that is left without its carry chain."""
    return (2 * row_offset(form)).bit_length()
