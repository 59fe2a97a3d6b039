"""From a sub-layer's graph to its tasks on one build of the core, as `compiler/tile` would lay it out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from ...compiler import graph as g
from ...compiler.images.checkpoint import CheckpointImage
from ...compiler.tile.products import logits_at_once
from ...hw.core.build import Build
from ...hw.core.instructions import ELEMENT_BYTES, ROW, Engine, Finish
from ...hw.core.kda_tokens import cycles_per_token, gathering_cycles
from ...hw.core.latencies import Latencies
from ...hw.core.scratchpad import row_stride
from ...hw.formats.blocks import ceil_div
from ...hw.formats.weights import CODE_BITS
from ...networks.census import HEAD, ROUTED
from .points import Served
from .sub_graphs import SubGraph, tensor_name
from .tasks import CACHE, STATE, VECTOR, Attend, Block, Commands, Product, Recur, Route, Task, row_beats, with_clashes

# The instructions that each kind of node compiles to, with its loops, beside one for each command that is counted.
_INSTRUCTIONS = {g.Convolve: 42, g.DeltaRule: 28, g.Logged: 6, g.Attend: 30, g.Route: 24}
_PER_CACHED_HEAD, _PER_LOGITS_CHUNK = 19, 14
# The sequencer's cycles to work out the addresses of a token's cached head, and of a sequence's convolution history.
_CACHING_CYCLES, _HISTORY_CYCLES = 28, 20


def lower(graph: SubGraph, model: Served, build: Build) -> Block:
    lowering = _Lowering(graph, model, build)
    if graph.sources:
        lowering.mix()
    lowering.add_nodes(graph.nodes)
    return lowering.block()


def lower_replay(graph: SubGraph, model: Served, build: Build) -> Block:
    """Gives the tasks that take a sub-layer's state through the drafts that were accepted."""
    nodes, lowering = g.Graph(graph.nodes), _Lowering(graph, model, build)
    lowering.add_nodes(nodes.replay().nodes if any(isinstance(node, g.Logged) for node in graph.nodes) else ())
    return lowering.block()


