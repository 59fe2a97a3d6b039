"""The timeline of a job's start commands, end to end, whether simulated or modelled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..compiler.images.job import Job, Phase, Step
from ..compiler.pipeline import Compiled
from ..hw.core.instructions import FIRST_INSTRUCTION, Engine
from ..hw.core.latencies import Latencies
from ..hw.core.timeline import TIMELINE
from ..models.cost.playback.engines import MemoryModel
from ..models.cost.playback.player import play
from ..models.cost.playback.walk import Picker, walk
from ..sim.chip.memory import MemoryTiming

_TIMES = ("dispatched", "valid", "taken", "finished")


@dataclass(frozen=True)
class PhaseCost:
    """The steps of one phase. The first step of a start command has its set-up, and the last its answer."""

    tokens: int
    cycles: int
    bytes_read: int


class TimedRun:
    """In `timeline`, `activity` is each command's own, and not a running total."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled, self.steps, self._parts = compiled, list[Step](), [np.zeros(0, TIMELINE)]
        self.cycles = self.reads = self.writes = 0
        # The cycles and the beats read up to the end of each step.
        self.ends = [(0, 0)]

    def add(self, steps: list[Step], cycles: int, reads: int, writes: int, timeline: np.ndarray) -> None:
        for name in _TIMES:
            timeline[name] += self.cycles
        for engine in Engine:
            own = timeline["engine"] == engine
            timeline["activity"][own] = np.diff(timeline["activity"][own], axis=0, prepend=0)
        ends_step = np.array([line.ends_step for line in self.compiled.lines])
        ends = timeline[ends_step[timeline["step"] - FIRST_INSTRUCTION]][: len(steps) - 1]
        self.ends += zip(ends["finished"].tolist(), (ends["reads"] + self.reads).tolist(), strict=True)
        self.cycles, self.reads, self.writes = self.cycles + cycles, self.reads + reads, self.writes + writes
        self.ends.append((self.cycles, self.reads))
        self.steps += steps[: len(ends) + 1]
        self._parts.append(timeline)

    @cached_property
    def timeline(self) -> np.ndarray:
        return np.concatenate(self._parts)

    def phase(self, phase: Phase) -> PhaseCost:
        is_own = [step.phase == phase for step in self.steps]
        cycles, beats = np.diff(self.ends, axis=0)[is_own].sum(axis=0).tolist()
        tokens = sum(len(step.rows) for step in self.steps if step.phase == phase)
        return PhaseCost(tokens, cycles, beats * self.compiled.build.port_bytes)

    def speed(self, tokens: int, clock_mhz: float) -> dict[str, Any]:
        """The figures that a simulated and a modelled result share."""
        return {
            "cycles": self.cycles,
            "cycles_per_token": round(self.cycles / tokens, 2),
            "tokens_per_s": round(tokens * clock_mhz * 1e6 / self.cycles, 1),
            "bytes_read_per_token": round(self.reads * self.compiled.build.port_bytes / tokens, 1),
            "prefill": self.phase("prefill"),
            "decode": self.phase("decode"),
        }


def model_run(compiled: Compiled, job: Job, timing: MemoryTiming, picker: Picker) -> TimedRun:
    """The cycle model's. It finds every argmax to be zero, so those are the drafts that it accepts."""
    timed, memory = TimedRun(compiled), job.host_bytes.copy()

    def start(steps: list[Step]) -> None:
        issued = walk(compiled.build, compiled.program, memory, job.base, picker)
        played = play(
            compiled.build, issued, MemoryModel(timing.latency, timing.jitter, timing.stall_percent), Latencies()
        )
        timed.add(steps, round(played.cycles), round(played.reads), round(played.writes), played.timeline)

    job.drive(memory, start)
    return timed
