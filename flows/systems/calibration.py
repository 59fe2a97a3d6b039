"""Fits efficiencies to measured times, says how well they predict unseen rows, and predicts others."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...hw.designs import model_path
from ...hw.formats.storage import value_storage
from ...hw.technology.assumptions import Efficiencies
from ...inputs.errors import InputError
from ...inputs.messages import counted, show, suggest
from ...models.systems.calibration import Calibration, groups_of
from ...models.systems.coverage import Timed, merged
from ...models.systems.fitting import Fit, Measured
from ...models.systems.points import System
from ...toolchain.files import write_files
from ..checks import output_file
from .assembly import Assembler
from .calibration_files import calibration_json
from .devices import SheetDevice
from .measurements import STATED, Row, read_table
from .models import Source, open_census
from .scores import Layout, SystemScore, scores_of
from .trust import case_of

MAX_FITTED_ROWS, MAX_GROUPS, MAX_FOLDS = 1000, 100, 128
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
    prompt: int
    first_token_ms: float
    first_token_bound_ms: float


@dataclass(frozen=True, kw_only=True)
class FittedRow(Prediction):
    """Times are by the whole fit. Errors are relative, by a fit without this row, its layout or its source."""

    measured_ms: float
    row_error: float | None
    layout_error: float | None
    source_error: float | None


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Statistics of the absolute relative errors.

    More than 128 rows, layouts or sources are grouped into 128 `folds`.
    """

    folds: int
    median: float
    ninetieth_percentile: float
    within_20_percent: float
    worst: float


@dataclass(frozen=True, kw_only=True)
class Validation:
    """A layout is a model on a device with its count, nodes and degrees. A source is a repository, if it names one."""

    rows: tuple[FittedRow, ...]
    leave_one_row_out: Errors | None
    leave_one_layout_out: Errors | None
    leave_one_source_out: Errors | None


@dataclass(frozen=True, kw_only=True)
class FittedPair:
    model: str
    device: str
    engine: str
    rows: int
    efficiencies: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class CalibrateResult(Validation):
    """Its own rows and errors are those of the decode steps."""

    first_tokens: Validation
    pairs: tuple[FittedPair, ...]
    rows_under_bound: int
    predictions: tuple[Prediction, ...]
    notes: tuple[str, ...]
    file: Path | None
    calibration: Calibration = field(metadata={"json": False})


def calibrate(
    table: Source, *tables: Source, predict: Source | None = None, output: Source | None = None, **stated: Any
) -> CalibrateResult:
    """Fits the rows of the tables that have a time, and predicts those of `predict` that have none, in order.

    A table may be a result file of vLLM or SGLang. `stated` gives the model, device, layout or formats that it lacks.
    """
    if unknown := [key for key in stated if key not in STATED]:
        raise InputError(f"calibrate has no option {show(unknown[0])}; {suggest(unknown[0], STATED)}")
    paths, predicted = [Path(each) for each in (table, *tables)], Path(predict) if predict else None
    read = {path: read_table(path, stated) for path in dict.fromkeys(paths + ([predicted] if predicted else []))}
    rows = [row for path in dict.fromkeys(paths) for row in read[path].rows]
    given: list[tuple[Row, Timed]] = [(row, timed) for row in rows for timed in row.times]
    queued = [row for row, timed in given if timed == "first token" and row.keys["batch"] != 1]
    times = [each for each in given if each[1] == "step" or each[0].keys["batch"] == 1]
    asked = [row for row in read[predicted].rows if not row.times] if predicted else []
    if not 0 < len(times) <= MAX_FITTED_ROWS:
        raise InputError(
            f"{table} has {len(times):,} rows with a step_ms, or a first_token_ms at batch 1; give 1 to "
            f"{MAX_FITTED_ROWS:,}"
        )
    if predict and not asked:
        raise InputError(f"{predict} has no row to predict; leave the times empty in those that you want")
    naming = {(row.file, row.model, row.device): row for each in read.values() for row in each.rows}
    named = (file for row in naming.values() for file in _named_files(row))
    file = None if output is None else output_file(Path(output), *read, *named)

    rows, start = [row for row, _ in times], Efficiencies()
    unfitted = _systems(rows, Calibration(start, {}))
    measured = [
        Measured(
            system, timed, groups_of(system.model.census, each.sheet, system.params.engine), row.times[timed] / 1e3
        )
        for (row, timed), (system, each) in zip(times, unfitted, strict=True)
    ]
    if len({group for each in measured for group in each.groups}) > MAX_GROUPS:
        raise InputError(f"{table} has over {MAX_GROUPS} models, devices, engines and engine versions; split it")
    fit = Fit(measured, start)
    calibration = Calibration(start, fit.factors())
    systems = _systems(rows, calibration)
    fitted, predictions = _predictions(rows, systems), _predictions(asked, _systems(asked, calibration))
    calibration = replace(
        calibration,
        sources=tuple(dict.fromkeys(_origin(row.source) for row in rows if row.source)),
        coverage=merged(
            case_of(timed, system, device, each.layout)
            for (_, timed), (system, device), each in zip(times, systems, fitted, strict=True)
        ),
    )
    steps, first_tokens = _validations(fit, times, fitted)
    if file:
        write_files(file.parent, {file.name: calibration_json(calibration)})
    unused = {path: ", ".join(map(show, each.unused_columns)) for path, each in read.items()}
    return CalibrateResult(
        **vars(steps),
        first_tokens=first_tokens,
        pairs=_pairs(systems),
        rows_under_bound=sum(each.bound_ms > each.measured_ms for each in steps.rows)
        + sum(each.first_token_bound_ms > each.measured_ms for each in first_tokens.rows),
        predictions=tuple(predictions),
        notes=(
            *(f"These columns of {path} were not used: {names}." for path, names in unused.items() if names),
            *[f"First tokens at a batch over 1 include a queue, so {len(queued)} were not fitted."] * bool(queued),
            *(note for path in dict.fromkeys(paths) if path != predicted for note in _untimed(path, read[path].rows)),
        ),
        file=file,
        calibration=calibration,
    )


