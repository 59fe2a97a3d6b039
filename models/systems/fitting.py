"""Fits a calibration to measured times: robust least squares on their logarithms, with each factor drawn towards 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.technology.assumptions import Efficiencies
from .calibration import NAMES, scaled
from .coverage import Timed
from .layouts import with_layouts
from .passes import decode_pass
from .points import Columns, Indices, System, Values
from .prompts import Prompt
from .timing import Work

# How far a measurement is expected to lie from the model, and each kind of group's factors from 1, as logarithms. Few
# are let vary below the top: a table has far fewer rows than there could be factors.
NOISE = 0.05
SPREADS: dict[str, dict[str, float]] = {
    "all": dict.fromkeys(NAMES, 0.6),
    "family": {
        "layer_us": 0.4,
        "token_ns": 0.5,
        "expert_efficiency": 0.4,
        "launch_us": 0.1,
        "compute_efficiency": 0.15,
    },
    "device": {"layer_us": 0.05, "network_us": 0.4, "launch_us": 0.2},
    "model": {"layer_us": 0.25, "doubling_us": 0.3, "token_ns": 0.3, "expert_efficiency": 0.3, "launch_us": 0.2},
    "engine": {
        "layer_us": 0.2,
        "doubling_us": 0.3,
        "token_ns": 0.4,
        "expert_efficiency": 0.5,
        "exchange_factor": 0.15,
        "launch_us": 0.2,
        "compute_efficiency": 0.2,
    },
}
# Factors follow Student's t, so that one slow engine takes the blame itself and leaves its relatives alone.
DEGREES_OF_FREEDOM = 4
_STEP, _MOST_ROUNDS, _SETTLED, _LONGEST_MOVE = 1e-5, 100, 2e-3, 2.0
# Fits are solved side by side, as many as keep the arrays of slopes this small.
_SLOPES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Measured:
    """`system`'s own efficiencies are not used."""

    system: System
    timed: Timed
    groups: Sequence[str]
    seconds: float


class Fit:
    """A table, ready to be fitted whole or with rows left out. A *score* is a factor's logarithm in its spreads."""

    def __init__(self, rows: Sequence[Measured], start: Efficiencies) -> None:
        self._start = start
        self._logs = np.log([row.seconds for row in rows])
        groups = dict.fromkeys(group for row in rows for group in row.groups)
        self._factors = [(group, name) for group in groups for name in SPREADS[group.split()[0]]]
        self._columns = np.array([NAMES.index(name) for _, name in self._factors])
        self._spreads = np.array([SPREADS[group.split()[0]][name] for group, name in self._factors])
        self._reach = np.array([[group in row.groups for group, _ in self._factors] for row in rows]) * self._spreads
        self._timers: list[tuple[Indices, Callable[[Columns], Values]]] = []
        for kind in dict.fromkeys((row.system.model, row.timed) for row in rows):
            places = np.flatnonzero([(row.system.model, row.timed) == kind for row in rows])
            points = with_layouts([rows[place].system for place in places.tolist()])
            work = Work.of(points, decode_pass(points)) if kind[1] == "step" else Prompt.of(points)
            self._timers.append((places, work.seconds))

    def factors(self) -> dict[str, dict[str, float]]:
        factors: dict[str, dict[str, float]] = {}
        (scores,) = self._solve(np.ones((1, len(self._logs))))
        for (group, name), log in zip(self._factors, scores * self._spreads, strict=True):
            factors.setdefault(group, {})[name] = round(float(np.exp(log)), 4)
        return factors

    def unseen_seconds(self, folds: Sequence[int]) -> Values:
        """Each row's time by a fit that saw no row of its fold. Folds count from 0."""
        kept = np.arange(max(folds) + 1)[:, None] != np.array(folds)
        parts = np.array_split(kept, min(len(kept), 1 + len(kept) * self._reach.size // _SLOPES_AT_ONCE))
        logs = np.concatenate([self._predict(self._shifts(self._solve(part * 1.0))) for part in parts])
        return np.exp(logs[folds, np.arange(len(folds))])

    def _shifts(self, scores: Values) -> Values:
        """The logarithms of the rows' factors, by efficiency, fit and row."""
        owned = (self._columns == at for at in range(len(NAMES)))
        return np.array([scores[:, own] @ self._reach[:, own].T for own in owned])

    def _predict(self, shifts: Sequence[Values] | Values) -> Values:
        columns = {
            name: scaled(name, start, np.exp(each)) for (name, start), each in zip(self._start, shifts, strict=True)
        }
        logs = np.zeros(np.shape(shifts[0]))
        for places, seconds in self._timers:
            logs[..., places] = np.log(seconds(Columns.named({name: columns[name][..., places] for name in NAMES})))
        return logs

    def _loss(self, scores: Values, kept: Values) -> Values:
        """Past about one NOISE a miss counts less than its square, so one odd row cannot drag the rest along."""
        misses = (self._predict(self._shifts(scores)) - self._logs) / NOISE
        return (kept * np.hypot(1, misses)).sum(1) + (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(
            scores**2 / DEGREES_OF_FREEDOM
        ).sum(1)

    def _solve(self, kept: Values) -> Values:
        """Gauss-Newton from no factors, for each row of `kept`. SciPy would take the fits in turn, and much longer."""
        scores = np.zeros((len(kept), len(self._factors)))
        losses, reaches, going = self._loss(scores, kept), np.ones(len(kept)), np.arange(len(kept))
        for _ in range(_MOST_ROUNDS):
            moves = reaches[going, None] * self._moves(scores[going], kept[going])
            tried = self._loss(scores[going] + moves, kept[going])
            is_better = tried < losses[going]
            scores[going[is_better]] += moves[is_better]
            losses[going[is_better]] = tried[is_better]
            reaches[going] = np.minimum(1, reaches[going] * np.where(is_better, 2, 0.25))
            if not len(going := going[np.abs(moves).max(1) > _SETTLED]):
                break
        return scores

    def _moves(self, scores: Values, kept: Values) -> Values:
        nudges = _STEP * np.eye(len(NAMES), len(NAMES) + 1, 1)[..., None, None]
        here, *nudged = self._predict(self._shifts(scores)[:, None] + nudges)
        misses = (here - self._logs) / NOISE
        weights = np.sqrt(kept / np.hypot(1, misses))
        by_name = (np.array(nudged) - here) * weights / (_STEP * NOISE)
        slopes = np.moveaxis(by_name, 0, -1)[..., self._columns] * self._reach
        pulls = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + scores[..., None] ** 2)
        gradient = slopes.mT @ (weights * misses)[..., None] + pulls * scores[..., None]
        moves = -np.linalg.solve(slopes.mT @ slopes + pulls * np.eye(len(self._factors)), gradient)[..., 0]
        return moves / np.maximum(1, np.abs(moves).max(1, keepdims=True) / _LONGEST_MOVE)
