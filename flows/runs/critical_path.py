"""Charges each cycle of a timeline to the command on the critical path, and to what held that up."""

from typing import NamedTuple

import numpy as np

from ...hw.core.instructions import COMPUTING, MOST_UNFINISHED, Engine
from ...hw.core.latencies import Latencies
from ...hw.core.timeline import Activity

# `computing` is the vector engine's work. `earlier step` is the latency of a result, and `full queue` is time in which
# the sequencer had not yet dispatched the command.
STATES: tuple[str, ...] = ("computing", "memory", "mac", "kda", "attnres", "earlier step", "full queue")
_STATE_OF = dict.fromkeys(Engine, "memory")
_STATE_OF |= {Engine.VECTOR: "computing", Engine.MATRIX: "mac", Engine.KDA: "kda", Engine.ATTNRES: "attnres"}
_Columns = dict[str, np.ndarray]


class Charges(NamedTuple):
    """Each charge's command, its place in `STATES`, and its cycles from `starts` up to `ends`."""

    commands: np.ndarray
    states: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def critical_path(timeline: np.ndarray, waits: np.ndarray, cycles: int, latencies: Latencies) -> Charges:
    """Walks back from the last command to finish. `waits` has a row for each command, with its instruction's waits."""
    # A field of the records is several times as quick to go over once it lies end to end.
    columns = {name: timeline[name].copy() for name in ("engine", "valid", "taken", "finished")}
    causes, allowed = _causes(columns, waits, latencies)
    at, path, earlier = len(timeline) - 1 - int(timeline["finished"][::-1].argmax()), [], causes.tolist()
    while at >= 0:
        path.append(at)
        at = earlier[at]
    commands, memory = np.array(path), STATES.index("memory")
    state = np.array([STATES.index(_STATE_OF[Engine(at)]) for at in range(len(Engine))])[timeline["engine"][commands]]
    start, allowed = timeline["valid"][commands], allowed[commands]
    end = np.concatenate([[cycles], allowed[:-1]])
    last = np.minimum(end, timeline["taken"][commands] + 1)
    waited = np.minimum(timeline["activity"][commands, Activity.AWAITING_MEMORY], last - start) * (state != memory)
    kinds = (
        (np.where(state == memory, memory, STATES.index("earlier step")), last, end),
        (state, start + waited, last),
        (memory, start, start + waited),
        (STATES.index("full queue"), allowed, start),
    )
    charges = np.concatenate([np.broadcast_arrays(commands, *kind) for kind in kinds], axis=1)
    return Charges(*charges.compress(charges[3] > charges[2], axis=1))


def _causes(timeline: _Columns, waits: np.ndarray, latencies: Latencies) -> tuple[np.ndarray, np.ndarray]:
    """Returns the command that let each one start, or -1, and the cycle from which it did."""
    start, before = timeline["valid"], np.full(len(timeline["engine"]), -1)
    for engine in Engine:
        own = np.flatnonzero(timeline["engine"] == engine)
        before[own[1:]] = own[:-1]
    freed = np.where(before < 0, 0, timeline["taken"][before] + 1)
    holder = np.maximum(_last_awaited(timeline, waits, latencies), np.where(freed == start, before, -1))
    # A command that nothing held up was dispatched late. The timeline does not say why, so the last event is blamed.
    latest, finished = _last_finished(timeline, latencies.bypasses)
    is_queued = (freed > finished) | (freed == finished) & (before > latest)
    blamed, since = np.where(is_queued, before, latest), np.minimum(np.maximum(freed, finished), start)
    return np.where(holder < 0, blamed, holder), np.where(holder < 0, since, start)


def _last_awaited(timeline: _Columns, waits: np.ndarray, latencies: Latencies) -> np.ndarray:
    """For each command, the one that it waited for until the very cycle of its start, or -1."""
    engines, found = timeline["engine"], np.full(len(timeline["engine"]), -1)
    for engine in Engine:
        own, waiting = np.flatnonzero(engines == engine), np.flatnonzero(waits[:, engine] < MOST_UNFINISHED)
        places = np.searchsorted(own, waiting) - 1 - waits[waiting, engine]
        waiting, awaited = waiting[places >= 0], own[places[places >= 0]]
        hand_over = np.array([latencies.hand_over_between(engine, other) for other in Engine])[engines[waiting]]
        is_tight = timeline["finished"][awaited] + hand_over == timeline["valid"][waiting]
        found[waiting] = np.maximum(found[waiting], np.where(is_tight, awaited, -1))
    return found


def _last_finished(timeline: _Columns, bypasses: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each command, the last one to finish before its start, or -1, and the cycle from which its result was ready.

    In a core that `bypasses`, the computing engines can use each other's results in the cycle of the finish.
    """
    computes = np.isin(timeline["engine"], COMPUTING) & bypasses
    ready = timeline["finished"] + ~computes
    by_finish = np.argsort(ready, kind="stable")
    done = np.searchsorted(ready[by_finish], timeline["valid"] - (bypasses & ~computes), side="right") - 1
    return np.where(done < 0, -1, by_finish[done]), np.where(done < 0, 0, ready[by_finish[done]])
