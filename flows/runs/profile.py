"""Where a run's cycles went."""

from dataclasses import dataclass

import numpy as np

from ...hw.core.instructions import FIRST_INSTRUCTION, Engine
from .critical_path import STATES
from .timed_runs import TimedRun

UNITS = ("vector", "mac", "kda", "attnres", "port reads", "port writes")
_COMPUTING = {Engine.VECTOR: "vector", Engine.MATRIX: "mac", Engine.KDA: "kda", Engine.ATTNRES: "attnres"}
_UNIT_OF = _COMPUTING | {Engine.WEIGHTS: "port reads", Engine.LOAD: "port reads", Engine.STORE: "port writes"}
_MOST_SPANS = 2000


@dataclass(frozen=True)
class StepCycles:
    """The cycles per token that an operation or a part spent on the critical path, by their cause."""

    name: str
    total: float
    cycles: dict[str, float]


@dataclass(frozen=True)
class Span:
    """The cycles from `start` up to `end`, counted from the start of the timeline's step."""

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


def busy_cycles(run: TimedRun) -> dict[str, float]:
    port = {"port reads": run.totals.reads, "port writes": run.totals.writes}
    return {name: float(run.working[engine]) for engine, name in _COMPUTING.items()} | port


def utilization(run: TimedRun) -> dict[str, float]:
    busy, totals = busy_cycles(run), run.totals
    shares = {name: busy[name] / totals.cycles for name in _COMPUTING.values()}
    return shares | {"port": (totals.reads + totals.writes) / totals.cycles}


def profile(run: TimedRun, tokens: int) -> Profile:
    lines, places, totals = run.compiled.lines, run.timeline["step"] - FIRST_INSTRUCTION, run.totals
    charged, states, starts, ends = run.charges
    cells, cycles = places[charged] * len(STATES) + states, (ends - starts) * run.weights[charged]
    by_line = np.bincount(cells, cycles, len(lines) * len(STATES)).reshape(len(lines), -1)
    used = np.bincount(places).nonzero()[0].tolist()
    # The schedule mixes the parts, so they take the graph's order. The program's own control comes last.
    names = dict.fromkeys(lines[at].part for at in used)
    order = dict.fromkeys([*(node.part for node in run.compiled.graph.nodes), *names])
    steps, parts = [lines[at].name for at in used], [lines[at].part for at in used]
    middle = [at for at, step in enumerate(run.steps) if step.rows]
    middle = middle[len(middle) // 2]
    (first, _), (last, _) = run.ends[middle : middle + 2]
    in_step = np.stack([places[charged], starts, ends], axis=1)[(starts < last) & (first < ends)]
    on_path = [(lines[at].part, start, end) for at, start, end in in_step.tolist()]

    busy, shares = busy_cycles(run), utilization(run)
    shown = run.timeline.compress((run.timeline["finished"] >= first) & (run.timeline["valid"] < last))
    commands = zip(shown["engine"].tolist(), shown["valid"].tolist(), (shown["finished"] + 1).tolist(), strict=True)
    return Profile(
        first_token_cycles=totals.first_step,
        steps=_summed(list(dict.fromkeys(steps)), steps, by_line[used], tokens),
        parts=_summed([part for part in order if part in names], parts, by_line[used], tokens),
        units={name: round(cycles / tokens, 2) for name, cycles in busy.items()},
        utilization={name: round(share, 4) for name, share in shares.items()},
        limiting=max(shares, key=lambda name: shares[name]),
        timeline_position=run.steps[middle].rows[0][1],
        timeline_cycles=last - first,
        part_spans=_joined(on_path, first, last),
        unit_spans=_joined([(_UNIT_OF[engine], start, end) for engine, start, end in commands], first, last),
    )


def _summed(names: list[str], owners: list[str], cycles: np.ndarray, tokens: int) -> tuple[StepCycles, ...]:
    """Adds up the rows of `cycles` by name. `owners` has the name that each row belongs to."""
    sums, numbers = np.zeros((len(names), len(STATES))), {name: at for at, name in enumerate(names)}
    np.add.at(sums, [numbers[each] for each in owners], cycles)
    return tuple(
        StepCycles(
            name,
            round(sum(own) / tokens, 2),
            {state: each and round(each / tokens, 2) for state, each in zip(STATES, own, strict=True)},
        )
        for name, own in zip(names, sums.tolist(), strict=True)
    )


def _joined(spans: list[tuple[str, int, int]], first: int, last: int) -> tuple[Span, ...]:
    """Cuts spans to the step, and joins them across any gap that is too short to draw."""
    joined, gap = list[tuple[str, int, int]](), (last - first) // _MOST_SPANS
    for name, start, end in sorted(spans):
        start, end = max(start, first) - first, min(end, last) - first
        if end > start and joined and joined[-1][0] == name and start <= joined[-1][2] + gap:
            joined[-1] = name, joined[-1][1], max(end, joined[-1][2])
        elif end > start:
            joined.append((name, start, end))
    return tuple(Span(*each) for each in joined)
