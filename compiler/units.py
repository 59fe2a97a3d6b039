"""The build that a graph needs, and whether one that exists has room for it."""

from dataclasses import replace

from ..hw.core.build import Build
from ..hw.core.chip import ChipParams
from ..hw.core.encoding import FieldWidths
from ..hw.core.instructions import MOST_UNFINISHED, ROW, Engine, Matrix, Weights
from ..hw.core.scratchpad import row_stride
from ..hw.core.sizes import MOST_UNSPLIT_WORDS
from ..hw.core.timing import matrix_shape
from ..hw.formats.blocks import ceil_div, ceil_log2
from ..hw.formats.weights import CODE_BITS
from ..hw.units.attnres import AttnResParams, CoreAttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.stages import FEWEST_STAGES
from .graph import AttnRes, Choose, DeltaRule, Graph
from .images.image import Image
from .passes.allocate import Allocation
from .passes.place import Placement
from .program import Memory, Statement, commands_in

# With `program=memory` there is room beyond the model's own need, so that other models of about its size fit too.
SPARE_ROOM, FEWEST_SOURCES, FEWEST_RANKS, FEWEST_PICK_BITS = 1.5, 9, 16, 20
# Small tensors take most of a small chip's scratchpad, and they grow with a model's heads.
_FEWEST_ROWS = 256
_FEWEST_WINDOW_LINES = 8
_TOKENS_FOR_MORE_BANKS = 8
_QUEUE_DEPTHS = {Engine.WEIGHTS: 8, Engine.LOAD: 8, Engine.STORE: 4, Engine.VECTOR: 8, Engine.KDA: 2, Engine.ATTNRES: 2}
_MEMORIES = {
    Memory.SCRATCH: ("scratch_rows", "scratch rows"),
    Memory.ACTIVATIONS: ("activation_lines", "words of activations"),
    Memory.WINDOW: ("window_lines", "lines of the cache's window"),
    Memory.KEPT_WEIGHTS: ("kept_words", "words of kept weights"),
    Memory.KEPT_STATE: ("kept_state_words", "words of kept KDA state"),
}


