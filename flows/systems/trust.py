"""How far to trust a fitted time: whether anything like it was measured, and how much engines differ."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from ...models.systems.calibration import Calibration, groups_of, shape_of
from ...models.systems.coverage import Coverage, Timed, outside
from ...models.systems.hardware import sheet_hardware
from ...models.systems.points import System
from .devices import Device, SheetDevice
from .scores import Layout, scores_of

_TIMES: dict[Timed, str] = {"step": "step_ms", "first token": "first_token_ms"}


@dataclass(frozen=True)
class EngineTime:
    engine: str
    ms: float


def case_of(timed: Timed, system: System, device: SheetDevice, layout: Layout) -> Coverage:
    params = system.params
    return Coverage(
        timed=timed,
        model=shape_of(system.model.census),
        device=device.name.lower(),
        engine=params.engine,
        count=layout.count,
        nodes=layout.nodes,
        stages=layout.pp,
        batch=params.batch if timed == "step" else 1,
        length=params.context if timed == "step" else params.prompt_tokens,
    )


def extrapolations(
    calibration: Calibration, system: System, device: Device, layout: Layout, times: Sequence[Timed] = tuple(_TIMES)
) -> Iterator[str]:
    """A sentence for each time that lies outside what was measured."""
    if not isinstance(device, SheetDevice):
        yield "No die was built, so none of its figures rests on a measurement."
        return
    if not calibration.coverage:
        yield "This calibration does not record what was measured; fit it again to learn where it extrapolates."
        return
    unmeasured = {"step": ("drafts", "moonep"), "first token": ("cached", "images")}
    for timed in times:
        ways = [*outside(calibration.coverage, case_of(timed, system, device, layout))]
        ways += [f"no measurement has {key}" for key in unmeasured[timed] if getattr(system.params, key)]
        if ways:
            yield f"The {timed} lies outside what was measured: {'; '.join(ways)}."


def engine_range(
    calibration: Calibration, system: System, device: Device, layout: Layout
) -> dict[str, tuple[EngineTime, EngineTime]]:
    """The same layout under each measured engine, on whatever device that was. One engine alone gives no range."""
    if not isinstance(device, SheetDevice):
        return {}
    params = system.params.model_copy(update=asdict(layout))

    def under(engine: str) -> System:
        efficiency = calibration.efficiencies(groups_of(system.model.census, device.sheet, engine))
        hardware = sheet_hardware(device.sheet, engine)
        return replace(system, params=params, hardware=hardware, efficiency=efficiency.model_copy(update=device.given))

    ranges = {}
    for timed, key in _TIMES.items():
        engines = list(dict.fromkeys(each.engine for each in calibration.coverage if each.timed == timed))
        if len(engines) > 1:
            scores = scores_of([under(engine) for engine in engines])
            times = [EngineTime(engine, getattr(score, key)) for engine, score in zip(engines, scores, strict=True)]
            ranges[key] = min(times, key=lambda each: each.ms), max(times, key=lambda each: each.ms)
    return ranges
