"""Runs a job on the exact model, and on the RTL beside it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...compiler.images.job import Decoded, Job, Step
from ...compiler.pipeline import Compiled
from ...compiler.printing import instruction_text
from ...hw.core.chip import DONE_RESPONSE
from ...hw.core.instructions import ELEMENT_BYTES, FIRST_INSTRUCTION, Store
from ...hw.core.scratchpad import row_stride
from ...hw.core.timeline import TIMELINE
from ...hw.formats.blocks import Floats
from ...models.exact.core.program import execute
from ...models.exact.core.storage import Storage, sparse_memory
from ...sim.chip.memory import MemoryTiming
from ...sim.core.differences import first_difference
from ...sim.core.simulation import SimulationError, Write, powered
from ...sim.core.simulator import Simulator
from ...toolchain.process import run_together, stop_if_abandoned
from ...toolchain.progress import Progress
from .timed_runs import TimedRun

Segments = dict[int, np.ndarray]


@dataclass
class ExactRun:
    """`outputs` has each layer's output, by sequence and position. `starts` are the host's bytes at each start.

    `saturations` go by the names of their instructions, with the earliest first.
    """

    sequences: list[Decoded] = field(default_factory=list)
    outputs: dict[tuple[int, int], list[Floats]] = field(default_factory=dict)
    starts: list[np.ndarray] = field(default_factory=list)
    saturations: Counter[str] = field(default_factory=Counter)
    memory: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))


def run_exactly(compiled: Compiled, fixed: Segments, job: Job) -> ExactRun:
    memory, run = sparse_memory(fixed | {job.base: job.host_bytes}), ExactRun()
    run.memory, stride = memory[job.base :], row_stride(compiled.build.tokens, compiled.build.scratch_ports)

    def start(steps: list[Step]) -> None:
        run.starts.append(run.memory.copy())
        storage, step, counted = Storage(compiled.build, memory), 0, 0
        for place, instruction, registers in execute(storage):
            line = compiled.lines[place - FIRST_INSTRUCTION]
            step += line.ends_step
            if storage.saturations > counted:
                run.saturations[line.name] += storage.saturations - counted
                counted = storage.saturations
            if isinstance(instruction, Store) and registers.x + instruction.offset == job.awaited:
                job.hear()
            if line.shows:
                stop_if_abandoned()
                span, rows = line.shows.span, steps[step].rows
                first = compiled.addresses[span.buffer] + span.start
                values = storage.read(
                    np.arange(first, first + span.stop - span.start).reshape(-1, stride).T[: len(rows)]
                ).values()
                for row, output in zip(rows, values.reshape(len(rows), -1), strict=True):
                    run.outputs[row] = [
                        *run.outputs.get(row, [])[: line.shows.layer],
                        output[: compiled.image.network.hidden],
                    ]
        # With the host's later writes included, this start can be repeated without the host.
        run.starts[-1][job.late_bytes] = run.memory[job.late_bytes]

    run.sequences = job.drive(run.memory, start)
    return run


@dataclass(frozen=True)
class SimulatedRun:
    """`difference` names the first thing in which the RTL left its exact model."""

    exact: ExactRun
    sequences: list[Decoded]
    timed: TimedRun
    difference: str | None


def run_rtl(
    compiled: Compiled,
    fixed: Segments,
    job: Job,
    simulator: Simulator,
    timing: MemoryTiming,
    seed: int,
    progress: Progress,
    exact_job: Job | None = None,
) -> SimulatedRun:
    """Runs the job on the RTL and on the exact model.

    A job whose host chooses tokens can run only once, so it needs a second copy, `exact_job`.
    """
    timed, answers, failures = TimedRun(compiled), list[int](), list[SimulationError]()

    def awaited() -> list[range]:
        return [] if job.awaited is None else [range(job.awaited, job.awaited + ELEMENT_BYTES)]

    def hear(_: Write) -> list[range]:
        job.hear()
        return awaited()

    def simulate() -> tuple[list[Decoded], np.ndarray]:
        with powered(simulator, fixed | {job.base: job.host_bytes}, timing, seed) as core:

            def start(steps: list[Step]) -> None:
                progress("simulating" if awaited() else f"simulating {sum(len(step.rows) for step in steps):,} tokens")
                try:
                    run = core.run(timeline=True, watch=awaited(), on_write=hear) if not failures else None
                except SimulationError as error:
                    failures.append(error)
                    run = error.run
                if run:
                    answers.append(run.answer)
                    timed.add(steps, run.cycles, run.reads, run.writes, run.timeline.astype(TIMELINE))

            return job.drive(core.memory[job.base :], start), core.memory[job.base :].copy()

    jobs: list[Any] = [simulate, lambda: run_exactly(compiled, fixed, exact_job or job)]
    (sequences, memory), exact = run_together(jobs)
    wrong = np.flatnonzero(memory != exact.memory)
    if not (len(wrong) or failures) and set(answers) == {DONE_RESPONSE}:
        return SimulatedRun(exact, sequences, timed, None)

    progress("looking for the first instruction that differs")
    for host_bytes in exact.starts:
        if found := first_difference(
            replace(simulator, build=compiled.build), fixed | {job.base: host_bytes}, timing, seed
        ):
            name = compiled.lines[found.step - FIRST_INSTRUCTION].name
            text = f"{name}, instruction {found.step} and command {found.number:,} of the run, {found.symptom}"
            if failures:
                raise SimulationError(f"{failures[0]}. {text}: {instruction_text(found.instruction)}", failures[0].run)
            return SimulatedRun(exact, sequences, timed, text)
    if failures:
        raise failures[0]
    place = job.describe(int(wrong[0])) if len(wrong) else "the answer"
    return SimulatedRun(exact, sequences, timed, f"no instruction that ran differs, but {place} does")
