"""What is particular to a sweep of systems: its figures, and how its aims choose each point's layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...hw.technology.systems import DEGREES
from ...models.systems.figures import Figures
from ...models.systems.layouts import Ranking
from ...models.systems.points import Values
from ..systems.scores import SystemScore
from .metrics import METRICS, Constraint
from .ranges import Value

_RENAMED = {"power_w": "watts", "energy_j_per_token": "joules_per_token", "area_mm2": "silicon_mm2"}
# Every layout of a point has the same of these.
_FIXED = ("devices", "area_mm2")
_DEVICES_PER_EFFORT = 32


def ranking_of(objectives: Sequence[str], constraints: Sequence[Constraint]) -> Ranking:
    """Ranks layouts by how near they are to the constraints, then by each objective in turn, and then by speed."""

    def ranking(figures: Figures) -> list[Values]:
        def column(metric: str) -> Values:
            return getattr(figures, _RENAMED.get(metric, metric))

        limits = [each for each in constraints if each.metric not in (*_FIXED, "missing_gb")]
        shortfall = sum((each.shortfall(column(each.metric)) for each in limits), np.zeros_like(figures.step_ms))
        signs = {name: -1 if METRICS["system"][name].more_is_better else 1 for name in objectives if name not in _FIXED}
        return [shortfall, *(sign * column(name) for name, sign in signs.items()), figures.step_ms]

    return ranking


def figures_of(score: SystemScore) -> dict[str, Any]:
    figures = {name: getattr(score, _RENAMED.get(name, name)) for name in METRICS["system"] if name != "devices"}
    # Arrays of other lengths round the last bits otherwise, and a result must not depend on its neighbours.
    rounded = {name: each and float(f"{each:.7g}") for name, each in figures.items()}
    return rounded | {"devices": score.layout.count, "layout": str(score.layout)}


def effort_of(point: Mapping[str, Value]) -> int:
    """Estimates the work of scoring a point, where a small system is 1.

    More devices have more layouts to try, unless the point states its layout.
    """
    count = point.get("count")
    is_searched = sum(name in point for name in DEGREES[:3]) < 2
    return 1 + count // _DEVICES_PER_EFFORT if is_searched and isinstance(count, int) and count > 0 else 1
