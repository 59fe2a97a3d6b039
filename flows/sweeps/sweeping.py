"""`sweep`: scores points with the cost model, and then simulates and synthesizes some of the front."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

from ...hw.formats.blocks import Ints
from ...hw.params import UnitParams
from ...hw.technology.mapping import RecipeName
from ...hw.technology.memories import MemoryPricing
from ...inputs.errors import InputError
from ...networks.nano import NanoShape
from ...toolchain.progress import Progress, quiet
from ..chips.nano_model import NanoModel
from ..systems.assembly import Assembler
from ..systems.calibration_files import open_calibration
from ..systems.devices import DieDevice
from ..systems.models import open_census
from . import tasks
from .cluster import Workers
from .front import spread
from .metrics import QUALITY_METRICS, Kind
from .results import Measured, Points, SweepResult
from .screening import check_values, no_valid_point
from .search import search, whole_grid
from .spec import Spec, read_spec
from .store import Store, key_of
from .subject import Subject
from .systems import effort_of
from .tally import Tally
from .tasks import Choices, Failure, Outcome, Task

# Points in a task: enough to outweigh its overhead, and under a second's work.
_BATCH: dict[Kind, int] = {"unit": 64, "chip": 8, "system": 2048}
_LOOKED_UP_AT_ONCE, MOST_DESIGNS = 2048, 10_000
_REPORTED = ("name", "kind", "fixed", "ranges", "objectives", "recipe", "clock_mhz", "memories", "seed", "text")


def sweep(
    source: UnitParams | str | os.PathLike[str],
    *ranges: str,
    objectives: Sequence[str] | None = None,
    constraints: Sequence[str] | None = None,
    confirm: int | None = None,
    budget: int | None = None,
    seed: int | None = None,
    name: str | None = None,
    recipe: RecipeName | None = None,
    clock_mhz: float | None = None,
    memories: MemoryPricing | None = None,
    text: str | os.PathLike[str] | None = None,
    windows: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = quiet,
) -> SweepResult:
    """Sweeps a sweep file, a design or a model. Each of `ranges` is a word such as `rows=16,32,64`.

    The options take the place of a file's. Work runs at a Dask `scheduler`'s address, or on local `workers`.
    The `recipe`, `clock_mhz` and `memories` are as `predict` takes them.
    A chip's perplexity and KL are those of `evaluate`, on its `text` and `windows`.
    """
    settings = {"objectives": objectives, "constraints": constraints, "confirm": confirm, "budget": budget}
    settings |= {"recipe": recipe, "clock_mhz": clock_mhz, "memories": memories}
    spec = read_spec(source, ranges, settings | {"seed": seed, "name": name, "text": text, "windows": windows})
    assembler = (
        None if spec.design else Assembler(open_census(str(spec.fixed["model"])), open_calibration(spec.calibration))
    )
    check_values(spec, assembler)
    subject = Subject.of(spec)
    with Workers(scheduler, workers, progress) as pool:
        run = _Sweep(spec, subject, pool, progress)
        sizes = [len(values) for values in spec.ranges.values()]
        if spec.size > spec.budget:
            progress(f"searching {spec.budget:,} of {spec.size:,} points")
            search(sizes, spec.budget, spec.seed, run.explore)
        else:
            run.score(whole_grid(sizes))
        points = run.points
        if (counts := points.counts())["invalid"] == len(points):
            raise no_valid_point(points[0].reason)
        front = points.pareto()
        points.front = set(front.tolist())
        run.confirm(front[spread(points.costs()[front], spec.confirm)].tolist())
    designs = {number: _design(subject, assembler, run.choices(number)) for number in front[:MOST_DESIGNS].tolist()}
    return SweepResult(
        **{key: getattr(spec, key) for key in _REPORTED},
        runs_nano=spec.kind == "chip" and all(_is_nano(str(model)) for model in spec.values_of("model")),
        base=spec.design,
        inputs=spec.inputs,
        constraints=tuple(map(str, spec.constraints)),
        grid_size=spec.size,
        searched=spec.size > spec.budget,
        computed=run.computed,
        reused=run.reused,
        counts=counts,
        passed=all(each.passed for each in points.measured.values()),
        pareto=tuple(points[number] for number in front.tolist()),
        points=points,
        designs={number: design for number, design in designs.items() if design},
    )


def _is_nano(model: str) -> bool:
    try:
        return NanoModel(model).shape.network == NanoShape().network
    except InputError:
        return False


def _design(subject: Subject, assembler: Assembler | None, choices: Choices) -> UnitParams | None:
    """Returns a point's design. A system has one only if its device is a die of generated cores."""
    if not assembler:
        return subject.design_at(choices)
    keys = {key: value for key, value in choices.items() if key not in ("model", "device")}
    device = assembler.assemble(str(choices["device"]), keys)[1]
    return device.design if isinstance(device, DieDevice) else None


