"""A network reduced to what its costs depend on. `counting` adds it up from the specs of its sub-layers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..hw.formats.blocks import ceil_div
from ..hw.formats.mx import MX_BLOCK
from ..hw.formats.storage import BF16, Storage

ROUTED, SHARED, LATENT, ROUTERS = "routed experts", "shared experts", "latent projections", "routers"
DENSE, NORMS, ATTNRES, HEAD, EMBEDDING = "dense blocks", "layer norms", "AttnRes", "output head", "embedding"
# An element of a state decays, and is in three multiply-adds.
STATE_OPERATIONS = 7


@dataclass(frozen=True)
class Weights:
    """Like tensors of one part, over all layers and experts.

    Tensor parallelism cuts them into at most `shards`. With none, every rank needs all of their result, and
    `gathered` is how many values of a token would be exchanged if they were cut anyway. `extra_bytes` are
    the scales and indices that go with whole rows, columns or matrices.
    """

    part: str
    count: int
    storage: Storage
    is_matrix: bool
    shards: int = 0
    gathered: int = 0
    extra_bytes: float = 0

    @property
    def size_bytes(self) -> float:
        return self.count * self.storage.bytes_each + self.extra_bytes


@dataclass(frozen=True, kw_only=True)
class Recurrence:
    """Layers with a state of `key_dim × value_dim` in each head. `history` is one layer's convolution inputs."""

    layers: int
    heads: int
    key_dim: int
    value_dim: int
    history: int

    @property
    def elements(self) -> int:
        return self.layers * self.heads * self.key_dim * self.value_dim

    @property
    def operations(self) -> int:
        """The operations of one token."""
        return STATE_OPERATIONS * self.elements


@dataclass(frozen=True, kw_only=True)
class Attention:
    """Layers that attend to a cache, or to its last `window` positions. `cached` is one layer's values per position.

    A head's query meets `key_dim` of them, and it sums `value_dim`. A latent cache is narrower once expanded for a
    prompt: `expanded_dim` is both widths then. Sparse attention keeps every position and reads the `chosen` ones,
    which an indexer picks: that is an entry of its own, with no values.
    """

    layers: int
    heads: int
    cache_heads: int
    cached: int
    key_dim: int
    value_dim: int
    expanded_dim: int
    window: int | None = None
    chosen: int | None = None

    @property
    def reach(self) -> float:
        """The most positions that a token sees."""
        return self.window or self.chosen or math.inf

    @property
    def operations(self) -> int:
        """The operations of one token, for each position that it sees."""
        return 2 * self.layers * self.heads * (self.key_dim + self.value_dim)


@dataclass(frozen=True, kw_only=True)
class Routing:
    """`width` is that of a token on its way to an expert.

    If the layers differ in their number of experts, `uneven` has each one's, and `experts` is the mean, rounded.
    """

    layers: int
    experts: int
    chosen: int
    width: int
    uneven: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Vision:
    """An encoder of square patches, `merged` of which make a token."""

    parameters: int
    layers: int
    patch_pixels: int
    merged: int
    attention_width: int
    patch_weights: int
    token_weights: int
    storage: Storage = BF16


@dataclass(frozen=True, kw_only=True, eq=False)
class Census:
    """With `tied`, the embedding is the head's matrix. `vector_operations` is a rough count of a token's other work.

    `cache` is the format that the model's files ask for, and `network` is the `Network` that was counted.
    """

    name: str
    network: Any
    hidden: int
    vocabulary: int
    layers: int
    max_positions: int
    weights: tuple[Weights, ...]
    vector_operations: int
    tied: bool = False
    recurrence: Recurrence | None = None
    attention: tuple[Attention, ...] = ()
    routing: Routing | None = None
    vision: Vision | None = None
    cache: Storage = BF16

    @cached_property
    def parts(self) -> dict[str, tuple[Weights, ...]]:
        names = dict.fromkeys(each.part for each in self.weights)
        return {name: tuple(each for each in self.weights if each.part == name) for name in names}

    def is_stored(self, part: str) -> bool:
        return not (self.tied and part == EMBEDDING)

    def stored_as(self, dense: Storage | None, experts: Storage | None) -> "Census":
        """Gives a copy with the matrices in other formats. The embedding is only looked up, and keeps its own."""

        def converted(weights: Weights) -> Weights:
            storage = experts if weights.part == ROUTED else dense
            return replace(weights, storage=storage, extra_bytes=0) if storage and weights.is_matrix else weights

        return replace(self, weights=merged(map(converted, self.weights)))


def merged(weights: Iterable[Weights]) -> tuple[Weights, ...]:
    """Merges the entries that differ only in size."""
    kinds: dict[Weights, list[Weights]] = {}
    for each in weights:
        kinds.setdefault(Weights(each.part, 0, each.storage, each.is_matrix, each.shards), []).append(each)
    summed = ("count", "gathered", "extra_bytes")
    totals = (
        replace(kind, **{size: sum(getattr(each, size) for each in alike) for size in summed})
        for kind, alike in kinds.items()
    )
    return tuple(each for each in totals if each.count)


def shards_of(width: int) -> int:
    """A block's hidden width is cut only between the runs that share a scale."""
    return ceil_div(width, MX_BLOCK)
