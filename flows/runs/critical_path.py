"""Charges each cycle of a timeline to the command on the critical path, and to what held that up."""

from typing import NamedTuple

import numpy as np

from ...hw.core.instructions import COMPUTING, Engine
from ...hw.core.timeline import Activity

# `computing` is the vector engine's work. `earlier step` is the latency of a result, and `full queue` is time in which
# the sequencer had not yet dispatched the command.
STATES: tuple[str, ...] = ("computing", "memory", "mac", "kda", "attnres", "earlier step", "full queue")
_STATE_OF = dict.fromkeys(Engine, "memory")
_STATE_OF |= {Engine.VECTOR: "computing", Engine.MATRIX: "mac", Engine.KDA: "kda", Engine.ATTNRES: "attnres"}


class Charges(NamedTuple):
    """Each charge's command, its place in `STATES`, and its cycles from `starts` up to `ends`."""

    commands: np.ndarray
    states: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def critical_path(timeline: np.ndarray, cycles: int, *, bypasses: bool) -> Charges:
    """From the end backwards. In a core that `bypasses`, a finish can let a command start in the same cycle."""
    causes, allowed = _causes(timeline, bypasses)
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
    return Charges(*charges[:, charges[3] > charges[2]])


def _causes(timeline: np.ndarray, bypasses: bool) -> tuple[np.ndarray, np.ndarray]:
    """The command that let each one start, or -1, and from when: the latest to finish, or its engine's last."""
    start, before = timeline["valid"], np.full(len(timeline), -1)
    for engine in Engine:
        own = np.flatnonzero(timeline["engine"] == engine)
        before[own[1:]] = own[:-1]
    computes = np.isin(timeline["engine"], COMPUTING) & bypasses
    # These are the cycles from which each lets a command start, if that is of a computing engine.
    frees = timeline["finished"] + ~computes
    by_finish = np.argsort(frees, kind="stable")
    done = np.searchsorted(frees[by_finish], start - (bypasses & ~computes), side="right") - 1
    latest, finished = np.where(done < 0, -1, by_finish[done]), np.where(done < 0, 0, frees[by_finish[done]])
    freed = np.where(before < 0, 0, timeline["taken"][before] + 1)
    is_queued = (freed > finished) | (freed == finished) & (before > latest)
    return np.where(is_queued, before, latest), np.minimum(np.maximum(freed, finished), start)
