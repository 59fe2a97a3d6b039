"""The cycles of a step on a die's cores, which each take an even share of every task.

Each engine takes its tasks in order. The port reads weights ahead of the array, as far as the ring has room.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...hw.core.build import STATE_QUEUE_WORDS
from ...hw.core.instructions import ELEMENT_BYTES, ROW, Engine
from ...hw.core.timing import USUAL_READ_LATENCY
from ...networks.census import EMBEDDING, ROUTED
from .core import Core
from .loads import expert_load
from .passes import Pass, expert_group
from .points import Columns, Points, Values
from .residency import Kept, kept_of
from .steps import expert_vectors
from .tasks import Attend, Block, Commands, Product, Recur, Route, Task
from .windows import attention_cycles

# The sequencer reads a step's record, a word in a cycle, checks its tokens and writes their argmaxes.
_STEP_CYCLES, _STEP_TOKEN_CYCLES, _STEP_SEQUENCE_CYCLES = 230, 20, 25
# It finds each expert and the next, with a cycle for each token, once the queues have taken a share of the last's work.
_EXPERT_CYCLES, _SEARCHES, _UNQUEUED = 30, 2, 1 / 4


def step_cycles(points: Points, step: Pass, efficiency: Columns, blocks: Sequence[Block]) -> dict[str, Values]:
    """Gives a step's cycles by part. Work that is hidden behind another part's counts for nothing."""
    core = points.model.core
    assert core
    parts = _layer_cycles(points, core, step, efficiency, blocks)
    tokens, hidden = step.sequences * step.tokens, points.model.census.hidden
    row = max(hidden / ROW, ELEMENT_BYTES * hidden / core.build.port_bytes)
    control = _STEP_CYCLES + core.build.table_entries + step.sequences * _STEP_SEQUENCE_CYCLES
    parts[EMBEDDING] = control + tokens * (_STEP_TOKEN_CYCLES + row / (points.layout.tp * points.hardware.cores))
    return parts


def _layer_cycles(
    points: Points, core: Core, step: Pass, efficiency: Columns, blocks: Sequence[Block]
) -> dict[str, Values]:
    """The first layers keep all their matrices, the next only those that every token uses, and the rest none."""
    kept, parts = kept_of(points, step), dict[str, Values]()
    all_kept, dense_kept, none_kept = (
        _Timeline(points, core, step, efficiency, replace(kept, dense=dense, experts=experts))
        for dense, experts in ((1, 1), (1, 0), (0, 0))
    )
    order, counts = [each for each in kept.order if each[0] in blocks], dict.fromkeys(blocks, 0 * all_kept.now)
    for block, share in order:
        counts[block] = counts[block] + share
    for timeline, own in (
        (all_kept, [kept.experts * block.count for block in blocks]),
        (dense_kept, [counts[block] - kept.experts * block.count for block in blocks]),
        (none_kept, [block.count - counts[block] for block in blocks]),
    ):
        for block, count in zip(blocks, own, strict=True) if any(map(np.any, own)) else ():
            for part, cycles in timeline.play(block).items():
                parts[part] = parts.get(part, 0) + count * cycles
    if not (dense_kept.played and none_kept.played):
        return parts
    # The ring fills for the first matrices that are not kept while those before them work, but not past routed experts.
    # `none_kept` has some of that lead already.
    lead = counted = 0 * all_kept.now
    is_first = np.ones_like(lead, bool)
    for block, share in order:
        is_barrier = (share == 1) & any(isinstance(task, Route) for task in block.tasks)
        lead = np.where(is_first & is_barrier, 0, lead + is_first * share * dense_kept.played[block].idle)
        counted = np.where(is_first, none_kept.played[block].lead, counted)
        if not (is_first := is_first & (share == 1)).any():
            break
    waits = sum((x.count - counts[x]) * (none_kept.played[x].cycles - dense_kept.played[x].cycles) for x in blocks)
    saved = np.maximum(0, np.minimum(np.minimum(lead, none_kept.ahead()) - counted, waits)) / sum(parts.values())
    return {part: (1 - saved) * cycles for part, cycles in parts.items()}


class _Played(NamedTuple):
    """A block's `cycles`, those of them in which the port is `idle`, and the port's `lead` at their end."""

    cycles: Values
    idle: Values
    lead: Values


class _Timeline:
    """`port` is when the port will have moved all that was asked for so far, and `now` when all tasks have ended.

    `spread` is one core's share of a task, and `beat` the cycles that the memory takes to give each core a beat.
    """

    def __init__(self, points: Points, core: Core, step: Pass, efficiency: Columns, kept: Kept) -> None:
        self._points, self._core, self._step, self._efficiency = points, core, step, efficiency
        hardware, self._build, self._kept = points.hardware, core.build, kept
        self._cores = hardware.cores * efficiency.compute_efficiency
        self._ports_rate = self._cores * hardware.clock_hz * core.build.port_bytes
        self.beat = self._ports_rate / (hardware.memory_rate * efficiency.memory_efficiency)
        self.tokens = step.sequences * step.tokens
        self.groups = np.ceil(self.tokens / core.build.mac.batch - 1e-9)
        self.now = self.port = self.moving = self.spread = 0 * self.tokens
        self.kept_weights, self.played = self._kept.dense, dict[Block, _Played]()

    def play(self, block: Block) -> dict[str, Values]:
        self.spread = self._step.share(block.shards, self._points.layout.tp) / self._cores
        small = block.small_beats * self.spread * self.beat * (1 - self._kept.small)
        start, self.port = self.now, self.port + block.program_beats + small
        self.moving = block.program_beats + small
        parts = self._run(block.tasks)
        self.played[block] = _Played(self.now - start, self.now - start - self.moving, self.now - self.port)
        return parts

    def _run(self, tasks: Sequence[Task]) -> dict[str, Values]:
        free, ends, parts = dict.fromkeys(Engine, self.now), list[Values](), dict[str, Values]()
        product, last = None, 0
        for task in tasks:
            engine = task.engine if isinstance(task, Commands) else _ENGINES[type(task)]
            start = free[engine]
            for at in task.needs:
                start = np.maximum(start, ends[at])
            match task:
                case Commands():
                    free[engine], latency = self._commands(task, start), task.latency
                    if task.writing_cycles and product:
                        delay = self._clash(task, product, free[Engine.MATRIX] - start)
                        free[Engine.MATRIX], ends[last] = free[Engine.MATRIX] + delay, ends[last] + delay
                case Product():
                    product, last = task, len(ends)
                    free[engine] = self._product(task, start)
                    latency = self._build.latencies.matrix_write + self._build.mac.latency
                case Recur():
                    free[engine], latency = self._recur(task, start), task.latency
                case Attend():
                    free[engine], latency = self._attend(task, np.maximum(start, free[Engine.VECTOR])), 0
                case _:
                    assert isinstance(task, Route)
                    free[engine], latency = self._route(task, np.maximum(start, self.now), ends[task.choice]), 0
            # Nearly every result goes to an engine that computes.
            ends.append(free[engine] + (latency + self._build.latencies.hand_over_between(engine, Engine.VECTOR)))
            before, self.now = self.now, np.maximum(self.now, ends[-1])
            parts[task.part] = parts.get(task.part, 0) + (self.now - before)
        return parts

    def ahead(self) -> Values:
        """How far the port can run ahead of the array. Room that is freed takes a read's latency to fill."""
        ring_bytes = self._build.ring_words * self._build.mac.rows * self._build.mac.cols / 2
        return np.maximum(0, ring_bytes / self._build.port_bytes * self.beat - USUAL_READ_LATENCY)

    def _move(self, start: Values, cycles: Values) -> None:
        self.port = np.maximum(self.port, start - self.ahead()) + cycles
        self.moving = self.moving + cycles

    def _commands(self, task: Commands, start: Values) -> Values:
        cycles = task.token_cycles * self.tokens
        if task.state_beats or task.token_beats:
            sequences = self._step.sequences * (1 - self._kept.state)
            cycles = cycles + task.state_cycles * sequences
            self._move(start, self.spread * self.beat * (task.state_beats * sequences + task.token_beats * self.tokens))
        return start + np.maximum(task.least_cycles, self.spread * cycles)

    def _clash(self, task: Commands, product: Product, left: Values) -> Values:
        """The delay of a product with so many cycles `left`. It writes one result each time that the bank is freed."""
        pace = np.maximum(self.groups * product.words, product.beats * self.beat) / (self.tokens * product.writes)
        slowing = np.maximum(1, task.bank_cycles / np.maximum(1, pace) * np.minimum(1, self.tokens / self._build.banks))
        writing = task.writing_cycles * self.tokens * self.spread
        return (self.tokens > 1) * (1 - 1 / slowing) * np.clip(left * slowing, 0, writing)

    def _product(self, task: Product, start: Values) -> Values:
        words = task.words * self.spread
        writes = self.tokens * task.writes * self.spread
        reading = np.maximum(task.beats * self.spread * self.beat, words * USUAL_READ_LATENCY / self._build.ring_words)
        # `groups` is a mean over experts. Those with more of them cannot make up for one that waits for the port.
        fewest = np.floor(self.groups)
        waiting = np.maximum(0, reading - self.ahead() - np.maximum(fewest * words, writes))
        array = np.maximum(self.groups * words, writes) + (1 - self.kept_weights) * (1 + fewest - self.groups) * waiting
        self._move(start, (1 - self.kept_weights) * reading + task.token_beats * self.tokens * self.spread * self.beat)
        return np.maximum(start + array, self.port + (self.groups - 1) * np.minimum(words, task.words / task.panels))

    def _recur(self, task: Recur, start: Values) -> Values:
        """A head's first token takes its state in, and its last gives it out."""
        tokens, moving = self._step.tokens, 2 * task.beats * self.beat * (1 - self._kept.state)
        heads = task.heads * self._step.sequences * self.spread
        self._move(start, heads * moving)
        # The first words wait in a queue by the time that it starts.
        queued = moving / 2 * np.minimum(heads, STATE_QUEUE_WORDS / task.period)
        passing = heads * (np.maximum(0, tokens - 2) * task.period + moving) - queued
        return start + np.maximum(heads * tokens * task.period, passing)

    def _attend(self, task: Attend, start: Values) -> Values:
        cycles, moving = attention_cycles(self._points, self._core, self._step, task, self.beat, self._kept.cache)
        used = self._efficiency.attention_efficiency if self._step.is_prompt else self._efficiency.compute_efficiency
        self._move(start, moving / self._cores)
        return start + cycles / (self._points.hardware.cores * used)

    def _route(self, task: Route, start: Values, chosen: Values) -> Values:
        """Each core takes its experts in turn, and the second turn stands for all the later ones."""
        points, step, routing = self._points, self._step, self._points.model.census.routing
        assert routing
        experts, one = expert_load(points, step, routing), copy(self)
        vectors = expert_vectors(points, step, routing.experts, experts.distinct, experts.choices)
        one.tokens, one.groups = experts.choices / experts.distinct, vectors / experts.distinct / self._build.mac.batch
        turns = np.maximum(1, experts.distinct / self._cores)
        share = step.share(task.shards, expert_group(points) / points.layout.ep)
        one.spread, one.kept_weights = share * experts.distinct / (turns * self._cores), self._kept.experts
        one.beat = self._ports_rate / (points.hardware.memory_rate * self._efficiency.expert_efficiency)
        # Only an expert and the next are read ahead, so the later turns cannot live on the ring's lead.
        beats = sum(each.beats for each in task.body if isinstance(each, Product)) * (1 - one.kept_weights)
        reading, asked = beats * one.spread * one.beat, chosen + USUAL_READ_LATENCY * (1 - one.kept_weights)
        one.now, one.port = start, np.maximum(np.maximum(self.port, asked), start - 2 * reading)
        read = one.port + turns * reading
        first, later = one._run(task.body)[ROUTED], one._run(task.body)[ROUTED]
        searching = _EXPERT_CYCLES + _SEARCHES * (self.tokens + self._build.latencies.expert_search) + _UNQUEUED * later
        end = np.maximum(start + first + (turns - 1) * np.maximum(later, searching), read)
        self.port = np.maximum(read, end + (one.port - one.now))
        return end


_ENGINES = {Product: Engine.MATRIX, Recur: Engine.KDA, Attend: Engine.MATRIX, Route: Engine.MATRIX}
