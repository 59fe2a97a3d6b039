"""Where a tiled image has its parts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..hw.formats.blocks import round_up
from .steps import Product
from .weight_plan import Columns, columns_of, family_of


@dataclass(frozen=True)
class Region:
    name: str
    address: int
    bytes: int

    @property
    def end(self) -> int:
        return self.address + self.bytes


class MemoryPlan:
    """Regions one after another, each on a multiple of `alignment`. A layer's experts lie `expert_bytes` apart."""

    def __init__(self, alignment: int) -> None:
        self.alignment, self.end = alignment, 0
        self.regions: dict[str, Region] = {}
        self.matrices: dict[Columns, int] = {}
        self.expert_bytes: dict[str, int] = {}

    def __getitem__(self, name: str) -> Region:
        return self.regions[name]

    def add(self, name: str, size: int) -> None:
        self.regions[name] = Region(name, self.end, size)
        self.end = round_up(self.end + size, self.alignment)

    def add_matrices(self, products: Sequence[Product], size_of: Callable[[Product], int], experts: int) -> None:
        families: dict[str, list[Product]] = defaultdict(list)
        for product in products:
            families[family_of(product) if product.choice else ""].append(product)

        def place(members: Sequence[Product], start: int) -> int:
            end = start
            for product in members:
                self.matrices[columns_of(product)], end = end, end + size_of(product)
            return end - start

        self.add("dense matrices", place(families.pop("", []), self.end))
        used = 0
        for family, members in families.items():
            self.expert_bytes[family] = place(members, self.end + used)
            used += self.expert_bytes[family] * experts
        self.add("routed experts", used)
