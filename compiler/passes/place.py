"""Decides what is kept on the chip, and lays out each sequence's state, cache and log in memory."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import ELEMENT_BYTES
from ...hw.core.state_words import head_bytes
from ...hw.formats.blocks import ceil_div, round_up
from ...hw.formats.weights import CODE_BITS
from ..graph import Attend, AttnRes, Convolve, DeltaRule, Graph, Logged, Parameter, Product, Route, Tensor
from ..images.image import Block, Image, whole_block


class CacheArrays(NamedTuple):
    """One head of a cached tensor: an array of integers, `record_bytes` for each position, and one of scales.

    An array starts at its offset times the cache's capacity.
    """

    record_bytes: int
    integers: int
    scales: int


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Offsets are in bytes, and go by the result of the node that holds the state or writes the log.

    `slots` are the places of AttnRes's sources, which lie end to end. Kept experts that are loaded behind the first
    steps have `pool_words`. `table_entries` include those that say where each lies.
    """

    kept_matrices: frozenset[str]
    keeps_embedding: bool
    pool_words: int
    table_entries: int
    keeps_small_tensors: bool
    keeps_state: bool
    keeps_cache: bool
    state_offsets: dict[Tensor, int]
    state_bytes: int
    cache_arrays: dict[tuple[Tensor, int], CacheArrays]
    log_offsets: dict[Tensor, int]
    log_bytes: int
    slots: dict[Tensor, int]

    @property
    def cache_widths(self) -> list[int]:
        """The bytes for each position of each of the cache's arrays, in order."""
        return [size for each in self.cache_arrays.values() for size in (each.record_bytes, ELEMENT_BYTES)]


def tensor_bytes(tensor: Tensor) -> int:
    return ELEMENT_BYTES * tensor.heads * tensor.width * tensor.depth


def place(graph: Graph, image: Image, build: Build, *, keeps: bool = True) -> Placement:
    """Small tensors, the state and then the cache are kept if they fit in what those before them leave."""
    params, nodes = image.params, graph.nodes
    state = {node.result: size for node in nodes if (size := _state_bytes(node, build))}
    logs = {node.result: tensor_bytes(node.result) for node in nodes if isinstance(node, Logged)}
    arrays, entry_bytes = dict[tuple[Tensor, int], CacheArrays](), 0
    for tensor in (tensor for node in nodes if isinstance(node, Attend) for tensor in node.cached):
        record = ceil_div(tensor.width * build.cache_passes * CODE_BITS, 8)
        for head in range(tensor.heads):
            arrays[tensor, head] = CacheArrays(record, entry_bytes, entry_bytes + record)
            entry_bytes += record + ELEMENT_BYTES

    small = sum(tensor_bytes(node.result) for node in nodes if isinstance(node, Parameter))
    sizes = small, sum(state.values()) * params.step_sequences, entry_bytes * image.network.max_positions
    room = 1024 * params.state_kept_kib * (keeps and params.program == "auto")
    fits = [total <= room or not image.has_contexts for total in accumulate(sizes)]
    kept, spare = _kept_matrices(graph, image, 1024 * params.weights_kept_kib * keeps)
    keeps_all = all(node.weights.name in kept for node in graph.all_nodes() if isinstance(node, Product))
    # A chip with contexts may be started for a single step, and one without takes its whole sequence in one run.
    routes = [node for node in nodes if isinstance(node, Route) and keeps_all and not image.has_contexts]
    routes *= any(node.count < node.weights.width for node in routes)
    pooled = (node for route in routes for node in route.body if isinstance(node, Product))
    return Placement(
        kept_matrices=kept,
        keeps_embedding=keeps_all and 0 < image.kept_embedding_bytes <= spare,
        pool_words=sum(node.weights.experts * kept_words(whole_block(node), image, build) for node in pooled),
        table_entries=image.table_entries + 2 * bool(routes) + sum(node.weights.width + 2 for node in routes),
        keeps_small_tensors=fits[0],
        keeps_state=fits[1],
        keeps_cache=fits[2] and params.step_sequences == 1,
        state_offsets=_offsets(state),
        state_bytes=sum(state.values()),
        cache_arrays=arrays,
        log_offsets=_offsets(logs),
        log_bytes=sum(logs.values()),
        slots=_slots(graph),
    )


def kept_words(block: Block, image: Image, build: Build) -> int:
    tiles = ceil_div(len(block.inputs), build.mac.rows)
    return block.panels(build.mac) * tiles * image.format_of(block.weights).passes


def _state_bytes(node: object, build: Build) -> int:
    if isinstance(node, Convolve):
        return (node.taps.depth - 1) * tensor_bytes(node.x)
    if isinstance(node, DeltaRule) and build.kda:
        return round_up(node.v.heads * head_bytes(build.kda), ELEMENT_BYTES)
    return 0


def _offsets(sizes: dict[Tensor, int]) -> dict[Tensor, int]:
    return dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))


def _kept_matrices(graph: Graph, image: Image, room: int) -> tuple[frozenset[str], int]:
    """Gives the matrices to keep and the room left. Experts come last, and a layer's are kept all or none."""
    families = [[node] for node in graph.nodes if isinstance(node, Product)]
    families += [
        [each for each in node.body if isinstance(each, Product)] for node in graph.nodes if isinstance(node, Route)
    ]
    kept = set[str]()
    for family in families if room else ():
        size = sum(node.weights.experts * image.block_bytes(whole_block(node)) for node in family)
        if size <= room:
            kept.update(node.weights.name for node in family)
            room -= size
    return frozenset(kept), room


def _slots(graph: Graph) -> dict[Tensor, int]:
    """The bank only grows, so a source has the same place in every mix, and takes it over from the one before."""
    slots = {source: at for node in graph.nodes if isinstance(node, AttnRes) for at, source in enumerate(node.sources)}
    routes = (node for node in graph.nodes if isinstance(node, Route) and node.result in slots)
    return slots | {node.initial: slots[node.result] for node in routes}
