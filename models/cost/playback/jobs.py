"""Turns the instructions that a program runs into the cycle model's tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import MOST_UNFINISHED, Engine, Instruction, Matrix, Op, Scalar, Transfer
from ....hw.core.latencies import Latencies
from ....hw.core.timeline import NEVER
from ...exact.core.sequencer import Issued
from ...exact.core.storage import Values
from .state import NO_JOB, SEQUENCER, Job, dtype_of
from .work import Work, work_of


def tables(build: Build, latencies: Latencies, issued: Iterable[Issued]) -> tuple[Any, Any]:
    """Arrays of the `Job` of each instruction, and of the `Work` that they name."""
    known, works, instructions, indices = dict[Any, int](), list[Work](), list[tuple[int, ...]](), list[int]()
    for place, each, values in issued:
        key = place, _telling(each, values, build.port_bytes)
        if (index := known.get(key)) is None:
            index = known[key] = len(works)
            works.append(work_of(build, latencies, each, values))
            instructions.append((place, SEQUENCER if each.engine is None else each.engine, *each.waits))
        indices.append(index)
    jobs, work_table = np.zeros(len(indices), dtype_of(Job)), np.array(works, dtype_of(Work))
    columns, own = np.array(instructions)[indices], work_table[["rounds", "fills", "drains"]][indices]
    jobs["work"], jobs["step"], jobs["engine"], jobs["rounds"] = indices, columns[:, 0], columns[:, 1], own["rounds"]
    for name in ("dispatched", "valid", "taken", "finished"):
        jobs[name] = NEVER
    _order(jobs, columns[:, 2:], build.queue_depths)
    _pair(jobs, own["fills"] > 0, own["drains"] > 0)
    return jobs, work_table


def _telling(each: Instruction, values: Values, port_bytes: int) -> Any:
    """As much of the registers as the instruction's time depends on."""
    if type(each) is Scalar:
        return each.op == Op.NEXT_EXPERT and values.y
    if type(each) is Matrix:
        return values.y, values.z
    if each.engine == Engine.WEIGHTS:
        return values.w
    return (values.x % port_bytes, values.y, values.z) if isinstance(each, Transfer) else values


def _order(jobs: np.ndarray, waits: np.ndarray, queue_depths: tuple[int, ...]) -> None:
    for engine in Engine:
        own = np.flatnonzero(jobs["engine"] == engine)
        padded = np.concatenate([np.full(MOST_UNFINISHED + 1, NO_JOB), own, [NO_JOB]])
        # The place in `padded` of the engine's latest job before each job.
        latest = np.searchsorted(own, np.arange(len(jobs))) + MOST_UNFINISHED
        wait = waits[:, engine]
        jobs["needs"][:, engine] = np.where(wait < MOST_UNFINISHED, padded[latest - wait], NO_JOB)
        for name, distance in {
            "following": -1,
            "frees_slot": queue_depths[engine],
            "frees_count": MOST_UNFINISHED,
        }.items():
            jobs[name][own] = padded[latest[own] + 1 - distance]


def _pair(jobs: np.ndarray, fills: np.ndarray, drains: np.ndarray) -> None:
    """The ring and the state queues are first in, first out, so each transfer goes with the user that has its turn."""
    jobs["serves"], engines = np.arange(len(jobs)), jobs["engine"]
    for mover, user, uses in (
        (Engine.WEIGHTS, Engine.MATRIX, drains),
        (Engine.LOAD, Engine.KDA, drains),
        (Engine.STORE, Engine.KDA, fills),
    ):
        jobs["serves"][(engines == mover) & fills] = np.flatnonzero((engines == user) & uses)
    jobs["members"] = np.bincount(jobs["serves"], minlength=len(jobs))
