"""Fits efficiencies to a table of measured steps, says how well they predict unseen rows, and predicts others."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...hw.formats.storage import value_storage
from ...hw.technology.assumptions import Efficiencies
from ...inputs.errors import InputError
from ...models.systems.calibration import Calibration, groups_of
from ...models.systems.fitting import Fit, Measured
from ...models.systems.points import System
from ...toolchain.files import write_files
from ..checks import output_file
from .assembly import Assembler
from .calibration_files import calibration_json
from .devices import SheetDevice
from .measurements import Row, read_table
from .models import Source, open_model
from .scores import Layout, SystemScore, scores_of

MAX_FITTED_ROWS, MAX_GROUPS, MAX_FOLDS = 1000, 64, 64
CLOSE = 0.2


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """`line` is the row's in its file."""

    line: int
    model: str
    device: str
    engine: str
    layout: Layout
    batch: int
    context: int
    step_ms: float
    bound_ms: float
    fits: bool


@dataclass(frozen=True, kw_only=True)
class FittedRow(Prediction):
    """`step_ms` is by the whole fit. Errors are relative, by a fit without this row, or without its layout."""

    measured_ms: float
    row_error: float | None
    layout_error: float | None


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Of the sizes of relative errors. With more than 64 rows or layouts, they are left out in 64 `folds`."""

    folds: int
    median: float
    ninetieth_percentile: float
    within_20_percent: float
    worst: float


@dataclass(frozen=True, kw_only=True)
class FittedPair:
    device: str
    engine: str
    rows: int
    efficiencies: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class CalibrateResult:
    """A layout is a model on a device with its count, nodes and degrees, whatever the engine."""

    pairs: tuple[FittedPair, ...]
    rows: tuple[FittedRow, ...]
    leave_one_row_out: Errors | None
    leave_one_layout_out: Errors | None
    rows_under_bound: int
    predictions: tuple[Prediction, ...]
    file: Path | None
    calibration: Calibration = field(metadata={"json": False})


def calibrate(table: Source, *, predict: Source | None = None, output: Source | None = None) -> CalibrateResult:
    """Fits the rows of `table` that have a `step_ms`, and predicts those of `predict` that have none, in order."""
    file = None if output is None else output_file(Path(output), table, predict)
    rows = [row for row in read_table(Path(table)) if row.step_ms]
    asked = [] if predict is None else [row for row in read_table(Path(predict)) if row.step_ms is None]
    if not 0 < len(rows) <= MAX_FITTED_ROWS:
        raise InputError(f"{table} has {len(rows):,} rows with a step_ms; give 1 to {MAX_FITTED_ROWS:,}")
    if predict is not None and not asked:
        raise InputError(f"{predict} has no row to predict; leave step_ms empty in those that you want")

    unfitted = _systems(Path(table), rows, Calibration(Efficiencies(), {}))
    measured = [
        Measured(system, groups_of(device.sheet, system.params.engine), (row.step_ms or 0) / 1000)
        for row, (system, device) in zip(rows, unfitted, strict=True)
    ]
    if len({group for each in measured for group in each.groups}) > MAX_GROUPS:
        raise InputError(f"{table} has over {MAX_GROUPS} devices, engines and engine versions; split it")
    fit = Fit(measured)
    calibration = fit.calibration(tuple(dict.fromkeys(row.source for row in rows if row.source)))
    systems = _systems(Path(table), rows, calibration)
    fitted = _predictions(rows, systems)
    predictions = _predictions(asked, _systems(Path(predict or ""), asked, calibration))

    times = np.array([each.seconds for each in measured])
    by_row, row_summary = _unseen(fit, times, range(len(rows)))
    by_layout, layout_summary = _unseen(fit, times, [(each.model, each.device, each.layout) for each in fitted])
    if file:
        write_files(file.parent, {file.name: calibration_json(calibration)})
    return CalibrateResult(
        pairs=_pairs(systems),
        rows=tuple(
            FittedRow(**vars(each), measured_ms=row.step_ms or 0, row_error=alone, layout_error=together)
            for each, row, alone, together in zip(fitted, rows, by_row, by_layout, strict=True)
        ),
        leave_one_row_out=row_summary,
        leave_one_layout_out=layout_summary,
        rows_under_bound=sum(each.bound_ms > (row.step_ms or 0) for each, row in zip(fitted, rows, strict=True)),
        predictions=tuple(predictions),
        file=file,
        calibration=calibration,
    )


def _systems(path: Path, rows: Sequence[Row], calibration: Calibration) -> list[tuple[System, SheetDevice]]:
    assemblers: dict[str, Assembler] = {}
    systems = []
    for row in rows:
        try:
            if row.model not in assemblers:
                assemblers[row.model] = Assembler(open_model(row.model, path.parent), calibration, path.parent)
            system, device = assemblers[row.model].assemble(row.device, row.keys)
            if not isinstance(device, SheetDevice):
                raise InputError(f"{row.device} is a design, which no one has measured; give a device")
        except InputError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
        systems.append((system, device))
    return systems


def _predictions(rows: Sequence[Row], built: Sequence[tuple[System, SheetDevice]]) -> list[Prediction]:
    """A cache whose format is not given is expected to be BF16. It may be FP8, so the bound supposes that."""
    systems = [system for system, _ in built]
    narrow = {system.model: replace(system.model, cache=value_storage("fp8")) for system in systems}
    least = [system if system.params.cache else replace(system, model=narrow[system.model]) for system in systems]

    def prediction(row: Row, system: System, device: SheetDevice, score: SystemScore, bound: SystemScore) -> Prediction:
        return Prediction(
            line=row.line,
            model=system.model.census.name,
            device=device.name,
            engine=system.params.engine,
            layout=score.layout,
            batch=score.batch,
            context=score.context,
            step_ms=score.step_ms,
            bound_ms=bound.bound_ms,
            fits=bound.fits,
        )

    each = zip(rows, built, scores_of(systems), scores_of(least), strict=True)
    return [prediction(row, *pair, score, bound) for row, pair, score, bound in each]


def _unseen(fit: Fit, times: np.ndarray, keys: Sequence[Hashable]) -> tuple[list[float | None], Errors | None]:
    """Rows with equal keys are left out together."""
    places = {key: at % MAX_FOLDS for at, key in enumerate(dict.fromkeys(keys))}
    if len(places) < 2:
        return [None] * len(keys), None
    errors = fit.unseen_seconds([places[key] for key in keys]) / times - 1
    sizes = np.abs(errors)
    return errors.tolist(), Errors(
        folds=min(len(places), MAX_FOLDS),
        median=float(np.median(sizes)),
        ninetieth_percentile=float(np.quantile(sizes, 0.9)),
        within_20_percent=float(np.mean(sizes <= CLOSE)),
        worst=float(sizes.max()),
    )


def _pairs(systems: Sequence[tuple[System, SheetDevice]]) -> tuple[FittedPair, ...]:
    pairs: dict[tuple[str, str], list[System]] = {}
    for system, device in systems:
        pairs.setdefault((device.name, system.params.engine.lower()), []).append(system)
    return tuple(
        FittedPair(device=name, engine=own[0].params.engine, rows=len(own), efficiencies=dict(own[0].efficiency))
        for (name, _), own in pairs.items()
    )
