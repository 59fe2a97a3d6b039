"""The part of the fetch program that is particular to tiled images, whose addresses are known in advance."""

from collections.abc import Sequence
from typing import Any

from ...hw.blocks import ceil_div
from ...hw.floats import STORED_FLOAT_BYTES
from ...hw.isa import Op
from ...hw.tiles import TILED_FORMATS
from .fetch_program import SPARE, TOKEN, FetchProgram
from .layout import Layout
from .memory_plan import MemoryPlan
from .steps import Buffer, Product
from .weight_plan import WeightPlan, columns_of, family_of


class TiledFetch(FetchProgram):
    expert_field = "a"

    def __init__(
        self,
        layout: Layout,
        fixed_words: dict[str, int],
        memory: MemoryPlan,
        row: Buffer,
        products: Sequence[Product],
        plan: WeightPlan,
    ) -> None:
        self._memory, self._row = memory, row
        self._embedding_row_bytes = memory["embedding"].bytes // layout.network.vocabulary
        super().__init__(layout, products, plan, fixed_words, ())

    def _load_constants(self) -> None:
        everything, region = Buffer("parameters", "parameters", 0), self._memory["small tensors"]
        self._copy("parameters", everything, immediate=region.address, width=region.bytes)

    def _look_up(self) -> None:
        first, width = self._memory["embedding"].address, STORED_FLOAT_BYTES * self._layout.network.hidden
        self._add("embedding row", Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=self._embedding_row_bytes)
        self._copy("emb", self._row, a=SPARE, immediate=first, width=width, notifies=True)

    def _experts_apart(self, product: Product) -> int:
        return self._memory.expert_bytes[family_of(product)]

    def _source(self, product: Product) -> dict[str, Any]:
        rows, form = self._layout.params.mac_rows, self._layout.format_of(product)
        address, pairs = self._memory.matrices[columns_of(product)], ceil_div(product.inputs, rows) * rows // 2
        return {"immediate": address, "runs": pairs, "format": form, "point": TILED_FORMATS[form].point}
