"""`inspect`, `estimate`, `calibrate` and `plan` for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import RenderableType

from ..flows.systems.calibration import CalibrateResult, Errors, Prediction, Validation
from ..flows.systems.estimation import EstimateResult, PartTime
from ..flows.systems.inspection import InspectResult
from ..flows.systems.planning import PlanResult
from ..inputs.messages import counted
from .figures import figure, scaled
from .plans import plan_parts
from .tables import table
from .trust import assumption_table, engine_sentence

SystemResult = InspectResult | EstimateResult | CalibrateResult | PlanResult
_SMALLEST_SHARE, _WORST_ROWS = 0.01, 5


def system_parts(result: SystemResult, *, assumptions: bool = False) -> Iterator[RenderableType]:
    match result:
        case InspectResult():
            yield from _inspect(result)
        case EstimateResult():
            yield from _estimate(result, assumptions)
        case CalibrateResult():
            yield from _calibrate(result)
        case PlanResult():
            yield from plan_parts(result, assumptions=assumptions)


def _inspect(result: InspectResult) -> Iterator[RenderableType]:
    counts, operations = result.parameters, result.operations_per_token
    kinds = f" ({result.recurrent_layers} recurrent, {result.attention_layers} with a cache)"
    yield f"{result.model}: {counted(result.layers, 'layer')}{kinds}, counted from its sizes"
    rows = [
        (
            part.name,
            part.formats[0],
            part.parameters,
            part.stored_bytes,
            part.bytes_per_token,
            part.operations_per_token,
        )
        for part in result.parts
    ]
    rows.append(("text model", "", counts.text, result.weight_bytes, result.weight_bytes_per_token, operations.weights))
    if counts.vision:
        rows.append(("vision encoder", "bf16", counts.vision, result.vision_bytes, 0, 0))
    yield table(
        ("part", "format", "parameters", "stored", "read per\ntoken", "operations\nper token"),
        ((*row[:2], scaled(row[2]), scaled(row[3], "B"), scaled(row[4], "B"), scaled(row[5])) for row in rows),
        numbers=range(2, 6),
    )
    yield f"Parameters: {counts.text:,}, of which {counts.active:,} are active for a token"
    yield f"Weights: {result.weight_bytes:,} bytes, of which a token reads {result.weight_bytes_per_token:,}"
    if result.batch > 1:
        touched = f", and touches {result.distinct_experts:,.1f} of a layer's experts" * bool(result.distinct_experts)
        yield f"A batch of {result.batch:,} reads {scaled(result.weight_bytes_per_step, 'B')}{touched}"
    if result.state_elements:
        yield (
            f"State: {result.state_elements:,} elements ({scaled(result.state_bytes, 'B')} in {result.state_format}) "
            f"and {result.history_elements:,} of convolution history, at any context"
        )
    windows = f", and {result.window_cache_elements:,} in sliding windows" * bool(result.window_cache_elements)
    yield (
        f"Cache: {result.cache_elements_per_token:,} elements per token ({result.cache_bytes_per_token:,} bytes in "
        f"{result.cache_format}){windows}; {scaled(result.cache_bytes, 'B')} at a context of {result.context:,}"
    )
    yield (
        f"Operations per token there: {scaled(operations.weights)} on weights + {scaled(operations.state)} on state + "
        f"{scaled(operations.attention)} in attention = {scaled(operations.total)}"
    )


def _estimate(result: EstimateResult, assumptions: bool) -> Iterator[RenderableType]:
    layout, memory, limits = result.layout, result.memory, result.limits
    searched = f" (the best of {result.layouts_tried:,} layouts)" * (result.layouts_tried > 1)
    nodes = f" in {layout.nodes} nodes" * (layout.nodes > 1)
    yield f"{result.model} on {layout.count:,} × {result.device}{nodes}: {layout}{searched}"
    yield f"Batch {result.batch:,}, context {result.context:,}. Every figure is modelled."
    if die := result.die:
        yield (
            f"A die has {figure(die.area_mm2)} mm²: {figure(die.logic_mm2)} of logic (scaled from the area recipe), "
            f"{figure(die.sram_mm2)} of SRAM and {figure(die.phy_mm2)} of PHYs. It runs at {die.clock_mhz:,.0f} MHz. "
            f"Its stacks give {figure(die.hbm_tb_s)} TB/s, and its cores' ports take {figure(die.ports_tb_s)}."
        )
    yield _times("decode step", result.parts)
    speed = result.tokens_per_s_per_user * result.step_ms / result.bound_ms
    prefill = result.prefill
    rows = (
        ("step, ms", figure(result.step_ms), figure(result.bound_ms), limits["step"]),
        ("tok/s per user", figure(result.tokens_per_s_per_user), figure(speed), ""),
        ("tok/s in all", figure(result.tokens_per_s), figure(speed * result.batch), ""),
        ("first token, ms", figure(result.first_token_ms), figure(prefill.bound_ms), limits["first_token"]),
        ("power, W", figure(result.watts), "", limits["power"]),
        ("J per token", figure(result.joules_per_token), "", ""),
        ("$ per million tokens, decoding only", figure(result.dollars_per_million_tokens), "", ""),
    )
    yield table(("", "expected", "bound", "limited by"), rows, numbers=(1, 2))
    if result.engine_range:
        yield engine_sentence(result.engine_range)
    if result.system.drafts:
        yield f"A step checks {counted(result.system.drafts, 'draft')} and gives {result.tokens_per_step:.2f} tokens."
    yield f"First token, ms: {_shares({part.name: part.ms for part in prefill.parts}, 4)}"
    if prefill.reused or result.system.cached:
        yield f"The prefix cache has {prefill.reused:,} of the prompt's {prefill.tokens:,} tokens."
    yield f"Power, W: {_shares(result.power)}"
    yield f"The fullest device's memory, GB: {_shares(memory.parts)}"
    needs = f"it needs {figure(memory.needed_gb)} GB of {figure(memory.capacity_gb)}"
    if result.fits:
        yield f"It fits: {needs}."
    else:
        yield f"It DOES NOT FIT, by {figure(result.missing_gb)} GB: {needs}, mostly for the {limits['memory']}."
    if result.range:
        ends = (
            (
                name,
                each.die.cores,
                *map(
                    figure, (each.die.area_mm2, each.die.clock_mhz, each.score.tokens_per_s_per_user, each.score.watts)
                ),
            )
            for name, each in result.range.items()
        )
        yield table(("scaling", "cores", "die, mm²", "MHz", "tok/s per user", "power, W"), ends, numbers=range(1, 6))
    if assumptions:
        yield assumption_table(result.assumptions)
    yield from result.notes
    yield from result.outside_measured


def _times(heading: str, parts: Sequence[PartTime]) -> RenderableType:
    whole = sum(part.ms for part in parts)
    shown = [part for part in parts if part.ms >= _SMALLEST_SHARE * whole]
    rows = [(part.name, part.ms, part.limit * (part.limit != part.name)) for part in shown]
    if len(shown) < len(parts):
        rows.append(("the rest", whole - sum(part.ms for part in shown), ""))
    cells = ((name, figure(ms), f"{ms / whole:.0%}", limit) for name, ms, limit in rows)
    return table((heading, "ms", "share", "limited by"), cells, numbers=(1, 2))


def _shares(parts: Mapping[str, float], most: int = 8) -> str:
    items = list(parts.items())
    rest = [("the rest", sum(value for _, value in items[most:]))] * (len(items) > most)
    return ", ".join(f"{name} {figure(value)}" for name, value in items[:most] + rest)


def _calibrate(result: CalibrateResult) -> Iterator[RenderableType]:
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
                described(row),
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
                described(row),
                figure(row.measured_ms),
                f"{row.row_error:+.0%}",
                "" if row.layout_error is None else f"{row.layout_error:+.0%}",
            )
            for row in worst
        )
        yield table(("line", "worst rows", "measured,\nms", "row\nleft out", "layout\nleft out"), cells, (0, 2, 3, 4))


def described(row: Prediction) -> str:
    engine = f", {row.engine}" * bool(row.engine)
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
