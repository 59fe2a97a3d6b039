"""Reorders the commands between branches, so that engines which take theirs in order still work side by side."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine
from ..program import Command, If, Loop, Statement
from .packing import Block, pack
from .shaking import shake
from .tasks import Task, order_registers, tasks_of

# How far a command may move up. What moves up holds its result for longer, which costs more with many tokens.
_REACH_WITH_ONE_TOKEN, _REACH = 96, 24
_PACKED_SIZES = range(8, 2000)
_READING = (Engine.WEIGHTS, Engine.LOAD)


class Times(NamedTuple):
    """Estimated cycles, with every loop run once. A cycle that a command loses costs less unless it `is_awaited`."""

    start: int
    finish: int
    is_awaited: bool = True


class _Scheduler:
    def __init__(self, build: Build, times: dict[Command, Times], clock: int = 0) -> None:
        self.build, self.times = build, times
        self._clock, self._free = clock, dict.fromkeys(Engine, 0)
        self._taken = {engine: [0] * build.queue_depths[engine] for engine in Engine}
        self._written: dict[object, int] = {}

    def statements(self, statements: list[Statement]) -> list[Statement]:
        result = list[Statement]()
        for is_block, group in groupby(statements, _is_task):
            members = list(group)
            if is_block:
                result += self._block([each for each in members if isinstance(each, Command | If)])
                continue
            for each in members:
                if isinstance(each, If):
                    result.append(If(each.condition, self.statements(each.body), self.statements(each.otherwise)))
                elif isinstance(each, Loop):
                    result.append(replace(each, body=self.statements(each.body)))
        return result

    def _block(self, statements: list[Command | If]) -> list[Statement]:
        tasks = tasks_of(statements, self.build)
        for task in tasks:
            spans = task.statement.reads.values() if isinstance(task.statement, Command) else ()
            task.ready = max([self._clock, *(self._written.get(span.buffer, 0) for span in spans)])
        # Packing knows nothing of the port, and holds results for as long as it likes.
        is_quick = self.build.tokens == 1 and self.build.vector_lanes == ROW
        is_packed = is_quick and len(tasks) in _PACKED_SIZES and not any(map(_reads_memory, tasks))
        return [self._start(task) for task in (self._packed(tasks) if is_packed else self._listed(tasks))]

    def _packed(self, tasks: list[Task]) -> list[Task]:
        order_registers(tasks)
        block = Block(tasks, self.build)
        return [tasks[at] for at in shake(block, pack(block))]

    def _listed(self, waiting: list[Task]) -> Iterator[Task]:
        """Each is chosen once the one before has been started."""
        awaited = Counter(follower for task in waiting for follower in task.followers)
        reach = _REACH_WITH_ONE_TOKEN if self.build.tokens == 1 else _REACH
        while waiting:
            yield (best := self._soonest([task for task in waiting[:reach] if not awaited[task]]))
            awaited.subtract(best.followers.keys())
            waiting.remove(best)

    def _soonest(self, tasks: list[Task]) -> Task:
        starts = {task: self._earliest(task) for task in tasks}
        best = min(starts, key=lambda task: (starts[task], -task.tail))
        # An engine waits for a more urgent command, if starting this one would delay the end of the block.
        for task, start in starts.items():
            if task.engine == best.engine and start < starts[best] + best.cost.busy:
                ends = (start + task.cost.busy + best.tail, starts[best] + best.cost.busy + task.tail)
                best = task if ends[0] < ends[1] else best
        return best

    def _offer(self, engine: Engine) -> int:
        return self.build.latencies.dispatch + self.build.latencies.leads[engine]

    def _turn(self, task: Task) -> int:
        """When the sequencer can be done with waiting for it."""
        if task.engine is None:
            return max(self._clock + task.preparing, 0 if task.is_branch else task.ready)
        return max(self._clock + task.preparing, self._taken[task.engine][-self.build.queue_depths[task.engine]])

    def _next_clock(self, task: Task) -> int:
        return self._turn(task) + (task.cost.busy if task.engine is None else 1)

    def _earliest(self, task: Task) -> int:
        if task.engine is None:
            return self._turn(task)
        return max(self._turn(task) + self._offer(task.engine), self._free[task.engine], task.ready)

    def _start(self, task: Task) -> Statement:
        start, self._clock, each = self._earliest(task), self._next_clock(task), task.statement
        for follower, delay in task.followers.items():
            follower.ready = max(follower.ready, start + delay)
        if isinstance(each, If):
            return replace(each, body=_Scheduler(self.build, self.times, start).statements(each.body))
        if task.engine is not None:
            self._free[task.engine] = start + task.cost.busy
            self._taken[task.engine].append(start + task.cost.busy)
        finish = start + task.cost.busy - 1 + task.cost.latency
        self.times[each] = Times(start, finish, is_awaited=not task.is_upkeep)
        # Kept weights are awaited only by the first step.
        if task.engine != Engine.WEIGHTS:
            self._written.update((span.buffer, finish + 1) for span in each.writes.values())
        return each


def _is_task(statement: Statement) -> bool:
    return isinstance(statement, Command) or (isinstance(statement, If) and statement.floats)


def _reads_memory(task: Task) -> bool:
    return task.engine in _READING or (isinstance(task.statement, Command) and task.statement.weights is not None)


def schedule(statements: list[Statement], build: Build) -> tuple[list[Statement], dict[Command, Times]]:
    scheduler = _Scheduler(build, {})
    return scheduler.statements(statements), scheduler.times
