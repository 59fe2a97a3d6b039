"""Plays instructions through the sequencer, its program cache and the engines' queues."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ....hw.core.build import PROGRAM_LINE, Build, program_lines_ahead
from ....hw.core.instructions import MOST_UNFINISHED, Engine, Instruction, Op, Scalar
from ....hw.core.latencies import Latencies
from ....hw.core.timeline import TIMELINE, Activity
from ....hw.formats.blocks import ceil_div
from ...exact.core.sequencer import Issued
from .engines import UNKNOWN, Engines, Job, MemoryModel


class Played(NamedTuple):
    cycles: float
    reads: float
    writes: float
    timeline: np.ndarray


class _Player:
    """Whatever can be known is worked out at once. The port runs only when something waits for one of its flows."""

    def __init__(self, build: Build, latencies: Latencies, memory: MemoryModel) -> None:
        self._build, self._latencies, self._engines = build, latencies, Engines(build, latencies, memory)
        self._jobs, self._in_order = [list[Job]() for _ in Engine], list[Job]()
        self._unstarted, self._latest = [deque[Job]() for _ in Engine], list[Job | None]([None] * len(Engine))
        self._awaited = dict[int, list[tuple[int, int]]]()
        self._lines, self._line, self._fetching = dict[int, tuple[int, float]](), -1, 0.0
        self._clock = 1.0

    def play(self, issued: Iterable[Issued]) -> Played:
        latencies, expected = self._latencies, 1
        for place, each, values in issued:
            self._clock += (latencies.taken_branch - latencies.scalar) * (place != expected)
            if self._build.program_lines and (place != expected or place // PROGRAM_LINE != self._line):
                self._fetch(place // PROGRAM_LINE)
            expected, needs = place + 1, self._needs(place, each)
            if isinstance(each, Scalar):
                for job in needs:
                    self._clock = max(self._clock, self._known(job, "finished") + latencies.hand_over)
                cycles = {Op.READ: latencies.table_read, Op.NEXT_EXPERT: latencies.expert_search + max(1, values.y)}
                self._clock += cycles.get(each.op, latencies.scalar)
            else:
                self._dispatch(Job(place, each, values, 0.0, needs))
        reads, writes = self._engines.port.moved
        return Played(self._clock, reads, writes, self._timeline())

    def _needs(self, place: int, each: Instruction) -> list[Job]:
        if place not in self._awaited:
            self._awaited[place] = [(engine, wait) for engine, wait in enumerate(each.waits) if wait < MOST_UNFINISHED]
        return [
            self._jobs[engine][-1 - wait] for engine, wait in self._awaited[place] if wait < len(self._jobs[engine])
        ]

    def _dispatch(self, job: Job) -> None:
        engine = job.instruction.engine
        jobs, depth = self._jobs[engine], self._build.queue_depths[engine]
        if len(jobs) >= depth:
            self._clock = max(self._clock, self._known(jobs[-depth], "taken") + 1)
        if len(jobs) >= MOST_UNFINISHED:
            self._clock = max(self._clock, self._known(jobs[-MOST_UNFINISHED], "finished") + 1)
        job.dispatched, self._clock = self._clock, self._clock + 1
        jobs.append(job)
        self._in_order.append(job)
        self._unstarted[engine].append(job)
        if len(self._unstarted[engine]) == 1 and self._start(engine):
            self._settle()

    def _start(self, engine: int) -> bool:
        """Starts the engine's next command if all that it waits for is known."""
        job, before, latencies = self._unstarted[engine][0], self._latest[engine], self._latencies
        if before and before.taken == UNKNOWN:
            return False
        valid = max(job.dispatched + latencies.dispatch, before.taken + 1 if before else 0)
        for other in job.needs:
            if other.finished == UNKNOWN:
                return False
            valid = max(valid, other.finished + latencies.hand_over)
        job.valid, job.needs, self._latest[engine] = valid, [], self._unstarted[engine].popleft()
        self._engines.start(job)
        return True

    def _settle(self) -> None:
        while any([self._start(engine) for engine, waiting in enumerate(self._unstarted) if waiting]):  # noqa: C419
            pass

    def _known(self, job: Job, moment: str) -> float:
        while getattr(job, moment) == UNKNOWN:
            if not self._engines.port.run_until_one_ends():
                raise RuntimeError(f"the program waits for ever for instruction {job.place}")
            self._settle()
        return getattr(job, moment)

    def _fetch(self, line: int) -> None:
        build, self._line = self._build, line
        beats, asked = (
            ceil_div(PROGRAM_LINE * build.instruction_bytes, build.port_bytes),
            max(self._clock - 1, self._fetching),
        )
        for wanted in range(line, line + 1 + program_lines_ahead(build.program_lines)):
            asked += 1
            if self._lines.get(wanted % build.program_lines, (-1,))[0] != wanted:
                self._lines[wanted % build.program_lines] = wanted, self._engines.fetch(asked, beats) + 1
                self._fetching = asked = asked + beats
        self._clock = max(self._clock, self._lines[line % build.program_lines][1])

    def _timeline(self) -> np.ndarray:
        jobs, timeline = self._in_order, np.zeros(len(self._in_order), TIMELINE)
        rows = [
            (j.instruction.engine, j.place, j.dispatched, j.valid, j.taken, j.finished, *j.beats, j.working, j.starved)
            for j in jobs
        ]
        *columns, working, starved = np.array(rows).T
        for name, column in zip(
            ("engine", "step", "dispatched", "valid", "taken", "finished", "reads", "writes"), columns, strict=True
        ):
            timeline[name] = np.rint(column)
        for engine in Engine:
            own = timeline["engine"] == engine
            for activity, cycles in ((Activity.WORKING, working), (Activity.AWAITING_MEMORY, starved)):
                timeline["activity"][own, activity] = np.rint(np.maximum(cycles[own], 0).cumsum())
        return timeline


def play(build: Build, issued: Iterable[Issued], memory: MemoryModel, latencies: Latencies) -> Played:
    return _Player(build, latencies, memory).play(issued)
