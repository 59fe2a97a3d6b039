"""A run's profile for a terminal: tables of where the cycles go, and a timeline of one position."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import RenderableType

from ..flows.profile import STATES, UNITS, Profile, Span, StepCycles
from .tables import table

_SHADES = " ░▒▓█"
_COLUMNS = 60


def profile_parts(profile: Profile) -> Iterator[RenderableType]:
    yield "Cycles per token that the vector engine spends computing, or waiting for each thing:"
    yield _cycles_table("step", [(f"{at} {step.name}", step) for at, step in enumerate(profile.steps)])
    yield _cycles_table("part", [(part.name, part) for part in profile.parts])
    total = sum(part.total for part in profile.parts)
    rows = ((name, f"{cycles:,.1f}", f"{cycles / total:.0%}") for name, cycles in profile.units.items())
    yield table(("unit", "busy cycles per token", "share"), rows, numbers=(1, 2))
    yield f"The first token, which loads what the chip keeps, takes {profile.first_token_cycles:,} cycles."
    yield f"Timeline of position {profile.timeline_position}, {profile.timeline_cycles:,} cycles; darker is busier:"
    for names, spans in (([part.name for part in profile.parts], profile.part_spans), (UNITS, profile.unit_spans)):
        yield ""
        yield from (f"{name:16}|{_bar(name, spans, profile.timeline_cycles)}|" for name in names)


def _cycles_table(heading: str, rows: Sequence[tuple[str, StepCycles]]) -> RenderableType:
    states = [state for state in STATES if any(row.cycles[state] >= 0.05 for _, row in rows)]

    def figure(cycles: float) -> str:
        return f"{cycles:,.{int(cycles < 100)}f}" * (cycles >= 0.05)

    cells = ((name, figure(row.total), *(figure(row.cycles[state]) for state in states)) for name, row in rows)
    return table(
        (heading, "total", *(state.replace(" ", "\n") for state in states)), cells, numbers=range(1, len(states) + 2)
    )


def _bar(name: str, spans: Sequence[Span], cycles: int) -> str:
    busy = np.zeros(cycles)
    for span in spans:
        busy[span.start : span.end] += span.name == name
    shares = (part.mean() for part in np.array_split(busy, min(_COLUMNS, cycles)))
    return "".join(_SHADES[int(np.ceil(share * (len(_SHADES) - 1)))] for share in shares)
