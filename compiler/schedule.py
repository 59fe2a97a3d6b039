"""Orders steps so that one's waiting is filled with another's work.

The hardware waits for late data by itself, so a wrong estimate here costs cycles and never a result.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from ..hw.core.isa import Source
from .steps import Step


def schedule(steps: Sequence[Step]) -> list[Step]:
    """List scheduling: takes the step that delays the longest path to the end the least."""
    followers: dict[Step, list[Step]] = defaultdict(list)
    for step in steps:
        for earlier in step.after:
            followers[earlier].append(step)
    tails = _tails(steps)
    unmet = {step: len(step.after) for step in steps}
    ready, order, clock = [step for step in steps if not step.after], [], _Clock()
    while ready:
        step = _least_delaying({step: clock.start(step) for step in ready}, tails)
        clock.run(step)
        order.append(step)
        ready.remove(step)
        for follower in followers[step]:
            unmet[follower] -= 1
            if not unmet[follower]:
                ready.append(follower)
    return order


def _least_delaying(starts: dict[Step, int], tails: dict[Step, int]) -> Step:
    soonest_end = max(start + tails[step] for step, start in starts.items())
    longest = heapq.nlargest(2, starts, key=tails.__getitem__)

    def cost(step: Step) -> tuple[int, int, int]:
        rival_tail = next((tails[other] for other in longest if other is not step), 0)
        return max(soonest_end, starts[step] + step.cycles + rival_tail), starts[step], -tails[step]

    return min(starts, key=cost)


def _tails(steps: Sequence[Step]) -> dict[Step, int]:
    """Cycles from each step's start to the end, with no contest for the vector engine."""
    tails = {step: step.cycles for step in steps}
    latest_job: dict[Source, Step] = {}
    edges = {step: dict(step.after) for step in steps}
    for step in steps:
        if job := step.job:
            for feeder, delay in job.feeders:
                edges[step][feeder] = delay + job.cycles + job.latency - step.cycles
            if earlier := latest_job.get(job.unit):
                edges[step][earlier] = max(edges[step].get(earlier, 0), job.cycles - step.cycles)
            latest_job[job.unit] = step
    for step in reversed(steps):
        for earlier, delay in edges[step].items():
            tails[earlier] = max(tails[earlier], earlier.cycles + delay + tails[step])
    return tails


class _Clock:
    """When the steps so far end, and when each unit is free."""

    def __init__(self) -> None:
        self.now = 0
        self._ends: dict[Step, int] = {}
        self._free: dict[Source, int] = defaultdict(int)

    def start(self, step: Step) -> int:
        """A step that takes a unit's result starts so that its last row is just in time."""
        start = max(self.now, *(self._ends[earlier] + delay for earlier, delay in step.after.items()), 0)
        return max(start, self._job_end(step) + step.job.latency - step.cycles) if step.job else start

    def run(self, step: Step) -> None:
        self.now = self._ends[step] = self.start(step) + step.cycles
        if step.job:
            self._free[step.job.unit] = self._job_end(step)

    def _job_end(self, step: Step) -> int:
        assert step.job
        fed = (self._ends[feeder] + delay for feeder, delay in step.job.feeders)
        return max(self._free[step.job.unit], *fed) + step.job.cycles
