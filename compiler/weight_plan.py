"""Decides which matrices stay on the chip, and where."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..hw.core.chip import ChipParams
from ..hw.core.isa import Format
from ..hw.core.machine import store_word_bytes
from ..hw.core.tiles import passes_of
from ..hw.formats.blocks import ceil_div, ceil_log2
from .steps import Product

Columns = tuple[str, int]


@dataclass(frozen=True)
class WeightPlan:
    """`places` has each kept matrix's first word. A layer's experts lie `expert_words` apart."""

    ring_words: int
    store_words: int
    places: dict[Columns, int]
    expert_words: dict[str, int]


def columns_of(product: Product) -> Columns:
    return product.matrix, product.first


def family_of(product: Product) -> str:
    """What the matrices of one layer's experts have in common."""
    return product.matrix.rpartition(".")[0]


FormatOf = Callable[[Product], Format]


def tallest_panel(params: ChipParams, products: Iterable[Product], format_of: FormatOf) -> int:
    """In words of the store."""
    return max((ceil_div(each.inputs, params.mac_rows) * passes_of(format_of(each)) for each in products), default=0)


def ring_for(params: ChipParams, tallest: int) -> int:
    """The ring's size is a power of two, so that places in it wrap by themselves."""
    wanted = 1 << (params.weights_prefetch_kib * 1024 // store_word_bytes(params)).bit_length() >> 1
    return max(wanted, 2, 1 << ceil_log2(tallest)) if tallest else 0


def plan_weights(
    params: ChipParams, products: Sequence[Product], format_of: FormatOf, ring: int = 0, most_kept: int | None = None
) -> WeightPlan:
    """Matrices that every token uses are kept first, since an expert's words save a read only now and then.

    `ring` and `most_kept` are the words of a store that is already sized.
    """

    def words(product: Product) -> int:
        return tallest_panel(params, [product], format_of) * ceil_div(product.outputs, params.panel_columns)

    sets: dict[object, dict[Columns, Product]] = {}
    for product in sorted(products, key=lambda product: product.choice is not None):
        kept_together = family_of(product) if product.choice else columns_of(product)
        sets.setdefault(kept_together, {})[columns_of(product)] = product

    most_kept = params.weights_kept_kib * 1024 // store_word_bytes(params) if most_kept is None else most_kept
    used, places, expert_words, tallest = 0, {}, {}, 0
    for members in sets.values():
        first, each = next(iter(members.values())), sum(map(words, members.values()))
        needed = each * (first.choice.count if first.choice else 1)
        if used + needed > most_kept:
            tallest = max(tallest, tallest_panel(params, members.values(), format_of))
            continue
        place, used = used, used + needed
        for columns, product in members.items():
            places[columns], place = place, place + words(product)
        if first.choice:
            expert_words[family_of(first)] = each

    ring = ring or ring_for(params, tallest)
    return WeightPlan(ring, ring + used, {columns: ring + place for columns, place in places.items()}, expert_words)
