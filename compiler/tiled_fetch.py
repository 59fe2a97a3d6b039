"""The part of the fetch program that is particular to tiled images, whose addresses are known in advance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..hw.core.isa import Op
from ..hw.core.tiles import TILED_FORMATS
from ..hw.formats.blocks import round_up
from ..hw.formats.floats import STORED_FLOAT_BYTES
from .fetch_program import SPARE, TOKEN, FetchProgram
from .layout import Layout
from .memory_plan import MemoryPlan
from .steps import Buffer, Product
from .weight_plan import WeightPlan, columns_of, family_of


class TiledImage(NamedTuple):
    """The words that its header must have, where its parts lie, and the buffer that a token's `row` is copied to."""

    fixed_words: dict[str, int]
    memory: MemoryPlan
    row: Buffer


class TiledFetch(FetchProgram):
    expert_field = "a"

    def __init__(self, layout: Layout, image: TiledImage, products: Sequence[Product], plan: WeightPlan) -> None:
        fixed_words, self._memory, self._row = image
        super().__init__(layout, products, plan, fixed_words, ())

    def _load_constants(self) -> None:
        everything, region = Buffer("parameters", "parameters", 0), self._memory["small tensors"]
        self._copy("parameters", everything, immediate=region.address, width=region.bytes)

    def _look_up(self) -> None:
        width = STORED_FLOAT_BYTES * self._layout.network.hidden
        self._copy("emb", self._row, width=width, notifies=True, **self._find_row())

    def _find_row(self) -> dict[str, Any]:
        """Works out where the token's row lies. Returns the fields of a copy from there."""
        embedding = self._memory["embedding"]
        row_bytes = embedding.bytes // self._layout.network.vocabulary
        self._add("embedding row", Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=row_bytes)
        return {"a": SPARE, "immediate": embedding.address}

    def _experts_apart(self, product: Product) -> int:
        return self._memory.expert_bytes[family_of(product)]

    def _source(self, product: Product) -> dict[str, Any]:
        rows, form = self._layout.params.mac_rows, self._layout.format_of(product)
        address, pairs = self._memory.matrices[columns_of(product)], round_up(product.inputs, rows) // 2
        return {"immediate": address, "runs": pairs, "format": form, "point": TILED_FORMATS[form].point}
