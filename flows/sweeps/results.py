"""A sweep's points. They are kept as columns, so that a million of them fit in little memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, overload

import numpy as np

from ...hw.formats.blocks import Flags, Floats, Ints
from ...hw.params import UnitParams
from .front import pareto_front
from .metrics import METRICS, Kind
from .ranges import Value
from .spec import Spec
from .tasks import Failure, Outcome

Status = Literal["ok", "outside", "invalid", "failed"]
_MOST_PARENTS = 32


@dataclass(frozen=True, kw_only=True)
class Measured:
    """What simulating and synthesizing a point gave. `figures` has the sweep's metrics that those can measure.

    It has `passed` if the RTL equals its exact model and the tools ran. `broken` lists the limits that it misses.
    """

    passed: bool
    failure: str | None
    figures: dict[str, float]
    broken: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SweepPoint:
    """`choices` are its values of the keys that vary. All that is `predicted` is modelled; a system has a `layout`.

    A point is `outside` the constraints, `invalid` as a design, or `failed` for a `reason` that may pass.
    """

    number: int
    choices: dict[str, Value]
    status: Status
    reason: str | None
    on_front: bool
    predicted: dict[str, float]
    layout: str | None
    measured: Measured | None


class Points(Sequence[SweepPoint]):
    """`figures` has a column for each of the spec's metrics, and NaN where a point has none."""

    def __init__(self, spec: Spec, count: int) -> None:
        self.spec, self.metrics, self._count = spec, spec.metrics, 0
        self.places = np.zeros((count, len(spec.ranges)), np.int64)
        self.figures: Floats = np.full((count, len(self.metrics)), np.nan)
        self.front: set[int] = set()
        self.measured: dict[int, Measured] = {}
        self._reasons: dict[int, str | Failure] = {}
        self._layouts: list[str | None] = [None] * count
        self._texts: dict[str, str] = {}

    def add(self, places: Ints) -> range:
        numbers = range(self._count, self._count + len(places))
        self.places[numbers.start : numbers.stop], self._count = places, numbers.stop
        return numbers

    def record(self, number: int, outcome: Outcome) -> None:
        if not isinstance(outcome, dict):
            self._reasons[number] = self._texts.setdefault(outcome, outcome) if isinstance(outcome, str) else outcome
            return
        if layout := outcome.get("layout"):
            self._layouts[number] = self._texts.setdefault(layout, layout)
        row = self.figures[number]
        row[:] = [outcome.get(name, old) for name, old in zip(self.metrics, row.tolist(), strict=True)]

    def has_figures(self, number: int) -> bool:
        return number not in self._reasons

    def column(self, metric: str) -> Floats:
        return self.figures[: self._count, self.metrics.index(metric)]

    def costs(self) -> Floats:
        """The objectives, turned so that less is better."""
        signs = {name: -1 if METRICS[self.spec.kind][name].more_is_better else 1 for name in self.spec.objectives}
        return np.column_stack([sign * self.column(name) for name, sign in signs.items()])

    def within_constraints(self) -> Flags:
        holds = [each.holds(self.column(each.metric)) for each in self.spec.constraints]
        return np.all([~np.isnan(self.costs()).any(axis=1), *holds], axis=0)

    def pareto(self) -> Ints:
        allowed = np.flatnonzero(self.within_constraints())
        return allowed[pareto_front(self.costs()[allowed])]

    def most_promising(self) -> Ints:
        """Returns a place for each distinct point of the front or, if it is empty, those nearest to the constraints."""
        if len(front := self.pareto()):
            return self.places[front[np.unique(self.costs()[front], axis=0, return_index=True)[1]]]
        scored = np.flatnonzero(~np.isnan(self.costs()).any(axis=1))
        shortfalls = sum(
            (each.shortfall(self.column(each.metric)[scored]) for each in self.spec.constraints), 0 * scored
        )
        return self.places[scored[np.argsort(shortfalls, kind="stable")[:_MOST_PARENTS]]]

    def counts(self) -> dict[Status, int]:
        failed, ok = (
            sum(isinstance(each, Failure) for each in self._reasons.values()),
            int(self.within_constraints().sum()),
        )
        invalid = len(self._reasons) - failed
        return {"ok": ok, "outside": len(self) - ok - invalid - failed, "invalid": invalid, "failed": failed}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[SweepPoint]:
        return map(self._point, range(self._count))

    @overload
    def __getitem__(self, index: int) -> SweepPoint: ...

    @overload
    def __getitem__(self, index: slice) -> list[SweepPoint]: ...

    def __getitem__(self, index: int | slice) -> SweepPoint | list[SweepPoint]:
        numbers = range(self._count)[index]
        return self._point(numbers) if isinstance(numbers, int) else list(map(self._point, numbers))

    def _point(self, number: int) -> SweepPoint:
        pairs = zip(self.metrics, self.figures[number].tolist(), strict=True)
        predicted: dict[str, Any] = {name: value for name, value in pairs if not math.isnan(value)}
        if "devices" in predicted:
            predicted["devices"] = int(predicted["devices"])
        status, reason = self._status(number, predicted)
        return SweepPoint(
            number=number,
            choices=self.spec.choices_at(self.places[number].tolist()),
            status=status,
            reason=reason,
            on_front=number in self.front,
            predicted=predicted,
            layout=self._layouts[number],
            measured=self.measured.get(number),
        )

    def _status(self, number: int, predicted: dict[str, Any]) -> tuple[Status, str | None]:
        if reason := self._reasons.get(number):
            return ("failed", reason.reason) if isinstance(reason, Failure) else ("invalid", reason)
        problems = [f"has no {name}" for name in self.spec.objectives if name not in predicted]
        problems += [
            f"misses {each}" for each in self.spec.constraints if not each.holds(predicted.get(each.metric, math.nan))
        ]
        return ("outside", "; ".join(problems)) if problems else ("ok", None)


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """`pareto` is the predicted front, in the order of the first objective, and `designs` has its points' by number.

    If the sweep `searched`, it scored only some of the `grid_size` points. `reused` results came from the store.
    It has `passed` unless a point that was to be confirmed did not, and `runs_nano` if its model is nano-kpu's.
    `text` is the file on which perplexity and KL were found, unless the float model sampled its own.
    `inputs` are the paths that were read.
    """

    name: str
    kind: Kind
    runs_nano: bool
    base: UnitParams | None
    fixed: dict[str, Value]
    ranges: dict[str, tuple[Value, ...]]
    objectives: tuple[str, ...]
    constraints: tuple[str, ...]
    recipe: str
    clock_mhz: float
    memories: str = "flat"
    grid_size: int
    searched: bool
    seed: int
    text: str | None = None
    computed: int
    reused: int
    counts: dict[Status, int]
    passed: bool
    pareto: tuple[SweepPoint, ...]
    points: Points = field(repr=False)
    designs: dict[int, UnitParams] = field(repr=False, metadata={"json": False})
    inputs: tuple[object, ...] = field(default=(), repr=False, metadata={"json": False})

    @property
    def has_areas(self) -> bool:
        """A system has none unless its device is a die."""
        return not np.isnan(self.points.column("area_mm2")).all()
