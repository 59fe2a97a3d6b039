"""The tiling pass: from a graph to a whole program."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from ...hw.core.build import Build
from .. import graph as g
from ..images.image import Image, Run, Sections
from ..passes.place import Placement
from ..program import Command, Scope, Shown, Statement
from .arithmetic import tile_embed, tile_map, tile_parameter, tile_spread, tile_total
from .attention import tile_attend
from .attnres import tile_attnres
from .experts import tile_choose, tile_route
from .positions import tile_half, tile_turns
from .products import tile_logits, tile_product, tile_stage
from .recurrences import tile_convolve, tile_delta_rule, tile_logged
from .rows import Tokens
from .tiling import Tiling

TILERS: dict[type[g.Node], Callable[[Tiling, Any], None]] = {
    g.Embed: tile_embed,
    g.Turns: tile_turns,
    g.Parameter: tile_parameter,
    g.Map: tile_map,
    g.Total: tile_total,
    g.Spread: tile_spread,
    g.Half: tile_half,
    g.Stage: tile_stage,
    g.Product: tile_product,
    g.Logits: tile_logits,
    g.Logged: tile_logged,
    g.Convolve: tile_convolve,
    g.DeltaRule: tile_delta_rule,
    g.Attend: tile_attend,
    g.AttnRes: tile_attnres,
    g.Choose: tile_choose,
    g.Route: lambda t, node: tile_route(t, node, lambda body: _tile_nodes(t, body, nested=True)),
}


def tile(graph: g.Graph, image: Image, build: Build, placement: Placement) -> list[Statement]:
    t = Tiling(image, build, placement)
    t.unshown = {tensor: layer for layer, tensor in enumerate(graph.layer_outputs)}
    with t.code.into([]) as step:
        _tile_nodes(t, graph.nodes)
    with t.code.into([]) as replay:
        _tile_nodes(t, graph.replay().nodes if image.has_contexts else ())

    if t.pool:
        with t.in_setup():
            t.code.part = "control"
            t.pool.start()

    def each_of(writers: dict[object, Callable[[Run], None]]) -> Callable[[Run], None]:
        def write(run: Run) -> None:
            with t.code.scoped(Scope.START):
                for writer in writers.values():
                    writer(run)

        return write

    t.code.part = "control"
    image.frame(t.code, Sections(t.setup, step, replay, each_of(t.arrivals), each_of(t.departures)))
    # These refer back to `t`, so the whole program would be left for the garbage collector.
    t.arrivals, t.departures = {}, {}
    return t.code.statements


def _tile_nodes(t: Tiling, nodes: tuple[g.Node, ...], *, nested: bool = False) -> None:
    last_uses = {tensor: node for node in nodes for tensor in node.inputs}
    t.last_uses |= last_uses
    # A logged tensor is its input under another name, and a nested node's inputs serve again for the next expert.
    own = {node.result for node in nodes} - {node.x for node in nodes if isinstance(node, g.Logged)}
    for node, t.following in pairwise([*(nodes if nested else _with_parameters_early(nodes)), None]):
        assert node
        t.code.part, t.dying = node.part, [each for each in node.inputs if last_uses[each] is node and each in own]
        if node.result.axis != g.Axis.CONSTANT:
            TILERS[type(node)](t, node)
            _show_layer(t, node)
        elif not (t.placement.keeps_small_tensors and node.result in t.stored):
            tokens, t.tokens = t.tokens, Tokens()
            with t.in_setup() if t.placement.keeps_small_tensors else nullcontext():
                TILERS[type(node)](t, node)
            t.tokens = tokens


def _with_parameters_early(nodes: tuple[g.Node, ...]) -> list[g.Node]:
    """Small tensors are asked for at the start of their part, so that they have come when they are needed."""
    parts = (list(part) for _, part in groupby(nodes, lambda node: node.part))
    return [node for part in parts for node in sorted(part, key=lambda node: not isinstance(node, g.Parameter))]


def _show_layer(t: Tiling, node: g.Node) -> None:
    """A layer's output is whole by the time that the next norm or mix has read it."""
    for tensor in node.inputs if isinstance(node, g.AttnRes | g.Total) else ():
        if tensor in t.unshown and isinstance(last := t.code.statements[-1], Command):
            t.code.statements[-1] = replace(last, shows=Shown(t.unshown.pop(tensor), t.stored[tensor].span()))
