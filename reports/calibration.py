"""A calibration and its errors, for a terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from ..flows.systems.calibration import CalibrateResult, Errors, Prediction, Validation
from ..inputs.messages import counted
from .figures import figure
from .tables import table

_WORST_ROWS = 5


def calibrate_parts(result: CalibrateResult) -> Iterator[RenderableType]:
    yield f"Fitted to {counted(len(result.rows), 'step')} and {counted(len(result.first_tokens.rows), 'first token')}"
    values = {name: [pair.efficiencies[name] for pair in result.pairs] for name in result.pairs[0].efficiencies}
    spans = ((name, " to ".join(dict.fromkeys(map(figure, (min(own), max(own)))))) for name, own in values.items())
    yield table(("key", "fitted, over the models, devices and engines"), spans)
    yield from _validation("Steps", result)
    yield from _validation("First tokens", result.first_tokens)
    yield f"Measured times under the physical bound: {result.rows_under_bound}"
    if result.predictions:
        cells = (
            (
                row.line,
                _described(row),
                *map(figure, (row.step_ms, row.bound_ms, row.first_token_ms)),
                "yes" if row.fits else "NO",
            )
            for row in result.predictions
        )
        header = ("line", "predicted", "step, ms", "bound, ms", "first token, ms", "fits")
        yield table(header, cells, numbers=(0, 2, 3, 4))
    yield from result.notes
    if result.file:
        yield f"Calibration: {result.file}"


def _validation(heading: str, result: Validation) -> Iterator[RenderableType]:
    if not result.rows:
        return
    kinds = {"row": result.leave_one_row_out, "layout": result.leave_one_layout_out}
    for kind, errors in (kinds | {"source": result.leave_one_source_out}).items():
        yield f"{heading}: {_errors(kind, errors)}"
    if result.leave_one_row_out:
        worst = sorted(result.rows, key=lambda row: -abs(row.row_error or 0))[:_WORST_ROWS]
        cells = (
            (
                row.line,
                _described(row),
                figure(row.measured_ms),
                f"{row.row_error:+.0%}",
                "" if row.layout_error is None else f"{row.layout_error:+.0%}",
            )
            for row in worst
        )
        yield table(("line", "worst rows", "measured,\nms", "row\nleft out", "layout\nleft out"), cells, (0, 2, 3, 4))


def _described(row: Prediction) -> str:
    engine = f", {row.engine}" if row.engine else ""
    load = f"batch {row.batch:,}, context {row.context:,}"
    model = Path(row.model).name.removesuffix(".json")
    return f"{model} on {row.layout.count} × {row.device}, {row.layout}, {load}{engine}"


def _errors(kind: str, errors: Errors | None) -> str:
    if not errors:
        return f"with only one {kind}, none can be left out."
    return (
        f"with each {kind} left out ({errors.folds} fits), the median error is {errors.median:.1%}; "
        f"{errors.within_20_percent:.0%} are within 20%, and the worst is {errors.worst:.0%} off."
    )