def units_for(graph: Graph, image: Image, *, has_spare: bool) -> Build:
    """Gives a build with the units that the graph needs, and with memories of size zero."""
    params = image.params
    mixes = [node for node in graph.nodes if isinstance(node, AttnRes)]
    choices = [node for node in graph.nodes if isinstance(node, Choose)]
    head_size = max((node.v.width for node in graph.nodes if isinstance(node, DeltaRule)), default=0)
    picked = max([image.network.vocabulary, *(node.result.width for node in choices)])
    depths = _QUEUE_DEPTHS | {Engine.MATRIX: min(2 + params.mac_queue, MOST_UNFINISHED // 2)}
    # With the program in logic an entry has few bits, and the sequencer gains by running further ahead.
    depths[Engine.VECTOR] = max(depths[Engine.VECTOR], 2 * depths[Engine.MATRIX] * image.has_rom)
    return Build(
        mac=image.mac,
        kda=kda_unit(params, head_size) if head_size else None,
        attnres=_attnres(image, mixes, FEWEST_SOURCES * has_spare) if mixes else None,
        vector_bits=params.float_bits,
        vector_lanes=min(params.vector_lanes, ROW),
        mxfp8=image.conventions.mxfp8,
        cache_passes=ceil_div(params.stored_cache_bits, CODE_BITS),
        port_bytes=params.port_bytes,
        widths=FieldWidths(address=0, count=0, wide=params.port_address_bits),
        tokens=params.step_tokens,
        ranks=max([1, FEWEST_RANKS * has_spare, *(node.count for node in choices)]),
        pick_bits=max(1, ceil_log2(picked), FEWEST_PICK_BITS * has_spare),
        queue_depths=tuple(depths[engine] for engine in Engine),
        spaces=(),
        banks=_banks(params),
        memory_ports=params.memories_ports,
        scratch_rows=0,
        activation_lines=0,
        ring_words=0,
        kept_words=0,
        window_lines=0,
        kept_state_words=0,
        table_entries=0,
        program_lines=0,
    )


def _banks(params: ChipParams) -> int:
    """Fewer lanes take several beats for a row, so a clash of banks costs them less than its cure.

    A single token's operands can be given banks of their own, but those that move with the tokens meet every bank.
    """
    if params.vector_lanes < ROW:
        return 2
    return 4 if params.step_tokens < _TOKENS_FOR_MORE_BANKS else 8


def kda_unit(params: ChipParams, size: int) -> KdaParams:
    whole = (lanes for lanes in range(1, params.kda_lanes + 1) if size % lanes == 0 or lanes % size == 0)
    return KdaParams(
        heads=1,
        key_dim=size,
        value_dim=size,
        lanes=min(max(whole), size * size),
        state_bits=params.kda_state_bits,
        vector_bits=params.kda_vector_bits,
        state="stream",
        pipeline=max(params.pipeline, FEWEST_STAGES),
    )


def _attnres(image: Image, mixes: list[AttnRes], fewest_sources: int) -> AttnResParams:
    params, width = image.params, image.network.hidden
    lanes = min(params.attnres_lanes, ROW, 1 << width.bit_length() >> 1)
    return CoreAttnResParams(
        width=width,
        sources=max(fewest_sources, *(len(node.sources) for node in mixes)),
        lanes=lanes,
        vector_bits=params.attnres_vector_bits,
        eps=mixes[0].eps,
        memories_ports=params.memories_ports if width > lanes * MOST_UNSPLIT_WORDS else 2,
        pipeline=params.pipeline,
    )


def least_ring(statements: list[Statement], image: Image, build: Build) -> int:
    """A panel that serves several groups of tokens must fit whole. Zero if no weights pass through the ring."""
    products = (command.instruction for command in commands_in(statements))
    panels = [
        matrix_shape(build, each, 0)[1]
        for each in products
        if isinstance(each, Matrix) and each.weights == Weights.RING
    ]
    return image.least_ring(max(panels)) if panels else 0


def with_ring(build: Build, image: Image, least: int) -> Build:
    params = image.params
    wanted = 1024 * params.weights_prefetch_kib // (build.mac.rows * build.mac.cols // 2)
    return replace(build, ring_words=max(least, wanted, 2) if least or params.program == "memory" else 0)


def with_memories(build: Build, image: Image, placement: Placement, allocation: Allocation) -> Build:
    sizes = dict(allocation.sizes)
    if image.params.program == "memory":
        sizes |= {memory: int(SPARE_ROOM * sizes[memory]) for memory in (Memory.SCRATCH, Memory.ACTIVATIONS)}
        rows = ceil_div(image.network.hidden, ROW) * row_stride(build.tokens, build.scratch_ports)
        sizes[Memory.SCRATCH] = max(sizes[Memory.SCRATCH] + rows * FEWEST_SOURCES * bool(build.attnres), _FEWEST_ROWS)
        sizes[Memory.WINDOW] = max(sizes[Memory.WINDOW], _FEWEST_WINDOW_LINES * bool(sizes[Memory.WINDOW]))
    fields = {_MEMORIES[memory][0]: size for memory, size in sizes.items()}
    return image.finish_build(replace(build, table_entries=placement.table_entries, **fields))


def unit_limits(build: Build) -> dict[str, int]:
    return {
        "channels in a KDA head": build.kda.key_dim if build.kda else 0,
        "channels in an AttnRes mix": build.attnres.width if build.attnres else 0,
        "AttnRes sources": build.attnres.sources if build.attnres else 0,
        "experts for each token": build.ranks,
        "words or experts to choose from": 1 << build.pick_bits,
    }


def memory_limits(sizes: dict[Memory, int], ring_words: int) -> dict[str, int]:
    return {_MEMORIES[memory][1]: size for memory, size in sizes.items()} | {"words in a panel of weights": ring_words}


def limits_of(build: Build) -> dict[str, int]:
    """What a model may need of this build."""
    sizes = {memory: getattr(build, field) for memory, (field, _) in _MEMORIES.items()}
    return unit_limits(build) | memory_limits(sizes, build.ring_words)
