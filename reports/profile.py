"""A run's profile for a terminal: tables of where the cycles go, and a timeline of one step."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import RenderableType

from ..flows.runs.critical_path import STATES
from ..flows.runs.profile import UNITS, Profile, Span, StepCycles
from .tables import table
from .wording import TIMELINE_NOTE

_SHADES = " ░▒▓█"
_COLUMNS, _LONGEST = 60, 20
_LEAST_CYCLES = 0.05
_NAMES = {
    "vector": "vector engine",
    "mac": "MAC array",
    "kda": "KDA unit",
    "attnres": "AttnRes engine",
    "port": "memory port",
}


def profile_parts(profile: Profile) -> Iterator[RenderableType]:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in profile.utilization.items())
    yield f"Utilization: {shares}. The busiest, and so the limit, is the {_NAMES[profile.limiting]}."
    yield "Cycles per token on the critical path, by what they were spent on or waiting for:"
    yield _cycles_table("part", [(part.name, part) for part in profile.parts])
    longest = sorted(profile.steps, key=lambda step: -step.total)[:_LONGEST]
    # An operation that each chosen expert repeats has `{}` in place of the expert's number.
    yield _cycles_table("longest operations", [(step.name.replace("{}", "*"), step) for step in longest])
    yield f"The first step, which loads what the chip keeps, takes {profile.first_token_cycles:,} cycles."
    yield TIMELINE_NOTE
    yield f"The step at position {profile.timeline_position}, {profile.timeline_cycles:,} cycles; darker is busier:"
    for names, spans in (([part.name for part in profile.parts], profile.part_spans), (UNITS, profile.unit_spans)):
        yield ""
        yield from (f"{name:16}|{_bar(name, spans, profile.timeline_cycles)}|" for name in names)


def _cycles_table(heading: str, rows: Sequence[tuple[str, StepCycles]]) -> RenderableType:
    states = [state for state in STATES if any(row.cycles[state] >= _LEAST_CYCLES for _, row in rows)]

    def figure(cycles: float) -> str:
        return "" if cycles < _LEAST_CYCLES else f"{cycles:.1f}" if cycles < 100 else f"{cycles:,.0f}"

    cells = ((name, figure(row.total), *(figure(row.cycles[state]) for state in states)) for name, row in rows)
    return table(
        (heading, "total", *(state.replace(" ", "\n") for state in states)), cells, numbers=range(1, len(states) + 2)
    )


def _bar(name: str, spans: Sequence[Span], cycles: int) -> str:
    edges = np.linspace(0, cycles, min(_COLUMNS, cycles) + 1)
    busy = sum((np.clip(edges, span.start, span.end) for span in spans if span.name == name), np.zeros_like(edges))
    shares = np.minimum(np.diff(busy) / np.diff(edges), 1)
    return "".join(_SHADES[int(np.ceil(share * (len(_SHADES) - 1)))] for share in shares)
