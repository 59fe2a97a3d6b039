"""Charges each cycle of a timeline to the command on the critical path, and to what held that up."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..hw.core.instructions import Engine
from ..hw.core.timeline import Activity

# `computing` is the vector engine's work. `earlier step` is the latency of a result, and `full queue` is time in which
# the sequencer had not yet dispatched the command.
STATES: tuple[str, ...] = ("computing", "memory", "mac", "kda", "attnres", "earlier step", "full queue")
_STATE_OF = dict.fromkeys(Engine, "memory")
_STATE_OF |= {Engine.VECTOR: "computing", Engine.MATRIX: "mac", Engine.KDA: "kda", Engine.ATTNRES: "attnres"}


class Charge(NamedTuple):
    command: int
    state: str
    start: int
    end: int


def critical_path(timeline: np.ndarray, cycles: int) -> Iterator[Charge]:
    """From the end backwards. A command was let start by the latest finish, or by its engine's last command."""
    engines, valid, taken, finished = (timeline[name].tolist() for name in ("engine", "valid", "taken", "finished"))
    starved, by_finish = (
        timeline["activity"][:, Activity.AWAITING_MEMORY].tolist(),
        np.argsort(finished, kind="stable").tolist(),
    )
    finishes, before, latest = [finished[at] for at in by_finish], list[int](), dict[int, int]()
    for at, engine in enumerate(engines):
        before.append(latest.get(engine, -1))
        latest[engine] = at
    at, end = by_finish[-1], cycles
    while True:
        state, start, last = _STATE_OF[engines[at]], valid[at], min(end, taken[at] + 1)
        waited = min(starved[at], last - start) * (state != "memory")
        if end > last:
            yield Charge(at, "memory" if state == "memory" else "earlier step", last, end)
        if last > start + waited:
            yield Charge(at, state, start + waited, last)
        if waited > 0:
            yield Charge(at, "memory", start, start + waited)
        done = bisect_left(finishes, start) - 1
        causes = [(finishes[done] + 1, by_finish[done])] * (done >= 0) + [(taken[before[at]] + 1, before[at])] * (
            before[at] >= 0
        )
        end, cause = max(causes, default=(0, -1))
        if (end := min(end, start)) < start:
            yield Charge(at, "full queue", end, start)
        if (at := cause) < 0:
            return
