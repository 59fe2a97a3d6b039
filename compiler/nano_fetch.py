"""The part of the fetch program that is particular to nano images, whose arrays are found through descriptors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..hw.core.isa import Op
from ..hw.core.machine import TABLE_ENTRY_BYTES
from ..hw.units.mac import SEGMENT_ROWS
from ..networks.nano import SCALE_EXPONENT, NanoShape
from ..networks.nano_image import DESCRIPTOR, IMAGE_VERSION, MAGIC
from .fetch_program import SPARE, TOKEN, FetchProgram
from .layout import Layout
from .steps import Buffer, Product
from .weight_plan import WeightPlan, family_of


class Embedding(NamedTuple):
    """Where a token's row is copied to. Each `chunk` channels have a 16-bit scale and zero point there."""

    chunk: int
    codes: Buffer
    scales: Buffer
    zeros: Buffer


class NanoFetch(FetchProgram):
    expert_field = "index"

    def __init__(
        self, layout: Layout, shape: NanoShape, embedding: Embedding, products: Sequence[Product], plan: WeightPlan
    ) -> None:
        self._embedding, self._arrays = embedding, [spec.name for spec in shape.arrays()]
        self._groups = sorted(layout.groups)
        fixed = {"magic": MAGIC, "version": IMAGE_VERSION, **shape.sizes._asdict(), "mla_mask": shape.mla_mask}
        super().__init__(layout, products, plan, fixed | {"descriptors": len(self._arrays)}, self._arrays)

    def _load_constants(self) -> None:
        self._require_region("descriptor")
        for group in self._groups:
            self._add(f"groups of {group}", Op.GROUP, immediate=(group // SEGMENT_ROWS).bit_length() - 1)
            self._branch("good header", table="group", immediate=group)
        self._branch("bad header")
        self._label("good header")

        size, first = TABLE_ENTRY_BYTES, self.table[self._arrays[0]]
        runs = {"width": size, "runs": len(self._arrays), "stride": DESCRIPTOR.size, "pitch": size}
        self._add("addresses", Op.COPY, "descriptor_address", immediate=size, place=first * size, **runs)
        self._add("addresses", Op.WAIT)
        for copy in self._layout.copies.values():
            width, count = (2 * copy.count, 1) if copy.step == 1 else (2, copy.count)
            runs = {"width": width, "runs": count, "stride": 2 * copy.step, "pitch": width}
            self._copy(copy.array, copy.buffer, table=copy.array, immediate=2 * copy.first, **runs)

    def _look_up(self) -> None:
        hidden, embedding = self._layout.network.hidden, self._embedding
        self._add("embedding row", Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=hidden // 2)
        self._copy("emb.q", embedding.codes, table="emb.q", a=SPARE, width=hidden // 2)
        *others, usual = {min(group, hidden): group for group in self._groups}.items()
        for _, group in others:
            self._branch(f"scales by {group}", table="group", immediate=group)
        for size, group in (usual, *others):
            self._label(f"scales by {group}")
            groups, chunks = hidden // size, size // embedding.chunk
            for buffer, width in ((embedding.zeros, 1), (embedding.scales, 2)):
                offset = SPARE if width * groups > 1 else TOKEN
                if offset == SPARE:
                    self._add(buffer.name, Op.MULTIPLY, d=SPARE, a=TOKEN, immediate=width * groups)
                runs = {"table": buffer.name, "width": width, "runs": groups, "stride": width, "pitch": 2 * chunks}
                for chunk in range(chunks):
                    self._copy(
                        buffer.name, buffer, 2 * chunk, a=offset, notifies=(width, chunk) == (2, chunks - 1), **runs
                    )
            if others:
                self._branch("looked up")
        self._label("looked up")

    def _experts_apart(self, product: Product) -> int:
        return sum(name.startswith(f"{family_of(product).format(0)}.") for name in self._arrays)

    def _source(self, product: Product) -> dict[str, Any]:
        sizes = {"immediate": product.first, "runs": product.inputs // 2, "stride": product.all_outputs}
        return {"table": f"{product.matrix.format(0)}.q", "point": -SCALE_EXPONENT, **sizes}
