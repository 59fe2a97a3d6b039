"""Turns the instructions that a program runs into the cycle model's tables."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import COMPUTING, FIRST_INSTRUCTION, MOST_UNFINISHED, Engine, Instruction, Op, Scalar
from ....hw.core.timeline import NEVER
from ...compiling import compiled
from ...exact.core.storage import Values
from .state import ENGINES, NO_JOB, SEQUENCER, Job, Jobs, Works, dtype_of
from .walk import Trace
from .work import Work, deciding_bits, work_of

# From so many works of one instruction on, it is quicker to find them all at once, with arrays.
_FEWEST_FOR_ARRAYS = 5
# How many of an engine's latest jobs are remembered. No queue is as deep.
_HISTORY = 64


def tables(build: Build, trace: Trace) -> tuple[Any, Any]:
    """Arrays of the `Job` of each instruction that was run, and of the `Work` that they name."""
    masks, alike = np.array([deciding_bits(build, each) for each in trace.program]), _first_alike(trace.program)
    values = trace.values & masks.take(trace.indices, axis=0)
    cases, case_of = _distinct(np.vstack([alike[trace.indices], values.T]))
    works: Any = _works(build, trace, cases)
    jobs: Any = np.zeros(len(case_of), dtype_of(Job))
    jobs["step"], jobs["work"] = trace.indices + FIRST_INSTRUCTION, case_of
    program = np.array([(*each.waits, SEQUENCER if each.engine is None else each.engine) for each in trace.program])
    _link(jobs, works, program, build.queue_depths, np.full((ENGINES, _HISTORY), NO_JOB), np.zeros(ENGINES, int))
    _pair(jobs, works["fills"][case_of] > 0, works["drains"][case_of] > 0)
    return jobs, works


def _first_alike(program: Sequence[Instruction]) -> np.ndarray:
    """For each instruction, the first that has the same work. A scalar one's follows from its operation."""
    firsts = dict[Op, int]()
    return np.array([firsts.setdefault(each.op, at) if type(each) is Scalar else at for at, each in enumerate(program)])


def _distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns in order, and the number of each column among them. `np.unique` takes ten times as long."""
    order = np.lexsort(columns[::-1])
    ordered, numbers = columns.take(order, axis=1), np.empty(len(order), int)
    is_new = np.concatenate([[True], (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)])
    numbers[order] = is_new.cumsum() - 1
    return ordered[:, is_new], numbers


def _works(build: Build, trace: Trace, cases: np.ndarray) -> np.ndarray:
    """Gives the record of each case's work. A column of `cases` is an instruction's index and its four values."""
    table, values = np.empty((cases.shape[1], len(Work().flat())), np.int64), cases[1:].T.tolist()
    bounds = np.searchsorted(cases[0], range(len(trace.program) + 1)).tolist()
    for each, (start, stop) in zip(trace.program, pairwise(bounds), strict=True):
        if stop - start >= _FEWEST_FOR_ARRAYS and each.engine in COMPUTING:
            for field, own in enumerate(work_of(build, each, Values(*cases[1:, start:stop])).flat()):
                table[start:stop, field] = own
        else:
            for at in range(start, stop):
                table[at] = work_of(build, each, Values(*values[at])).flat()
    return table.view(dtype_of(Work)).ravel()


@compiled
def _link(
    jobs: Jobs, works: Works, program: np.ndarray, depths: tuple[int, ...], history: np.ndarray, counts: np.ndarray
) -> None:
    """Finds the jobs that each depends on. A row of the `program` is an instruction's waits, and then its engine."""
    for at in range(len(jobs)):
        job, instruction = jobs[at], program[jobs[at].step - FIRST_INSTRUCTION]
        job.engine, job.rounds, job.following = instruction[ENGINES], works[job.work].rounds, NO_JOB
        job.dispatched = job.valid = job.taken = job.finished = NEVER
        for other in range(ENGINES):
            wait = instruction[other]
            job.needs[other] = (
                history[other, (counts[other] - 1 - wait) % _HISTORY] if wait < MOST_UNFINISHED else NO_JOB
            )
        if job.engine != SEQUENCER:
            latest, count = history[job.engine], counts[job.engine]
            job.frees_slot = latest[(count - depths[job.engine]) % _HISTORY]
            job.frees_count = latest[(count - MOST_UNFINISHED) % _HISTORY]
            if count:
                jobs[latest[(count - 1) % _HISTORY]].following = at
            latest[count % _HISTORY], counts[job.engine] = at, count + 1


def _pair(jobs: np.ndarray, fills: np.ndarray, drains: np.ndarray) -> None:
    """The ring and the state queues are first in, first out, so each transfer goes with the user that has its turn."""
    jobs["serves"], engines = np.arange(len(jobs)), jobs["engine"].copy()
    for mover, user, uses in (
        (Engine.WEIGHTS, Engine.MATRIX, drains),
        (Engine.LOAD, Engine.KDA, drains),
        (Engine.STORE, Engine.KDA, fills),
    ):
        jobs["serves"][(engines == mover) & fills] = np.flatnonzero((engines == user) & uses)
    jobs["members"] = np.bincount(jobs["serves"], minlength=len(jobs))