class _Lowering:
    def __init__(self, graph: SubGraph, model: Served, build: Build) -> None:
        self._graph, self._model, self._census, self._build = graph, model, model.census, build
        self._tasks, self._makers = list[Task](), dict[g.Tensor, tuple[int, ...]]()
        self._caches = list(graph.spec.work(model.census.hidden).attention) if graph.spec else []
        self._instructions = 0
        # For each tensor, the least cycles from the start of the task that makes it until that task can read it.
        self._ready: dict[g.Tensor, float] = {}

    def block(self) -> Block:
        spec, build = self._graph.spec, self._build
        roles = [spec.role(name) for name in spec.shapes(self._census.hidden)] if spec else []
        return Block(
            places=self._graph.places,
            shards=max((role.shards for role in roles if role.part != ROUTED), default=0) or self._census.hidden,
            tasks=tuple(self._tasks),
            program_beats=self._instructions * build.instruction_bytes / build.port_bytes,
            small_beats=self._graph.small_bytes / build.port_bytes,
        )

    def mix(self) -> None:
        unit, hidden = self._build.attnres, self._census.hidden
        assert unit
        beats, latency = ceil_div(hidden, unit.lanes), self._build.latencies.blend_read + unit.latency
        # With one token in a step, it starts on the bank while the newest source is still being computed.
        sources = self._graph.sources if self._build.tokens > 1 else 1
        cycles = beats * (sources + 1 / self._build.tokens)
        self._add(Commands(part=VECTOR, engine=Engine.ATTNRES, latency=latency, token_cycles=cycles))
        residual = next(node.inputs[0] for node in self._graph.nodes if node.inputs)
        self._makers[residual] = (0,)
        self._instructions += 4

    def add_nodes(self, nodes: Sequence[g.Node]) -> None:
        for node in nodes:
            inputs = [node.initial, node.weights] if isinstance(node, g.Route) else node.inputs
            needs = tuple({at for tensor in inputs for at in self._makers.get(tensor, ())})
            self._instructions += _INSTRUCTIONS.get(type(node), 0)
            self._instructions += node.result.axis == g.Axis.CONSTANT
            latest = len(self._tasks) - 1
            ready = max(
                (self._ready.get(each, 0) for each in inputs if latest in self._makers.get(each, ())), default=0
            )
            if node.result.axis != g.Axis.CONSTANT:
                for task in self._tasks_of(node):
                    needs = (self._add(replace(task, needs=needs), ready),)
                    ready = ready * (needs == (latest,)) + (task.forward if isinstance(task, Commands) else 0)
                    (latest,) = needs
            self._makers[node.result], self._ready[node.result] = needs, ready

    def _add(self, task: Task, ready: float = 0) -> int:
        """Vector commands in a row become one task, if the later ones wait for no other engine.

        What this one reads from the others is `ready` so many cycles after their start. Others fill its wait.
        """
        last = self._tasks[-1] if self._tasks else None
        awaited = {at for at in task.needs if not _is_vector(self._tasks[at])}
        if _is_vector(last) and _is_vector(task) and last.part == task.part and awaited <= set(last.needs):
            summed = ("token_cycles", "state_beats", "state_cycles", "writing_cycles")
            sizes = {name: getattr(last, name) + getattr(task, name) for name in summed}
            sizes["least_cycles"] = max(last.least_cycles + 1, ready + 1)
            self._tasks[-1] = replace(last, bank_cycles=max(last.bank_cycles, task.bank_cycles), **sizes)
        else:
            self._tasks.append(task)
        return len(self._tasks) - 1

    def _vector(
        self, width: int, heads: int = 1, operands: int = 1, *, aligns: bool = False, finishes: bool = False
    ) -> Commands:
        """A result is not forwarded if the command `aligns`, or `finishes` with a function or a search."""
        build = self._build
        self._instructions += 1
        beats = heads * float(row_beats(build.vector_lanes, width, aligns=aligns)) * with_clashes(build, operands)
        finish = Finish.SUM if aligns or finishes else Finish.NONE
        # A token's rows are all in one bank if the banks divide their stride.
        is_stuck = not aligns and row_stride(build.tokens, build.scratch_ports) % build.banks == 0
        commands = Commands(
            part=VECTOR,
            engine=Engine.VECTOR,
            latency=build.latencies.vector_write,
            forward=build.latencies.vector_dependency(build.vector_lanes, finish),
            token_cycles=beats,
        )
        return replace(commands, writing_cycles=beats, bank_cycles=beats / heads) if is_stuck else commands

    def _formula(self, formula: g.Formula, *, aligns: bool = False, finishes: bool = False) -> Commands:
        shape = formula.result("")
        operands = len({each for each in formula.tensors if each.width == shape.width})
        if shape.width == 1:
            return self._vector(shape.heads, finishes=finishes)
        return self._vector(shape.width, shape.heads, operands, aligns=aligns, finishes=finishes)

    def _tasks_of(self, node: g.Node) -> Iterator[Task]:
        """Gives a node's tasks, each of which needs the one before."""
        build, width, heads = self._build, node.result.width, node.result.heads
        match node:
            case g.Map() if node.formula.tensors:
                yield self._formula(node.formula, finishes=node.function is not None)
            case g.Map():
                yield self._vector(width, heads)
            case g.Total() | g.Stage():
                yield self._formula(node.formula, aligns=True)
                given = node.formula.result("")
                # Heads that end inside a row are joined an element at a time.
                if isinstance(node, g.Stage) and given.heads > heads and given.width % ROW:
                    yield from (self._vector(1, width), self._vector(width))
            case g.Choose():
                yield from (
                    self._vector(width, operands=2, finishes=True) for _ in range(node.count + (node.count > 1))
                )
            case g.Product():
                yield from self._product(node)
            case g.Convolve():
                taps = node.taps.depth
                moved = (taps - 1) * heads * ceil_div(width, ROW) * ROW * ELEMENT_BYTES / build.port_bytes
                steps = max(moved, (taps - 1) * heads * ceil_div(width, ROW))
                yield from (self._vector(width, heads, 3) for _ in range(taps - 1))
                yield replace(
                    self._vector(width, heads, 2), state_beats=2 * moved, state_cycles=steps + _HISTORY_CYCLES
                )
            case g.DeltaRule():
                assert build.kda
                size_bytes = build.kda.key_dim * width * self._model.state.bytes_each
                period, beats = cycles_per_token(build.kda), size_bytes / build.port_bytes
                around = gathering_cycles(build.kda) + build.latencies.kda_read + build.latencies.kda_write
                latency = around + max(0, build.kda.latency - period)
                yield Recur(part=STATE, heads=heads, period=period, beats=beats, latency=latency)
            case g.Attend():
                yield from self._attend(node)
            case g.Route():
                yield self._route(node)
            case g.Logged(x=None):
                beats = ELEMENT_BYTES * heads * width / build.port_bytes
                yield Commands(part=STATE, engine=Engine.LOAD, latency=0, token_cycles=beats, token_beats=beats)

    def _product(self, node: g.Product) -> Iterator[Task]:
        build, mac, spec, result = self._build, self._build.mac, self._graph.spec, node.result
        part = spec.role(tensor_name(node)).part if spec else HEAD
        matrices = (each for each in self._census.parts[part] if each.is_matrix)
        storage, inputs = max(matrices, key=lambda each: each.count).storage, node.x.width
        is_joined = node.x.heads == 1 and result.width % ROW == 0
        heads, outputs = (1, result.heads * result.width) if is_joined else (result.heads, result.width)
        panels, tiles = heads * ceil_div(outputs, mac.cols), ceil_div(inputs, mac.rows)
        words, sums = tiles * ceil_div(storage.bits, CODE_BITS), ceil_div(inputs, CheckpointImage.longest_sum)
        bits = words * mac.rows * CODE_BITS + ceil_div(tiles * mac.rows, storage.group) * storage.scale_bits
        product = Product(
            part=part,
            panels=panels * sums,
            words=panels * words,
            beats=panels * mac.cols * bits / 8 / build.port_bytes,
            writes=panels * sums * ceil_div(min(mac.cols, outputs), ROW),
        )
        if isinstance(node, g.Logits):
            chunks = ceil_div(outputs, logits_at_once(inputs))
            self._instructions += chunks * (_PER_LOGITS_CHUNK + 3 * (sums - 1))
            storing = max(product.writes, chunks * _logits_cycles(build.latencies))
            yield replace(product, writes=storing, token_beats=ELEMENT_BYTES * outputs / build.port_bytes)
            yield replace(self._vector(min(outputs, logits_at_once(inputs))), part=HEAD)
            return
        self._instructions += 2 * sums
        yield product
        # The vector engine adds up a long sum's parts, and only the last of those holds anything up.
        yield from (self._vector(outputs, heads, 2) for _ in range(sums > 1))

    def _attend(self, node: g.Attend) -> Iterator[Task]:
        attention, cached = self._caches.pop(), node.cached
        for each in cached:
            yield from (self._vector(size, each.heads) for size in (each.width, 1, each.width, 1))
        heads = sum(each.heads for each in cached)
        self._instructions += _PER_CACHED_HEAD * heads
        rows = sum(each.heads * ceil_div(each.width, ROW) for each in cached)
        storing = max(_CACHING_CYCLES * heads, rows * math.ceil(self._build.cache_passes * 16 / self._build.port_bytes))
        latency = self._build.latencies.store_write
        yield Commands(part=CACHE, engine=Engine.STORE, latency=latency, token_cycles=storing)
        key_widths, cached_widths = (tuple(each.width for each in own) for own in (node.keys, cached))
        yield Attend(part=CACHE, attention=attention, key_widths=key_widths, cached_widths=cached_widths)
        yield from (self._vector(node.result.width, node.result.heads) for _ in range(2))

    def _route(self, node: g.Route) -> Route:
        assert self._graph.spec
        body = _Lowering(self._graph, self._model, self._build)
        body.add_nodes(node.body)
        adding = body._vector(node.result.width, operands=2)
        body._add(replace(adding, needs=body._makers[node.output]))
        self._instructions += body._instructions
        tasks = tuple(replace(task, part=ROUTED) for task in body._tasks)
        (choice,), shards = self._makers[node.chosen], self._graph.spec.role("e0.g").shards
        return Route(part=ROUTED, choice=choice, shards=shards, body=tasks)


def _logits_cycles(latencies: Latencies) -> int:
    """The sequencer's, to work out where a chunk of a token's logits goes."""
    return 14 + 3 * latencies.multiply + latencies.taken_branch


def _is_vector(task: Task | None) -> TypeGuard[Commands]:
    return isinstance(task, Commands) and task.engine == Engine.VECTOR
