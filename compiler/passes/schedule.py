"""Reorders the commands between branches, so that engines which take theirs in order still work side by side."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import REDUCTIONS, Engine, Finish, Vector
from ...hw.core.latencies import Latencies
from ...hw.core.timing import Cost, cost
from ..expressions import ZERO
from ..program import Command, Fence, If, Memory, Span, Statement

# How far a command may move up. What moves up holds its result for longer, which costs more with many tokens.
_REACH_WITH_ONE_TOKEN, _REACH = 96, 24


class Times(NamedTuple):
    """Estimated cycles, with every loop run once."""

    start: int
    finish: int


@dataclass(eq=False)
class _Task:
    command: Command
    engine: Engine | None
    cost: Cost
    # Each later task that depends on this one, with the cycles from this one's start to its own.
    followers: dict["_Task", int] = field(default_factory=dict)
    awaited: int = 0
    ready: int = 0
    # The longest way from its start to the end of the block.
    tail: int = 0


class _Scheduler:
    def __init__(self, build: Build, latencies: Latencies) -> None:
        self.build, self.latencies, self.times = build, latencies, dict[Command, Times]()
        self._clock, self._free = 0, dict.fromkeys(Engine, 0)
        self._starts = {engine: [0] * build.queue_depths[engine] for engine in Engine}
        self._written: dict[object, int] = {}

    def statements(self, statements: list[Statement]) -> list[Statement]:
        result = list[Statement]()
        for is_block, group in groupby(statements, lambda each: isinstance(each, Command)):
            members = list(group)
            if is_block:
                result += self._block([each for each in members if isinstance(each, Command)])
                continue
            for each in members:
                if isinstance(each, If):
                    result.append(If(each.condition, self.statements(each.body), self.statements(each.otherwise)))
                elif not isinstance(each, Fence | Command):
                    result.append(replace(each, body=self.statements(each.body)))
        return result

    def _block(self, commands: list[Command]) -> list[Command]:
        waiting, order = self._tasks(commands), list[Command]()
        reach = _REACH_WITH_ONE_TOKEN if self.build.tokens == 1 else _REACH
        while waiting:
            starts = {task: self._earliest(task) for task in waiting[:reach] if not task.awaited}
            best = min(starts, key=lambda task: (starts[task], -task.tail))
            # An engine waits for a more urgent command, if starting this one would delay the end of the block.
            for task, start in starts.items():
                if task.engine == best.engine and start < starts[best] + best.cost.busy:
                    ends = (start + task.cost.busy + best.tail, starts[best] + best.cost.busy + task.tail)
                    best = task if ends[0] < ends[1] else best
            self._start(best, starts[best])
            waiting.remove(best)
            order.append(best.command)
        return order

    def _earliest(self, task: _Task) -> int:
        if task.engine is None:
            return max(self._clock, task.ready)
        offered = self._dispatch(task) + self.latencies.dispatch + self.latencies.leads[task.engine]
        return max(offered, self._free[task.engine], task.ready)

    def _dispatch(self, task: _Task) -> int:
        assert task.engine is not None
        return max(self._clock, self._starts[task.engine][-self.build.queue_depths[task.engine]])

    def _start(self, task: _Task, start: int) -> None:
        if task.engine is None:
            self._clock = start + task.cost.busy
        else:
            self._clock = self._dispatch(task) + 1 + len(task.command.values) // 2
            self._free[task.engine] = start + task.cost.busy
            self._starts[task.engine].append(start)
        finish = start + task.cost.busy - 1 + task.cost.latency
        self.times[task.command] = Times(start, finish)
        # Kept weights are awaited only by the first step.
        if task.engine != Engine.WEIGHTS:
            self._written.update((span.buffer, finish + 1) for span in task.command.writes.values())
        for follower, delay in task.followers.items():
            follower.awaited, follower.ready = follower.awaited - 1, max(follower.ready, start + delay)

    def _tasks(self, commands: list[Command]) -> list[_Task]:
        tasks, earlier = list[_Task](), defaultdict[object, list[tuple[_Task, int, int, bool]]](list)
        for command in commands:
            task = _Task(command, command.instruction.engine, self._cost(command))
            task.ready = max((self._written.get(span.buffer, 0) for span in command.reads.values()), default=0)
            touched = _touched(command)
            for place, start, stop, writes in touched:
                for other, other_start, other_stop, other_writes in earlier[place]:
                    if (writes or other_writes) and start < other_stop and other_start < stop:
                        delay = self._delay(other, task, is_read=other_writes and not writes)
                        task.awaited += task not in other.followers
                        other.followers[task] = max(delay, other.followers.get(task, 0))
            for place, start, stop, writes in touched:
                earlier[place].append((task, start, stop, writes))
            tasks.append(task)
        for task in reversed(tasks):
            task.tail = max([task.cost.busy, *(delay + each.tail for each, delay in task.followers.items())])
        return tasks

    def _cost(self, command: Command) -> Cost:
        y, z = (command.values.get(name, ZERO).typical for name in "yz")
        own = cost(self.build, self.latencies, command.instruction, y, z)
        return own._replace(busy=max(own.busy, self._cost(command.weights).busy)) if command.weights else own

    def _delay(self, first: _Task, second: _Task, *, is_read: bool) -> int:
        latencies, instruction = self.latencies, first.command.instruction
        if first.engine != second.engine:
            return first.cost.busy - 1 + first.cost.latency + latencies.hand_over
        if not (is_read and isinstance(instruction, Vector)):
            return first.cost.busy
        forward = latencies.vector_dependency(self.build.vector_lanes, instruction.finish)
        is_whole = instruction.finish in (*REDUCTIONS, Finish.PICK)
        return max(first.cost.busy, (first.cost.busy - 1) * is_whole + forward)


def _touched(command: Command) -> list[tuple[object, int, int, bool]]:
    """Each buffer or variable, the range in it, and whether it is written."""

    def on_chip(spans: list[Span], writes: bool) -> list[tuple[object, int, int, bool]]:
        return [(span.buffer, span.start, span.stop, writes) for span in spans if span.buffer.memory != Memory.EXTERNAL]

    variables = [(each, 0, 1, False) for each in command.variables()] + [(command.result, 0, 1, True)] * bool(
        command.result
    )
    return [*on_chip(list(command.reads.values()), False), *on_chip(list(command.writes.values()), True), *variables]


def schedule(
    statements: list[Statement], build: Build, latencies: Latencies
) -> tuple[list[Statement], dict[Command, Times]]:
    scheduler = _Scheduler(build, latencies)
    return scheduler.statements(statements), scheduler.times
