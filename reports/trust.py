"""What an estimate and a plan both say of their grounds."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table

from ..flows.systems.devices import Assumed
from ..flows.systems.estimation import EstimateResult
from ..flows.systems.planning import PlanResult
from ..flows.systems.trust import EngineTime
from .figures import figure
from .tables import table

_TIMES = {"step_ms": "a step", "first_token_ms": "a lone first token"}


def engine_sentence(ranges: Mapping[str, tuple[EngineTime, EngineTime]]) -> str:
    spans = (
        f"{_TIMES[key]} takes from {figure(quick.ms)} ms ({quick.engine}) to {figure(slow.ms)} ms ({slow.engine})"
        for key, (quick, slow) in ranges.items()
    )
    return f"Between measured engines, {', and '.join(spans)}."


def assumption_parts(result: EstimateResult | PlanResult) -> Iterator[RenderableType]:
    if isinstance(result, EstimateResult):
        yield _assumption_table(result.assumptions)
        return
    for fleet in result.fleets:
        yield f"Assumptions for {fleet.device}:"
        yield _assumption_table(fleet.assumptions)


def _assumption_table(assumptions: Iterable[Assumed]) -> Table:
    rows = (
        (each.name, each.value if isinstance(each.value, str) else f"{each.value:.4g}", each.source)
        for each in assumptions
    )
    return table(("key", "value", "source"), rows, numbers=(1,))
