"""Counts of the one-bit pieces that the generator builds its arithmetic from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...hw.formats.arithmetic import AccumulatorFormat, ProductFormat
from ...hw.formats.blocks import ceil_div, ceil_log2
from ...hw.formats.tables import Table
from ...hw.technology.cells import MACRO_MIN_DEPTH, MACRO_WIDTH_STEP
from ...hw.technology.memories import MemoryModel, model_memory


class Gates(NamedTuple):
    """`selects` are two-way multiplexers and the like, `carries` the bits of adders and comparators, `addends` the
    bits that enter a tree of full adders, and `lookups` those of a table. `modules` stands for fixed control.
    """

    flip_flops: float = 0
    selects: float = 0
    carries: float = 0
    addends: float = 0
    lookups: float = 0
    modules: float = 0


def together(*pieces: Gates) -> Gates:
    return Gates._make(map(sum, zip(*pieces, strict=True)))


def times(count: float, piece: Gates) -> Gates:
    return Gates._make([count * each for each in piece])


@dataclass(frozen=True)
class Logic:
    """Modules of one `kind`, which is their label in the Verilog. They include any below them that have no kind."""

    kind: str
    count: int
    gates: Gates


@dataclass(frozen=True)
class Memory:
    """A macro, before it is rounded up to a size that one may have."""

    name: str
    depth: int
    width: int
    ports: int = 2

    @property
    def macro_width(self) -> int:
        return ceil_div(self.width, MACRO_WIDTH_STEP) * MACRO_WIDTH_STEP

    @property
    def bits(self) -> int:
        return max(self.depth, MACRO_MIN_DEPTH) * self.macro_width

    @property
    def model(self) -> MemoryModel:
        return model_memory(max(self.depth, MACRO_MIN_DEPTH), self.macro_width, self.ports)


Parts = Iterator[Logic | Memory]


def logic(kind: str, count: int, *pieces: Gates) -> Logic:
    return Logic(kind, count, together(Gates(modules=1), *pieces))


def registers(bits: float) -> Gates:
    return Gates(flip_flops=bits)


def selects(bits: float) -> Gates:
    return Gates(selects=bits)


def carries(bits: float) -> Gates:
    return Gates(carries=bits)


def counter(count: int) -> Gates:
    bits = ceil_log2(count)
    return Gates(flip_flops=bits, carries=bits / 2)


def booth_rows(form: ProductFormat) -> Gates:
    cuts = (max(0, form.drop - 2 * digit) for digit in range(form.digits))
    bits = sum(form.a_bits + 2 - cut for cut in cuts if cut <= form.a_bits)
    return Gates(selects=2 * bits, addends=bits)


def multiplier(form: ProductFormat) -> Gates:
    return together(booth_rows(form), Gates(carries=form.bits, addends=-2 * form.bits))


def shifter(bits: int, result_bits: int, most_left: int = 0) -> Gates:
    return selects(ceil_log2(bits + most_left) * (bits + result_bits) / 2)


def length_finder(bits: int) -> Gates:
    return selects(2 * bits)


def maximum(count: int, bits: int) -> Gates:
    return Gates(selects=(count - 1) * bits, carries=(count - 1) * bits / 2)


def accumulator(count: int, form: AccumulatorFormat) -> Logic:
    exponent, total = form.exponent_bits, form.total_bits
    term = together(shifter(form.term_bits, total, form.precision), Gates(carries=exponent, addends=total))
    return logic(
        "accumulator",
        count,
        Gates(flip_flops=total + exponent, selects=total + exponent, carries=total + exponent, addends=-total),
        shifter(total, total),
        maximum(form.terms + 1, exponent),
        times(form.terms, term),
    )


def interpolator(count: int, table: Table) -> Logic:
    entries = len(table.rows) * sum(table.coefficient_bits(order) for order in range(3))
    products = (booth_rows(table.curve_product), booth_rows(table.slope_product))
    sums = Gates(carries=table.slope_product.b_bits + table.output_bits, lookups=entries)
    return logic("functions" if table.name == "functions" else "table", count, *products, sums)


def sequential_memory(name: str, depth: int, width: int, ports: int) -> Parts:
    if ports == 1:
        # Two banks, and a register for the write that has to wait.
        yield logic("banked_sram", 1, Gates(flip_flops=width + ceil_log2(depth), selects=3 * width))
        yield from [Memory(name, ceil_div(depth, 2), width, ports)] * 2
    else:
        yield Memory(name, depth, width)


def delay_memory(name: str, length: int, width: int, ports: int, *, ends_in_register: bool) -> Parts:
    """The part of a delay line that is not in registers."""
    if length - ends_in_register > 1:
        yield from sequential_memory(name, length - ends_in_register, width, ports)


def queue(name: str, width: int, depth: int, *, in_macro: bool = False, ports: int = 2) -> Parts:
    pointers = times(3, counter(depth + 1))
    if in_macro:
        yield logic("sram_fifo", 1, pointers)
        yield from sequential_memory(name, depth, width, ports)
    else:
        yield logic("fifo", 1, pointers, Gates(flip_flops=width * depth, selects=width * (depth - 1)))
