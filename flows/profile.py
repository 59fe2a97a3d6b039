"""Where a run's cycles went: each is charged to the command on the critical path, and to what held that up."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..hw.core.instructions import FIRST_INSTRUCTION, Engine
from ..hw.core.timeline import Activity
from .timed_runs import TimedRun

# `computing` is the vector engine's work. `earlier step` is the latency of a result, and `full queue` is time in which
# the sequencer had not yet dispatched the command.
STATES: tuple[str, ...] = ("computing", "memory", "mac", "kda", "attnres", "earlier step", "full queue")
UNITS = ("vector", "mac", "kda", "attnres", "port reads", "port writes")
_COMPUTING = {Engine.VECTOR: "vector", Engine.MATRIX: "mac", Engine.KDA: "kda", Engine.ATTNRES: "attnres"}
_UNIT_OF = _COMPUTING | {Engine.WEIGHTS: "port reads", Engine.LOAD: "port reads", Engine.STORE: "port writes"}
_STATE_OF = {engine: _COMPUTING.get(engine, "memory") for engine in Engine} | {Engine.VECTOR: "computing"}
_MOST_SPANS = 2000


@dataclass(frozen=True)
class StepCycles:
    """Cycles per token that an operation or a part had on the critical path, by their cause."""

    name: str
    total: float
    cycles: dict[str, float]


@dataclass(frozen=True)
class Span:
    """Cycles `start` up to `end` of the timeline's step."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Profile:
    """`steps` are the program's named operations, in the listing's order, and `parts` add them up by sub-layer.

    `units` has busy cycles per token. `utilization` is the busy share of each engine and of the port, of which
    `limiting` has the highest. The timeline is of the middle step, whose first token is at `timeline_position`: the
    spans that each part has on the critical path, and those in which each unit has a command.
    """

    first_token_cycles: int
    steps: tuple[StepCycles, ...]
    parts: tuple[StepCycles, ...]
    units: dict[str, float]
    utilization: dict[str, float]
    limiting: str
    timeline_position: int
    timeline_cycles: int
    part_spans: tuple[Span, ...]
    unit_spans: tuple[Span, ...]


class _Charge(NamedTuple):
    place: int
    state: str
    start: int
    end: int


def _critical_path(timeline: np.ndarray, cycles: int) -> Iterator[_Charge]:
    """From the end backwards. What let a command start is the latest finish, or its engine's last command, before that."""
    engines, places, valid, taken, finished = (
        timeline[name].tolist() for name in ("engine", "step", "valid", "taken", "finished")
    )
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
        yield _Charge(places[at], "memory" if state == "memory" else "earlier step", last, end)
        yield _Charge(places[at], state, start + waited, last)
        yield _Charge(places[at], "memory", start, start + waited)
        done = bisect_left(finishes, start) - 1
        causes = [(finishes[done] + 1, by_finish[done])] * (done >= 0) + [(taken[before[at]] + 1, before[at])] * (
            before[at] >= 0
        )
        end, cause = max(causes, default=(0, -1))
        yield _Charge(places[at], "full queue", end := min(end, start), start)
        if (at := cause) < 0:
            return


def busy_cycles(run: TimedRun) -> dict[str, int]:
    working = np.bincount(run.timeline["engine"], run.timeline["activity"][:, Activity.WORKING], len(Engine))
    return {name: int(working[engine]) for engine, name in _COMPUTING.items()} | {
        "port reads": run.reads,
        "port writes": run.writes,
    }


def profile(run: TimedRun, tokens: int) -> Profile:
    lines, charges = (
        run.compiled.lines,
        [each for each in _critical_path(run.timeline, run.cycles) if each.end > each.start],
    )
    used = [lines[place - FIRST_INSTRUCTION] for place in np.unique(run.timeline["step"]).tolist()]
    # A part's first commands may run early, and the program's own control has no place among the parts.
    last_places = {line.part: at for at, line in enumerate(used)}
    steps = {line.name: dict.fromkeys(STATES, 0) for line in used}
    parts = {part: dict.fromkeys(STATES, 0) for part in sorted(last_places, key=lambda part: last_places[part])}
    for place, state, start, end in charges:
        line = lines[place - FIRST_INSTRUCTION]
        steps[line.name][state] += end - start
        parts[line.part][state] += end - start

    def rows(counts: dict[str, dict[str, int]]) -> tuple[StepCycles, ...]:
        return tuple(
            StepCycles(
                name,
                round(sum(own.values()) / tokens, 2),
                {state: round(each / tokens, 2) for state, each in own.items()},
            )
            for name, own in counts.items()
        )

    busy = busy_cycles(run)
    shares = {name: busy[name] / run.cycles for name in _COMPUTING.values()} | {
        "port": (run.reads + run.writes) / run.cycles
    }
    middle = [at for at, step in enumerate(run.steps) if step.rows]
    middle = middle[len(middle) // 2]
    (first, _), (last, _) = run.ends[middle : middle + 2]
    shown = run.timeline[(run.timeline["finished"] >= first) & (run.timeline["valid"] < last)]
    commands = zip(shown["engine"].tolist(), shown["valid"].tolist(), (shown["finished"] + 1).tolist(), strict=True)
    return Profile(
        first_token_cycles=run.ends[1][0],
        steps=rows(steps),
        parts=rows(parts),
        units={name: round(cycles / tokens, 2) for name, cycles in busy.items()},
        utilization={name: round(share, 4) for name, share in shares.items()},
        limiting=max(shares, key=lambda name: shares[name]),
        timeline_position=run.steps[middle].rows[0][1],
        timeline_cycles=last - first,
        part_spans=_joined(
            [Span(lines[each.place - FIRST_INSTRUCTION].part, each.start, each.end) for each in charges], first, last
        ),
        unit_spans=_joined([Span(_UNIT_OF[engine], start, end) for engine, start, end in commands], first, last),
    )


def _joined(spans: list[Span], first: int, last: int) -> tuple[Span, ...]:
    """Cut to the step, and joined across any gap that is too short to draw."""
    joined, gap = list[Span](), (last - first) // _MOST_SPANS
    for span in sorted(spans, key=lambda span: (span.name, span.start)):
        start, end = max(span.start, first) - first, min(span.end, last) - first
        if end > start and joined and joined[-1].name == span.name and start <= joined[-1].end + gap:
            joined[-1] = Span(span.name, joined[-1].start, max(end, joined[-1].end))
        elif end > start:
            joined.append(Span(span.name, start, end))
    return tuple(joined)
