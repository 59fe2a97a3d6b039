"""The steps of the arithmetic that the units share. A step's cost is about the words that a register after it holds."""

from collections.abc import Iterator

from ..formats.arithmetic import ProductFormat
from ..formats.blocks import ceil_div
from ..formats.tables import Table
from .stages import HEAT_SIZE, Step

ADDER_LEVEL_NS = 0.105
# Levels of full adders in a product's first step, and in each step of a sum.
BOOTH_LEVELS, SUM_LEVELS = 2, 2
# A sum of more products is made of like parts, which are built only once.
LONGEST_SUM = 64


def words_left(words: int, levels: int) -> int:
    """Returns how many words of a sum are left after some levels of full adders."""
    for _ in range(levels):
        words -= words // 3
    return words


def adder_levels(words: int) -> int:
    """The levels of full adders that leave two words of a sum."""
    return next(levels for levels in range(words) if words_left(words, levels) <= 2)


def tournament_steps(name: str, entries: int, cost: float = 1.0) -> Iterator[Step]:
    """The rounds of a search for the largest of some exponents."""
    for index in range(entries):
        if entries > 1:
            yield Step(f"{name}{index}", 0.29 if entries == 2 else 0.36, cost)
            entries = ceil_div(entries, HEAT_SIZE)


def partial_product_steps(name: str, form: ProductFormat, beside: float = 0.0) -> Iterator[Step]:
    """Booth rows, and a tree that leaves two words. `beside` is the cost of what travels with the product."""
    # Each rounded row has a carry in the lowest column.
    height = form.digits + ceil_div(form.drop, 2) + 1
    yield Step(f"{name}_rows", 0.3 + BOOTH_LEVELS * ADDER_LEVEL_NS, words_left(form.digits, BOOTH_LEVELS) + beside)
    yield Step(f"{name}_tree", max(1, adder_levels(height) - BOOTH_LEVELS) * ADDER_LEVEL_NS, 2 + beside)


def product_steps(name: str, form: ProductFormat, beside: float = 0.0) -> Iterator[Step]:
    yield from partial_product_steps(name, form, beside)
    yield Step(f"{name}_add", 0.3, 1 + beside)


def sum_steps(name: str, products: int, beside: float = 0.0) -> Iterator[Step]:
    """Adds partial products, and in `NAME_sum_total` a starting value. Costs are for each product."""

    def tree(prefix: str, words: int) -> Iterator[Step]:
        # The last step builds the last level itself.
        for index, done in enumerate(range(0, adder_levels(words) - 1, SUM_LEVELS)):
            levels = min(SUM_LEVELS, adder_levels(words) - 1 - done)
            left = words_left(words, done + levels)
            yield Step(f"{prefix}_tree{index}", levels * ADDER_LEVEL_NS, left / products + beside)
        yield Step(f"{prefix}_total", 2 * ADDER_LEVEL_NS + 0.35, 1 / products + beside)

    if products > LONGEST_SUM:
        yield from tree(f"{name}_part", 2 * LONGEST_SUM)
    yield from tree(f"{name}_sum", ceil_div(products, LONGEST_SUM) if products > LONGEST_SUM else 2 * products)


def table_steps(table: Table, scale: float = 1.0, beside: float = 0.0) -> Iterator[Step]:
    """Gives the steps that interpolate a table, each with the table's name before its own."""
    steps = (
        Step("lookup", 0.45, 3),
        *product_steps("curve", table.curve_product, 2),
        *product_steps("rise", table.slope_product),
    )
    return (Step(f"{table.name}_{step.name}", step.ns, step.cost * scale + beside) for step in steps)
