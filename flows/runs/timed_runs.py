"""The timeline of a job's start commands, end to end, whether simulated or modelled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from ...compiler.images.job import Phase, Step
from ...compiler.pipeline import Compiled
from ...hw.core.instructions import FIRST_INSTRUCTION, Engine
from ...hw.core.timeline import TIMELINE, Activity
from .critical_path import Charges, critical_path

_TIMES = ("dispatched", "valid", "taken", "finished")


@dataclass(frozen=True)
class PhaseCost:
    """The totals of one phase. A start command's set-up counts in its first step, and its answer in its last."""

    tokens: int
    cycles: int
    bytes_read: int


@dataclass(frozen=True)
class Totals:
    """The totals of a run. `reads` and `writes` count beats of the port, and `first_step` counts cycles."""

    cycles: int
    reads: int
    writes: int
    first_step: int
    phases: dict[Phase, PhaseCost]


class TimedRun:
    """Joins the timelines of start commands. In the result, `activity` is each command's own, not a running total."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled, self.steps, self._parts = compiled, list[Step](), [np.zeros(0, TIMELINE)]
        # The cycles and the beats read up to the end of each step.
        self.ends, self.writes = [(0, 0)], 0

    def add(self, steps: list[Step], cycles: int, reads: int, writes: int, timeline: np.ndarray) -> None:
        start, earlier_reads = self.ends[-1]
        for name in _TIMES:
            timeline[name] += start
        engines, activity = timeline["engine"].copy(), timeline["activity"]
        for engine in Engine:
            own = np.flatnonzero(engines == engine)
            activity[own[1:]] = np.diff(activity[own], axis=0)
        ends_step = np.array([line.ends_step for line in self.compiled.lines])
        ends = timeline[ends_step[timeline["step"] - FIRST_INSTRUCTION]][: len(steps) - 1]
        self.ends += zip(ends["finished"].tolist(), (ends["reads"] + earlier_reads).tolist(), strict=True)
        self.ends.append((start + cycles, earlier_reads + reads))
        self.steps, self.writes = self.steps + steps[: len(ends) + 1], self.writes + writes
        self._parts.append(timeline)

    @cached_property
    def timeline(self) -> np.ndarray:
        # NumPy copies records field by field, and bytes all at once.
        return np.concatenate([part.view(np.uint8) for part in self._parts]).view(TIMELINE)

    @cached_property
    def charges(self) -> Charges:
        waits = np.array([each.waits for each in self.compiled.program], np.int8)
        own = waits.take(self.timeline["step"] - FIRST_INSTRUCTION, axis=0)
        return critical_path(self.timeline, own, self.ends[-1][0], self.compiled.build.latencies)

    @cached_property
    def weights(self) -> np.ndarray:
        """How many of the run's commands each one in the timeline stands for."""
        return np.ones(len(self.timeline))

    @cached_property
    def working(self) -> np.ndarray:
        """The cycles in which each engine worked."""
        cycles = self.timeline["activity"][:, Activity.WORKING] * self.weights
        return np.bincount(self.timeline["engine"], cycles, len(Engine))

    @cached_property
    def totals(self) -> Totals:
        cycles, reads = np.diff(self.ends, axis=0).T
        return self._summed(cycles, reads, self.writes, [len(step.rows) for step in self.steps], cycles[0])

    def _summed(self, cycles: np.ndarray, reads: np.ndarray, writes: float, tokens: Any, first_step: float) -> Totals:
        """Adds up the figures of the steps, by phase."""
        phases, figures = dict[Phase, PhaseCost](), (np.array(tokens), cycles, reads * self.compiled.build.port_bytes)
        for phase in get_args(Phase):
            is_own = [step.phase == phase for step in self.steps]
            phases[phase] = PhaseCost(*(round(each[is_own].sum()) for each in figures))
        return Totals(
            sum(each.cycles for each in phases.values()), round(reads.sum()), round(writes), round(first_step), phases
        )

    def speed(self, tokens: int, clock_mhz: float) -> dict[str, Any]:
        """Returns the figures of speed that a simulated and a modelled result share."""
        totals = self.totals
        return {
            "cycles": totals.cycles,
            "cycles_per_token": round(totals.cycles / tokens, 2),
            "tokens_per_s": round(tokens * clock_mhz * 1e6 / totals.cycles, 1),
            "bytes_read_per_token": round(totals.reads * self.compiled.build.port_bytes / tokens, 1),
            "prefill": totals.phases["prefill"],
            "decode": totals.phases["decode"],
        }


class SampledRun(TimedRun):
    """A run of which only some steps were played.

    For each played step, `counts` has how many steps it stands for, and `beats` the reads and writes of them all.
    `line_weights` has how many times each of its instructions counts.
    """

    def __init__(self, compiled: Compiled) -> None:
        super().__init__(compiled)
        self.counts, self.line_weights = list[float](), list[np.ndarray]()
        self.beats = list[tuple[float, float]]()

    @cached_property
    def _step_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.steps)), [len(each) for each in self._parts[1:]])

    @cached_property
    def weights(self) -> np.ndarray:
        return np.array(self.line_weights)[self._step_of, self.timeline["step"] - FIRST_INSTRUCTION]

    @cached_property
    def totals(self) -> Totals:
        commands, _, starts, ends = self.charges
        cycles = np.bincount(self._step_of[commands], (ends - starts) * self.weights[commands])
        reads, writes = np.array(self.beats).T
        tokens = [len(step.rows) * count for step, count in zip(self.steps, self.counts, strict=True)]
        return self._summed(cycles, reads, writes.sum(), tokens, cycles[0] / self.counts[0])
