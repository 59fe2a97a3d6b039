"""The part of the fetch program that is particular to tiled images, whose addresses are known in advance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...hw.blocks import ceil_div
from ...hw.floats import STORED_FLOAT_BYTES
from ...hw.isa import Op
from ...hw.tiles import TILED_FORMATS
from .fetch_program import SPARE, TOKEN, FetchProgram
from .layout import Layout
from .steps import Buffer, Product
from .weight_plan import Columns, WeightPlan, columns_of, family_of


@dataclass(frozen=True)
class Addresses:
    """Where a tiled image has its parts. A layer's experts lie `expert_bytes` apart."""

    parameters: int
    parameter_bytes: int
    embedding: int
    embedding_row_bytes: int
    matrices: dict[Columns, int]
    expert_bytes: dict[str, int]
    end: int


class TiledFetch(FetchProgram):
    expert_field = "a"

    def __init__(
        self,
        layout: Layout,
        fixed_words: dict[str, int],
        addresses: Addresses,
        row: Buffer,
        products: Sequence[Product],
        plan: WeightPlan,
    ) -> None:
        self._addresses, self._row = addresses, row
        super().__init__(layout, products, plan, fixed_words, ())

    def _load_constants(self) -> None:
        everything = Buffer("parameters", "parameters", 0)
        self._copy(
            "parameters", everything, immediate=self._addresses.parameters, width=self._addresses.parameter_bytes
        )

    def _look_up(self) -> None:
        addresses, width = self._addresses, STORED_FLOAT_BYTES * self._layout.network.hidden
        self._add("embedding row", Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=addresses.embedding_row_bytes)
        self._copy("emb", self._row, a=SPARE, immediate=addresses.embedding, width=width, notifies=True)

    def _experts_apart(self, product: Product) -> int:
        return self._addresses.expert_bytes[family_of(product)]

    def _source(self, product: Product) -> dict[str, Any]:
        rows, form = self._layout.params.mac_rows, self._layout.format_of(product)
        address, pairs = self._addresses.matrices[columns_of(product)], ceil_div(product.inputs, rows) * rows // 2
        return {"immediate": address, "runs": pairs, "format": form, "point": TILED_FORMATS[form].point}
