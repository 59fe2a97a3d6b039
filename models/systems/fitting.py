"""Fits a calibration to measured steps: least squares on their logarithms, with each factor drawn towards 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.technology.assumptions import Efficiencies
from .calibration import NAMES, Calibration, as_values, scaled
from .layouts import with_layouts
from .passes import decode_pass
from .points import Columns, Indices, System, Values
from .timing import Work

# How far a measurement is expected to lie from the model, and each kind of group's factors from 1, as logarithms. Few
# are let vary below the top: a table has far fewer rows than there could be factors.
NOISE = 0.05
SPREADS: dict[str, dict[str, float]] = {
    "all": dict.fromkeys(NAMES, 0.6),
    "family": {"layer_us": 0.6, "token_ns": 0.5, "expert_efficiency": 0.4},
    "device": {"layer_us": 0.05, "network_us": 0.4},
    "engine": {"layer_us": 0.07, "token_ns": 0.4, "expert_efficiency": 0.5, "exchange_factor": 0.15},
}
_STEP = 1e-5


@dataclass(frozen=True)
class Measured:
    """`system`'s own efficiencies are not used."""

    system: System
    groups: Sequence[str]
    seconds: float


class Fit:
    """A table, ready to be fitted whole or with rows left out."""

    def __init__(self, rows: Sequence[Measured]) -> None:
        self._start = Efficiencies()
        self._logs = np.log([row.seconds for row in rows])
        groups = dict.fromkeys(group for row in rows for group in row.groups)
        self._factors = [(group, name) for group in groups for name in SPREADS[group.split()[0]]]
        self._columns = np.array([NAMES.index(name) for _, name in self._factors])
        self._spreads = np.array([SPREADS[group.split()[0]][name] for group, name in self._factors])
        self._reach = np.array([[group in row.groups for group, _ in self._factors] for row in rows]) * self._spreads
        self._work: list[tuple[Indices, Work]] = []
        for model in dict.fromkeys(row.system.model for row in rows):
            places = np.flatnonzero([row.system.model is model for row in rows])
            points = with_layouts([rows[place].system for place in places.tolist()])
            self._work.append((places, Work.of(points, decode_pass(points))))

    def calibration(self, sources: tuple[str, ...]) -> Calibration:
        factors: dict[str, dict[str, float]] = {}
        for (group, name), log in zip(self._factors, self._solve(np.array([], np.intp)) * self._spreads, strict=True):
            factors.setdefault(group, {})[name] = round(float(np.exp(log)), 4)
        return Calibration(self._start, factors, sources)

    def unseen_seconds(self, folds: Sequence[int]) -> Values:
        """Each row's time by a fit that saw no row of its fold."""
        seconds = np.zeros(len(folds))
        for fold in set(folds):
            left_out = np.flatnonzero(np.array(folds) == fold)
            seconds[left_out] = np.exp(self._predict(self._shifts(self._solve(left_out))))[left_out]
        return seconds

    def _shifts(self, scores: Values) -> Values:
        """The logarithm of each row's factors, from each factor's in spreads."""
        return (self._reach * scores) @ np.eye(len(NAMES))[self._columns]

    def _predict(self, shifts: Values) -> Values:
        """`shifts` may have a leading axis of trials."""
        efficiencies, logs = scaled(as_values(self._start), np.exp(shifts)), np.zeros(shifts.shape[:-1])
        for places, work in self._work:
            columns = {name: efficiencies[..., places, at] for at, name in enumerate(NAMES)}
            logs[..., places] = np.log(work.seconds(Columns.named(columns)))
        return logs

    def _solve(self, left_out: Indices) -> Values:
        from scipy.optimize import least_squares  # slow to import, and only a fit needs it

        kept = np.delete(np.arange(len(self._logs)), left_out)

        def misses(scores: Values) -> Values:
            return (self._predict(self._shifts(scores)) - self._logs)[kept] / NOISE

        def residuals(scores: Values) -> Values:
            # Past about one NOISE a miss counts less than its square, so one odd row cannot drag the rest along.
            miss = misses(scores)
            return np.concatenate([miss * np.sqrt(2 / (1 + np.hypot(1, miss))), scores])

        def jacobian(scores: Values) -> Values:
            steps = _STEP * np.eye(len(NAMES) + 1, len(NAMES), -1)[:, None]
            here, *moved = self._predict(self._shifts(scores) + steps)
            slopes = (np.array(moved) - here).T[kept] / (_STEP * NOISE)
            root = np.hypot(1, (here - self._logs)[kept] / NOISE)
            softening = np.sqrt((1 + root) / 2) / root
            return np.vstack([softening[:, None] * slopes[:, self._columns] * self._reach[kept], np.eye(len(scores))])

        return least_squares(residuals, np.zeros(len(self._factors)), jacobian, method="lm", ftol=1e-7).x  # pyright: ignore[reportArgumentType]
