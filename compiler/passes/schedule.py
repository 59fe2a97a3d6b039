"""Reorders the commands between branches, so that engines which take theirs in order still work side by side."""

from bisect import bisect_left, insort
from collections import Counter, deque
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine
from ...hw.records import changed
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
        self._clock, self._offers = clock, [build.latencies.dispatch + lead for lead in build.latencies.leads]
        # For each engine, the cycles in which its latest commands leave its queue.
        self._taken = [deque([0] * depth, depth) for depth in build.queue_depths]
        # The first cycle in which each engine could start on another command.
        self._floors = list(self._offers)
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
                    result.append(changed(each, body=self.statements(each.body)))
        return result

    def _block(self, statements: list[Command | If]) -> list[Statement]:
        tasks = tasks_of(statements, self.build)
        for task in tasks:
            spans = task.statement.reads.values() if isinstance(task.statement, Command) else ()
            task.ready = max([self._clock, *[self._written.get(span.buffer, 0) for span in spans]])
        # Packing knows nothing of the port, and holds results for as long as it likes.
        is_quick = self.build.tokens == 1 and self.build.vector_lanes == ROW
        is_packed = is_quick and len(tasks) in _PACKED_SIZES and not any(map(_reads_memory, tasks))
        return [self._start(task) for task in (self._packed(tasks) if is_packed else self._listed(tasks))]

    def _packed(self, tasks: list[Task]) -> list[Task]:
        order_registers(tasks)
        block = Block(tasks, self.build)
        return [tasks[at] for at in shake(block, pack(block))]

    def _listed(self, tasks: list[Task]) -> Iterator[Task]:
        """Each is chosen once the one before has been started."""
        numbers, waiting = {task: at for at, task in enumerate(tasks)}, list(range(len(tasks)))
        awaited = Counter(follower for task in tasks for follower in task.followers)
        free = [at for at in waiting if tasks[at] not in awaited]
        reach = _REACH_WITH_ONE_TOKEN if self.build.tokens == 1 else _REACH
        while waiting:
            within = bisect_left(free, waiting[reach]) if reach < len(waiting) else len(free)
            yield (best := self._soonest([tasks[at] for at in free[:within]]))
            free.remove(numbers[best])
            waiting.remove(numbers[best])
            for follower in best.followers:
                awaited[follower] -= 1
                if not awaited[follower]:
                    insort(free, numbers[follower])

    def _soonest(self, tasks: list[Task]) -> Task:
        if len(tasks) == 1:
            return tasks[0]
        starts = self._earliest(tasks)
        soonest, _, at = min(zip(starts, [-task.tail for task in tasks], range(len(tasks)), strict=True))
        best = tasks[at]
        # An engine waits for a more urgent command, if starting this one would delay the end of the block.
        for task, start in zip(tasks, starts, strict=True):
            if task.engine is best.engine and start < (free := soonest + best.cost.busy):
                is_urgent = start + task.cost.busy + best.tail < free + task.tail
                best, soonest = (task, start) if is_urgent else (best, soonest)
        return best

    def _turn(self, task: Task) -> int:
        """When the sequencer can be done with waiting for it."""
        held = (0 if task.is_branch else task.ready) if task.engine is None else self._taken[task.engine][0]
        return max(self._clock + task.preparing, held)

    def _next_clock(self, task: Task) -> int:
        return self._turn(task) + (task.cost.busy if task.engine is None else 1)

    def _earliest(self, tasks: list[Task]) -> list[int]:
        """The cycle in which each could start, if it were the next in the program."""
        clock, offers, floors = self._clock, self._offers, self._floors
        return [
            self._turn(task)
            if (engine := task.engine) is None
            else max(clock + task.preparing + offers[engine], floors[engine], task.ready)
            for task in tasks
        ]

    def _start(self, task: Task) -> Statement:
        (start,), self._clock, each = self._earliest([task]), self._next_clock(task), task.statement
        for follower, delay in task.followers.items():
            if start + delay > follower.ready:
                follower.ready = start + delay
        if isinstance(each, If):
            return changed(each, body=_Scheduler(self.build, self.times, start).statements(each.body))
        if task.engine is not None:
            (taken := self._taken[task.engine]).append(start + task.cost.busy)
            self._floors[task.engine] = max(taken[0] + self._offers[task.engine], taken[-1])
        finish = start + task.cost.busy - 1 + task.cost.latency
        self.times[each] = Times(start, finish, is_awaited=not task.is_upkeep)
        # Kept weights are awaited only by the first step.
        if task.engine != Engine.WEIGHTS:
            for span in each.writes.values():
                self._written[span.buffer] = finish + 1
        return each


def _is_task(statement: Statement) -> bool:
    return isinstance(statement, Command) or (isinstance(statement, If) and statement.floats)


def _reads_memory(task: Task) -> bool:
    return task.engine in _READING or (isinstance(task.statement, Command) and task.statement.weights is not None)


def schedule(statements: list[Statement], build: Build) -> tuple[list[Statement], dict[Command, Times]]:
    scheduler = _Scheduler(build, {})
    return scheduler.statements(statements), scheduler.times
