"""The main figures of many systems at once, for curves and sweeps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from ...hw.technology.systems import DEGREES
from ...inputs.errors import InputError
from ...models.systems.figures import Figures
from ...models.systems.layouts import Ranking, fastest, with_layouts
from ...models.systems.points import Points, Served, System
from .assembly import Assembler
from .calibration_files import CalibrationSource, open_calibration
from .models import Source, open_census

_POINTS_AT_ONCE = 1 << 13
_LAYOUT_KEYS = ("count", "nodes", *DEGREES)


@dataclass(frozen=True, slots=True)
class Layout:
    count: int
    nodes: int
    tp: int
    pp: int
    dp: int
    ep: int
    cp: int

    def __str__(self) -> str:
        return " ".join(f"{name}={getattr(self, name)}" for name in DEGREES if getattr(self, name) > 1) or "tp=1"


@dataclass(frozen=True, kw_only=True, slots=True)
class SystemScore:
    """Modelled. Times are expected values but for the bounds, and hold as if the system fitted even where it does not.

    `tokens_per_s`, `watts` and `silicon_mm2` are the whole system's, and `missing_gb` the fullest device's. Power and
    dollars are those of decoding, with no prompts.
    """

    layout: Layout
    batch: int
    context: int
    step_ms: float
    bound_ms: float
    tokens_per_s: float
    tokens_per_s_per_user: float
    first_token_ms: float
    fits: bool
    missing_gb: float
    watts: float
    joules_per_token: float
    silicon_mm2: float | None = None
    first_token_bound_ms: float = 0
    dollars_per_hour: float = 0
    dollars_per_million_tokens: float = 0


def score_systems(
    model: Source, points: Iterable[Mapping[str, Any]], *, calibration: CalibrationSource = None
) -> list[SystemScore | InputError]:
    """A point has a `device` and any keys of `estimate`. One that is not valid gives its error in place of a score."""
    return ranked_scores(model, points, calibration, fastest)


def ranked_scores(
    model: Source, points: Iterable[Mapping[str, Any]], calibration: CalibrationSource, ranking: Ranking
) -> list[SystemScore | InputError]:
    """Scores points as `score_systems` does, but chooses each one's layout by `ranking`."""
    census, fitted, waiting = open_census(model), open_calibration(calibration), iter(points)
    results: list[SystemScore | InputError] = []
    while some := list(islice(waiting, _POINTS_AT_ONCE)):
        assembler, outcomes, systems = Assembler(census, fitted), dict[int, SystemScore | InputError](), {}
        for at, point in enumerate(some):
            keys = dict(point)
            try:
                systems[at], _ = assembler.assemble(keys.pop("device", None), keys)
            except InputError as error:
                outcomes[at] = error.with_traceback(None)
        outcomes |= zip(systems, scores_of(list(systems.values()), ranking), strict=True)
        results += (outcomes[at] for at in range(len(some)))
    return results


def scores_of(systems: Sequence[System], ranking: Ranking = fastest) -> list[SystemScore]:
    by_model: dict[Served, list[int]] = {}
    for at, system in enumerate(systems):
        by_model.setdefault(system.model, []).append(at)
    scores: dict[int, SystemScore] = {}
    for places in by_model.values():
        scores |= zip(places, scores_at(with_layouts([systems[at] for at in places], ranking)), strict=True)
    return [scores[at] for at in range(len(systems))]


def layouts_at(points: Points) -> list[Layout]:
    return [Layout(*row) for row in np.array([getattr(points.layout, name) for name in _LAYOUT_KEYS], int).T.tolist()]


def scores_at(points: Points) -> list[SystemScore]:
    figures = Figures(points)
    columns = {
        "batch": points.params.batch.astype(int),
        "context": points.params.context.astype(int),
        "fits": figures.missing_gb == 0,
        **{each.name: getattr(figures, each.name) for each in fields(SystemScore) if each.type is float},
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        SystemScore(layout=layout, silicon_mm2=area * layout.count or None, **dict(zip(columns, row, strict=True)))
        for layout, area, row in zip(layouts_at(points), points.hardware.area_mm2.tolist(), rows, strict=True)
    ]