def _untimed(path: Path, rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        yield f"{path} has no rows."
    elif lines := [row.line for row in rows if not row.times]:
        yield f"{path} has {counted(len(lines), 'row')} with no time, first in line {lines[0]}; those were not fitted."


def _named_files(row: Row) -> Iterator[Path]:
    """Lists the files that a row's device and model may be read from."""
    yield row.file.parent / row.device
    yield (model := Path(model_path(row.model, row.file.parent)))
    yield model.parent / "hf_quant_config.json"
    yield from (file for pattern in ("*config.json", "*.safetensors*") for file in model.glob(pattern))


def _origin(source: str) -> str:
    """Returns the `owner/name` that a source starts with, after any web site, or else the text before its brackets."""
    match = re.match(r"(?:https?://[^/\s]+/)?([\w.-]+/[\w.-]+)", source)
    return match[1] if match else source.partition(" (")[0]


def _systems(rows: Sequence[Row], calibration: Calibration) -> list[tuple[System, SheetDevice]]:
    assemblers: dict[tuple[str, Path], Assembler] = {}
    systems = []
    for row in rows:
        try:
            if (key := (row.model, row.file.parent)) not in assemblers:
                assemblers[key] = Assembler(open_census(*key), calibration, row.file.parent)
            system, device = assemblers[key].assemble(row.device, row.keys)
            if not isinstance(device, SheetDevice):
                raise InputError(f"{row.device} is a design, which no one has measured; give a device")
        except InputError as error:
            raise InputError(f"{row.file}, line {row.line}: {error}") from None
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
            prompt=system.params.prompt_tokens,
            first_token_ms=score.first_token_ms,
            first_token_bound_ms=bound.first_token_bound_ms,
        )

    each = zip(rows, built, scores_of(systems), scores_of(least), strict=True)
    return [prediction(row, *pair, score, bound) for row, pair, score, bound in each]


def _validations(fit: Fit, times: Sequence[tuple[Row, Timed]], fitted: Sequence[Prediction]) -> Iterator[Validation]:
    """Yields the validation of the steps and then of the first tokens. A row with both times is left out whole."""
    measured_ms = np.array([row.times[timed] for row, timed in times])
    keys: dict[str, list[Hashable]] = {
        "row": [(row.file, row.line, row.keys["batch"]) for row, _ in times],
        "layout": [(each.model, each.device, each.layout) for each in fitted],
        "source": [_origin(row.source) or row.file for row, _ in times],
    }
    places = {kind: {key: at % MAX_FOLDS for at, key in enumerate(dict.fromkeys(own))} for kind, own in keys.items()}
    folds = {kind: np.array([places[kind][key] for key in own]) for kind, own in keys.items() if len(places[kind]) > 1}
    errors = {kind: 1000 * fit.unseen_seconds(own.tolist()) / measured_ms - 1 for kind, own in folds.items()}

    def summary(kind: str, own: list[int]) -> Errors | None:
        if not own or kind not in errors:
            return None
        sizes = np.abs(errors[kind][own])
        return Errors(
            folds=len(set(folds[kind][own])),
            median=float(np.median(sizes)),
            ninetieth_percentile=float(np.quantile(sizes, 0.9)),
            within_20_percent=float(np.mean(sizes <= CLOSE)),
            worst=float(sizes.max()),
        )

    def fitted_row(at: int) -> FittedRow:
        own: dict[str, Any] = {f"{kind}_error": float(errors[kind][at]) if kind in errors else None for kind in keys}
        return FittedRow(**vars(fitted[at]), measured_ms=float(measured_ms[at]), **own)

    for wanted in ("step", "first token"):
        own = [at for at, (_, timed) in enumerate(times) if timed == wanted]
        yield Validation(
            rows=tuple(map(fitted_row, own)), **{f"leave_one_{kind}_out": summary(kind, own) for kind in keys}
        )


def _pairs(systems: Sequence[tuple[System, SheetDevice]]) -> tuple[FittedPair, ...]:
    pairs: dict[tuple[str, str, str], list[System]] = {}
    for system, device in systems:
        pairs.setdefault((system.model.census.name, device.name, system.params.engine.lower()), []).append(system)
    return tuple(
        FittedPair(
            model=model, device=name, engine=own[0].params.engine, rows=len(own), efficiencies=dict(own[0].efficiency)
        )
        for (model, name, _), own in pairs.items()
    )
