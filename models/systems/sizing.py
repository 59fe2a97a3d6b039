"""Sizes a core for the model that it serves, without compiling that."""

from collections.abc import Sequence
from dataclasses import replace

from ...compiler import graph as g
from ...compiler.images.checkpoint import CheckpointImage
from ...compiler.units import units_for
from ...hw.core.build import Build
from ...hw.core.chip import ChipParams
from ...hw.core.instructions import ELEMENT_BYTES, ROW, Engine
from ...hw.formats.blocks import ceil_div
from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import MacParams
from ...networks.description import Network
from .core import Core
from .core_costs import costs_of
from .lowering import lower, lower_replay
from .points import Served
from .sub_graphs import SubGraph, sub_graphs
from .tasks import Block, Commands, Product, Route, Task, matrix_beats


def core_for(chip: ChipParams, array: MacParams | None, model: Served, own: Network) -> Core:
    """Sizes the units, ring and window for the served model, and the rest for the core's `own` network.

    A core takes a slice of each served layer, as large as a layer of its own network. An `array` stands in for the
    chip's, and has a port for a whole tile.
    """
    census, graphs = model.census, sub_graphs(model.census.network)
    build = _build(chip, model, own)
    timed = replace(build, mac=array, port_bytes=ceil_div(array.rows * array.cols, 2)) if array else build
    blocks = tuple(lower(each, model, timed) for each in graphs)
    word_bytes = ceil_div(timed.mac.rows * timed.mac.cols, 2)
    experts, chosen = (census.routing.experts, census.routing.chosen) if census.routing else (0, 0)
    weight_beats = matrix_beats(blocks, routed=False) + experts * matrix_beats(blocks, routed=True)
    room_for_weights = 1024 * chip.weights_kept_kib
    sizes = {
        "ring_words": max(1024 * chip.weights_prefetch_kib // word_bytes, _least_ring(blocks, timed)),
        "kept_words": ceil_div(int(min(room_for_weights, weight_beats * timed.port_bytes)), word_bytes),
    }
    room = 1024 * chip.state_kept_kib * (chip.program == "auto")
    wanted = sum(each.small_bytes * each.count for each in graphs) + chip.step_sequences * model.state_bytes
    kept = min(room, wanted)
    cache = min(room - kept, model.entry_bytes * chip.cache_positions * (chip.step_sequences == 1))
    step_rows = _scratch_rows(census.network, chip.step_tokens)
    return Core(
        chip=chip,
        build=replace(timed, **sizes),
        blocks=blocks,
        replay=tuple(block for each in graphs if (block := lower_replay(each, model, timed)).tasks),
        kept_weight_bytes=room_for_weights,
        kept_state_bytes=room,
        costs=costs_of(
            replace(build, **sizes), chip.bus, array, kept_bytes=kept, cache_bytes=cache, step_rows=step_rows
        ),
        vector_operations=2 * build.vector_lanes * sum(x.count * _vector_cycles(x.tasks, chosen) for x in blocks),
    )


def _build(chip: ChipParams, model: Served, own: Network) -> Build:
    """Gives the core's build without its weight buffer."""
    network: Network = model.census.network
    graphs, image = sub_graphs(network), CheckpointImage(chip, network, packed_experts=True)
    nodes = [node for each in graphs for node in each.nodes]
    if network.block_size:
        residual = g.Tensor("residual", own.hidden)
        nodes.append(g.AttnRes(residual, residual, (residual,) * int(graphs[-1].sources), network.eps))
    units = units_for(g.Graph(tuple(nodes)), image, has_spare=False)
    caches = (node.cached for node in nodes if isinstance(node, g.Attend))
    entry_rows = max((sum(x.heads * ceil_div(x.width, ROW) for x in each) for each in caches), default=0)
    staged = [node.result for each in sub_graphs(own) for node in each.nodes if isinstance(node, g.Stage)]
    tiles = max(each.heads * ceil_div(each.width, chip.mac_rows) for each in staged) + ceil_div(
        own.hidden, chip.mac_rows
    )
    return image.finish_build(
        replace(
            units,
            attnres=units.attnres and units.attnres.replace(width=own.hidden),
            cache_passes=ceil_div(model.cache.bits, CODE_BITS),
            scratch_rows=_scratch_rows(own, chip.step_tokens),
            activation_lines=tiles * ceil_div(chip.step_tokens, chip.mac_batch),
            window_lines=ceil_div(chip.cache_window, ROW) * entry_rows,
            table_entries=image.table_entries,
        )
    )


def _scratch_rows(network: Network, tokens: int) -> int:
    """Gives the rows that the fullest sub-layer needs, with those of the residuals."""
    graphs = sub_graphs(network)

    def elements(graph: SubGraph) -> float:
        residuals = (graphs[-1].sources + 1) * network.hidden
        return tokens * (graph.live_elements + residuals) + graph.small_bytes / ELEMENT_BYTES

    return ceil_div(int(max(map(elements, graphs))), ROW)


def _least_ring(blocks: Sequence[Block], build: Build) -> int:
    """A panel that serves several groups of tokens fits twice."""

    def panel(task: Task) -> int:
        if isinstance(task, Route):
            return max(map(panel, task.body))
        return ceil_div(task.words, task.panels) if isinstance(task, Product) else 1

    return 2 * (max(panel(task) for block in blocks for task in block.tasks) if build.tokens > build.mac.batch else 1)


def _vector_cycles(tasks: Sequence[Task], chosen: int) -> float:
    """Gives the vector engine's cycles for one token, outside attention."""
    own = sum(each.token_cycles for each in tasks if isinstance(each, Commands) and each.engine == Engine.VECTOR)
    return own + chosen * sum(_vector_cycles(each.body, 0) for each in tasks if isinstance(each, Route))
