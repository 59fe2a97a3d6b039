"""A first order for a block whose time is all latency.

Tasks are packed as early as they can go, each into the first gap that holds it, and then as late, each time in the
order that the other packing left. That is forward-backward improvement, from project scheduling.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise
from operator import add
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import Engine
from .tasks import Task

_SWEEPS = 2
SEQUENCER = len(Engine)
Edges = list[list[tuple[int, int]]]


class _Packing(NamedTuple):
    """The sequencer has each task from its `turn` on."""

    starts: list[int]
    turns: list[int]


class Block:
    """Tasks go by their numbers. In packing, the cycles that are taken on an engine are the bits of an integer."""

    def __init__(self, tasks: list[Task], build: Build) -> None:
        numbers, latencies = {task: at for at, task in enumerate(tasks)}, build.latencies
        self.engines = [SEQUENCER if task.engine is None else int(task.engine) for task in tasks]
        # Stores go on behind the next block. Upkeep is given room for a clash of banks.
        self.busy = [1 if task.engine == Engine.STORE else task.cost.busy + task.is_upkeep for task in tasks]
        self.issuing = [task.cost.busy if task.engine is None else 1 + task.preparing for task in tasks]
        self.offers = [latencies.dispatch + lead - 1 for lead in latencies.leads]
        self.depths = build.queue_depths
        self.before: Edges = [[] for _ in tasks]
        self.onward: Edges = [[(numbers[each], delay) for each, delay in task.followers.items()] for task in tasks]
        for at, task in enumerate(tasks):
            for follower, delay in task.followers.items():
                self.before[numbers[follower]].append((at, delay))
        self.leaders = [{other for other, _ in edges} for edges in self.before]
        self.followers = [{other for other, _ in edges} for edges in self.onward]
        self.is_upkeep = [task.is_upkeep for task in tasks]
        self.tails = [task.tail for task in tasks]
        self.is_branch = [task.is_branch for task in tasks]

    def in_order(self, keys: Sequence[float]) -> list[int]:
        """The tasks by their keys, but each after those that it depends on."""
        moved = list(keys)
        for at, leaders in enumerate(self.leaders):
            for other in leaders:
                if moved[other] > moved[at]:
                    moved[at] = moved[other]
        return sorted(range(len(moved)), key=moved.__getitem__)

    def forwards(self, order: list[int]) -> _Packing:
        starts, turns, taken = [0] * len(order), [0] * len(order), [0] * (SEQUENCER + 1)
        for at in order:
            engine, start, turn, issuing = self.engines[at], 0, 0, self.issuing[at]
            for other, delay in self.before[at]:
                if starts[other] + delay > start:
                    start = starts[other] + delay
                if turns[other] >= turn:
                    turn = turns[other] + 1
            if engine == SEQUENCER:
                turn = _first_gap(taken[engine], turn if self.is_branch[at] else max(start, turn), issuing)
                start = max(start, turn)
            else:
                # Upkeep keeps out of the way of a mix, whose reads it would hold up.
                barred = taken[engine] | taken[Engine.ATTNRES] if self.is_upkeep[at] else taken[engine]
                start = _first_gap(barred, start, self.busy[at])
                turn = _first_gap(taken[SEQUENCER], max(turn, start - issuing - self.depths[engine]), issuing)
                if turn + issuing + self.offers[engine] > start:
                    start = _first_gap(barred, turn + issuing + self.offers[engine], self.busy[at])
                taken[engine] |= (1 << self.busy[at]) - 1 << start
            taken[SEQUENCER] |= (1 << issuing) - 1 << turn
            starts[at], turns[at] = start, turn
        return _Packing(starts, turns)

    def backwards(self, packing: _Packing) -> list[float]:
        """Each task's latest start, counted from the end of the block."""
        lefts, taken = [0] * len(self.busy), [0] * (SEQUENCER + 1)
        for at in reversed(self.in_order(list(map(add, packing.starts, self.busy)))):
            left = 0
            for other, delay in self.onward[at]:
                left = max(left, lefts[other] + self.busy[other] + delay - self.busy[at])
            lefts[at] = left = _first_gap(taken[self.engines[at]], left, self.busy[at])
            taken[self.engines[at]] |= (1 << self.busy[at]) - 1 << left
        return [-left - cycles for left, cycles in zip(lefts, self.busy, strict=True)]


def _first_gap(taken: int, start: int, cycles: int) -> int:
    while clash := taken >> start & (1 << cycles) - 1:
        start += clash.bit_length()
    return start


def pack(block: Block) -> list[int]:
    """The order of the program."""
    packing = block.forwards(block.in_order([-tail for tail in block.tails]))
    for _ in range(_SWEEPS):
        packing = block.forwards(block.in_order(block.backwards(packing)))
    return _program_order(block, packing)


def _program_order(block: Block, packing: _Packing) -> list[int]:
    """An engine's tasks share their turns out among them in the order in which they start."""
    turns, queues = list(packing.turns), defaultdict[int, list[int]](list)
    followers = [[other for other, _ in edges] for edges in block.onward]
    for at in sorted(range(len(turns)), key=packing.starts.__getitem__):
        queues[block.engines[at]].append(at)
    for queue in (queue for engine, queue in queues.items() if engine != SEQUENCER):
        for at, turn in zip(queue, sorted(packing.turns[at] for at in queue), strict=True):
            turns[at] = turn
        for at, following in pairwise(queue):
            followers[at].append(following)
    awaited = [0] * len(turns)
    for other in (other for own in followers for other in own):
        awaited[other] += 1
    heapify(free := [(turn, at) for at, turn in enumerate(turns) if not awaited[at]])
    order = list[int]()
    while free:
        order.append(at := heappop(free)[1])
        for other in followers[at]:
            awaited[other] -= 1
            if not awaited[other]:
                heappush(free, (turns[other], other))
    assert len(order) == len(turns)
    return order
