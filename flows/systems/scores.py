"""The main figures of many systems at once, for curves and sweeps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...hw.technology.systems import DEGREES
from ...inputs.errors import InputError
from ...models.systems.layouts import with_layouts
from ...models.systems.memory import missing_bytes
from ...models.systems.passes import decode_pass, tokens_per_step
from ...models.systems.points import Points, Served, System
from ...models.systems.power import part_watts
from ...models.systems.prompts import Prompt
from ...models.systems.timing import Work, total
from .assembly import Assembler
from .calibration_files import CalibrationSource, open_calibration
from .devices import DieDevice
from .models import Source, open_model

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
    """Modelled. Times are expected values but for `bound_ms`, and hold as if the system fitted even where it does not.

    `tokens_per_s`, `watts` and `silicon_mm2` are the whole system's, and `missing_gb` the fullest device's.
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


def score_systems(
    model: Source, points: Iterable[Mapping[str, Any]], *, calibration: CalibrationSource = None
) -> list[SystemScore | InputError]:
    """A point has a `device` and any keys of `estimate`. One that is not valid gives its error in place of a score."""
    census, fitted, waiting = open_model(model), open_calibration(calibration), iter(points)
    results: list[SystemScore | InputError] = []
    while some := list(islice(waiting, _POINTS_AT_ONCE)):
        assembler, outcomes = Assembler(census, fitted), dict[int, SystemScore | InputError]()
        systems, areas = dict[int, System](), list[float | None]()
        for at, point in enumerate(some):
            keys = dict(point)
            try:
                systems[at], device = assembler.assemble(keys.pop("device", None), keys)
                areas.append(device.die.area_mm2 if isinstance(device, DieDevice) else None)
            except InputError as error:
                outcomes[at] = error.with_traceback(None)
        outcomes |= zip(systems, scores_of(list(systems.values()), areas), strict=True)
        results += (outcomes[at] for at in range(len(some)))
    return results


def scores_of(systems: Sequence[System], die_areas: Sequence[float | None] | None = None) -> list[SystemScore]:
    by_model: dict[Served, list[int]] = {}
    for at, system in enumerate(systems):
        by_model.setdefault(system.model, []).append(at)
    scores: dict[int, SystemScore] = {}
    for places in by_model.values():
        areas = [die_areas[at] if die_areas else None for at in places]
        scores |= zip(places, scores_at(with_layouts([systems[at] for at in places]), areas), strict=True)
    return [scores[at] for at in range(len(systems))]


def scores_at(points: Points, die_areas: Sequence[float | None]) -> list[SystemScore]:
    seconds, ideal = Work.of(points, decode_pass(points)).seconds(), Work.of(points, decode_pass(points, ideal=True))
    per_user, missing = tokens_per_step(points) / seconds, missing_bytes(points)
    watts, batch = total(part_watts(ideal, seconds).values()), points.params.batch
    columns = {
        "batch": batch.astype(int),
        "context": points.params.context.astype(int),
        "step_ms": 1000 * seconds,
        "bound_ms": 1000 * ideal.bound_seconds(),
        "tokens_per_s": per_user * batch,
        "tokens_per_s_per_user": per_user,
        "first_token_ms": 1000 * total(Prompt.of(points).part_seconds().values()),
        "fits": missing == 0,
        "missing_gb": missing / 1e9,
        "watts": watts,
        "joules_per_token": watts / (per_user * batch),
    }
    layouts = np.array([getattr(points.layout, name) for name in _LAYOUT_KEYS], int).T.tolist()
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        SystemScore(
            layout=Layout(*layout), silicon_mm2=area and area * layout[0], **dict(zip(columns, row, strict=True))
        )
        for layout, area, row in zip(layouts, die_areas, rows, strict=True)
    ]
