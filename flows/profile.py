"""Where a simulated chip's cycles went."""

from dataclasses import dataclass

import numpy as np

from ..compiler.compiler import Compiled
from ..hw.core.trace import BUSY_UNITS, Wait

# What the vector engine does in a cycle, in the order of `Wait`.
STATES: tuple[str, ...] = ("computing", "memory", "mac", "kda", "attnres", "earlier step", "full queue")
UNITS = ("vector", *BUSY_UNITS, "port reads", "port writes")


@dataclass(frozen=True)
class StepCycles:
    """Cycles per token that the vector engine spent on a step or part: `computing`, or waiting, by what for."""

    name: str
    total: float
    cycles: dict[str, float]


@dataclass(frozen=True)
class Span:
    """Cycles `start` up to `end` of the timeline's position."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Profile:
    """`steps` are in the listing's order, and `parts` add them up by sub-layer. `units` has busy cycles per token.

    The timeline is of the middle position: the spans of each part, and those in which each unit works.
    """

    first_token_cycles: int
    steps: tuple[StepCycles, ...]
    parts: tuple[StepCycles, ...]
    units: dict[str, float]
    timeline_position: int
    timeline_cycles: int
    part_spans: tuple[Span, ...]
    unit_spans: tuple[Span, ...]


def profile(compiled: Compiled, activity: np.ndarray, tokens: int) -> Profile:
    steps, waits = activity["step"].astype(np.int64), activity["wait"].astype(np.int64)
    counts = np.bincount(steps * len(Wait) + waits, minlength=len(compiled.steps) * len(Wait)).reshape(-1, len(Wait))
    # A part's first steps may run early, so its last one gives its place.
    part_names = list(dict.fromkeys(step.part for step in reversed(compiled.steps)))[::-1]
    parts = np.array([part_names.index(step.part) for step in compiled.steps])

    def row(name: str, cycles: np.ndarray) -> StepCycles:
        each = dict(zip(STATES, (cycles / tokens).round(2).tolist(), strict=True))
        return StepCycles(name, round(int(cycles.sum()) / tokens, 2), each)

    working = (activity["busy"] >> bit & 1 == 1 for bit in range(len(BUSY_UNITS)))
    busy = dict(zip(UNITS, (waits == Wait.NOTHING, *working, activity["reads"], activity["writes"]), strict=True))
    starts = [0, *(np.flatnonzero((np.diff(steps) < 0) & (steps[1:] == 0)) + 1).tolist(), len(steps)]
    middle = slice(starts[tokens // 2], starts[tokens // 2 + 1])
    shown = parts[steps[middle]]
    return Profile(
        first_token_cycles=starts[1],
        steps=tuple(row(step.name, cycles) for step, cycles in zip(compiled.steps, counts, strict=True)),
        parts=tuple(row(name, counts[parts == index].sum(axis=0)) for index, name in enumerate(part_names)),
        units={name: round(int(flags.sum()) / tokens, 2) for name, flags in busy.items()},
        timeline_position=tokens // 2,
        timeline_cycles=len(shown),
        part_spans=tuple(span for index, name in enumerate(part_names) for span in _spans(name, shown == index)),
        unit_spans=tuple(span for name, flags in busy.items() for span in _spans(name, flags[middle])),
    )


def _spans(name: str, flags: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [Span(name, *edge) for edge in edges.tolist()]