class _Sweep:
    def __init__(self, spec: Spec, subject: Subject, workers: Workers, progress: Progress) -> None:
        self._spec, self._subject, self._workers, self._progress = spec, subject, workers, progress
        self._store, self.computed, self.reused = Store(subject.store_name), 0, 0
        self._total = min(spec.size, spec.budget)
        self.points = Points(spec, self._total)
        self._scored = Tally("scored", self._total, progress)
        self._by_precision = defaultdict[Task, dict[Any, Outcome]](dict)

    def choices(self, number: int) -> Choices:
        return self._spec.fixed | self._spec.choices_at(self.points.places[number].tolist())

    def score(self, places: Ints) -> None:
        spec, numbers = self._spec, self.points.add(places)
        task = tasks.predict_designs if spec.design else tasks.estimate_systems
        self._get(task, self._subject, numbers, self.choices, self.points.record, self._scored)
        if "error" in spec.metrics:
            self._add_by_precision(numbers, tasks.measure_errors, "found the error of")
        if any(name in spec.metrics for name in QUALITY_METRICS):
            options = {key: value for key in ("text", "windows") if (value := getattr(spec, key))}
            self._add_by_precision(numbers, tasks.measure_quality, "evaluated", **options)

    def explore(self, places: Ints) -> Ints:
        self.score(places)
        return self.points.most_promising()

    def _add_by_precision(self, numbers: Sequence[int], task: Task, done: str, **options: Any) -> None:
        """Each precision setting is tried once, at the kind's default sizes."""
        assert self._spec.design
        kind, alike = self._spec.design, defaultdict[Any, list[int]](list)
        found = self._by_precision[task]
        for number in filter(self.points.has_figures, numbers):
            choices = self._subject.design_at(self.choices(number)).choices
            alike[tuple((key, choices[key]) for key in tasks.PRECISION_KEYS[kind.kind])].append(number)
        new, plain = (
            [setting for setting in alike if setting not in found],
            replace(self._subject, design=type(kind)()),
        )
        tally = Tally(done, len(new), self._progress, "precision settings")
        self._get(task, plain, new, lambda setting: dict(setting, **options), found.__setitem__, tally)
        for setting, members in alike.items():
            for number in members:
                self.points.record(number, found[setting])

    def confirm(self, numbers: Sequence[int]) -> None:
        tally = Tally("simulated and synthesized", len(numbers), self._progress)

        def take(number: int, outcome: Outcome) -> None:
            self.points.measured[number] = self._measured(outcome)

        self._get(tasks.confirm_designs, self._subject, numbers, self.choices, take, tally)

    def _measured(self, outcome: Outcome) -> Measured:
        if not isinstance(outcome, dict):
            return Measured(passed=False, failure=getattr(outcome, "reason", str(outcome)), figures={}, broken=())
        figures = {name: value for name, value in outcome.items() if name != "failure"}
        limits = (each for each in self._spec.constraints if each.metric in figures)
        broken = [str(each) for each in limits if not each.holds(figures[each.metric])]
        broken += [f"{self._spec.clock_mhz:g} MHz"] * (figures["critical_path_ns"] > 1000 / self._spec.clock_mhz)
        return Measured(
            passed=not outcome["failure"], failure=outcome["failure"], figures=figures, broken=tuple(broken)
        )

    def _get(
        self,
        task: Task,
        subject: Subject,
        labels: Sequence[Any],
        choices_of: Callable[[Any], Choices],
        take: Callable[[Any, Outcome], None],
        tally: Tally,
    ) -> None:
        """Hands each label's outcome to `take`: from the store, or else from a worker and by way of the store."""
        batch = _BATCH[subject.kind] if task in (tasks.predict_designs, tasks.estimate_systems) else 1

        def missing() -> Iterator[tuple[list[tuple[Any, bytes]], list[Choices]]]:
            for first in range(0, len(labels), _LOOKED_UP_AT_ONCE):
                points = {label: choices_of(label) for label in labels[first : first + _LOOKED_UP_AT_ONCE]}
                keys = {label: key_of(task.__name__, subject.identity(point)) for label, point in points.items()}
                stored, rest = self._store.get(list(keys.values())), []
                for label, key in keys.items():
                    if key in stored:
                        take(label, stored[key])
                    else:
                        rest.append((label, key))
                self.reused += len(keys) - len(rest)
                tally.count(len(keys) - len(rest), is_work=False)
                efforts = accumulate(1 if subject.design else effort_of(points[label]) for label, _ in rest)
                for _, alike in groupby(zip(efforts, rest, strict=True), lambda pair: (pair[0] - 1) // batch):
                    some = [each for _, each in alike]
                    yield some, [points[label] for label, _ in some]

        for finished in self._workers.run(task, subject, missing()):
            self._store.put({key: each for (_, key), each in finished.items() if not isinstance(each, Failure)})
            for (label, _), outcome in finished.items():
                take(label, outcome)
            self.computed += len(finished)
            tally.count(len(finished), is_work=True)
