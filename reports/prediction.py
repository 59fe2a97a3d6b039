"""A prediction, and a fit of its unit costs, for a terminal."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.console import RenderableType

from ..flows import CostFitResult, PredictResult
from .tables import table
from .wording import SYNTHESIS_CAVEAT, phases


def prediction_parts(result: PredictResult) -> Iterator[RenderableType]:
    area, power, per_token = result.area_um2, result.power_mw, result.cycles_per_token
    yield f"{result.design}\nEvery figure is modelled: nothing was simulated or synthesized."
    if per_token:
        busy = {name: f"{cycles / per_token:.0%}" for name, cycles in result.busy.items()}
        rows = (
            (name, f"{each.logic:,.0f}", f"{each.macro:,.0f}", busy.get(name, "")) for name, each in area.units.items()
        )
        yield table(("part", "logic, µm²", "macros, µm²", "busy"), rows, numbers=(1, 2, 3))
        states = ((state, f"{cycles:,.0f}") for state, cycles in result.spent.items())
        yield table(("critical path", "cycles per token"), states, numbers=(1,))
        yield (
            f"Speed: {result.tokens} tokens in {result.cycles:,} cycles, loading included. That is "
            f"{per_token:,.0f} per token, or {result.tokens_per_s:,.0f} tok/s at {result.clock_mhz:g} MHz."
        )
        yield from phases(result)
    elif result.timing:
        yield table(("timing", "cycles"), result.timing.items(), numbers=(1,))
    yield from result.notes
    yield (
        f"Area: {area.logic:,.0f} logic + {area.macro:,.0f} macros = {area.total:,.0f} µm², "
        f"fitted to {result.library} by the {result.recipe} recipe"
    )
    load = f"{result.energy_uj_per_token:,.4g} µJ per token" if per_token else "working in every cycle"
    yield (
        f"Power: {power.leakage:,.4g} leakage + {power.dynamic:,.4g} dynamic = {power.total:,.4g} mW "
        f"at {result.clock_mhz:g} MHz; {load}"
    )
    assumed = " ".join(f"{name}={value:g}" for name, value in asdict(result.assumptions).items())
    yield "Toggles are fitted to simulated gates, without glitches, and macros' power is assumed."
    yield f"In effect: {assumed}\n{SYNTHESIS_CAVEAT}"


def cost_fit_parts(result: CostFitResult) -> Iterator[RenderableType]:
    rows = (
        (row.design, row.recipe, f"{row.synthesized_um2:,.0f}", f"{row.fitted_um2 / row.synthesized_um2 - 1:+.1%}")
        for row in result.designs
    )
    yield table(("design", "recipe", "synthesized logic, µm²", "fit is off by"), rows, numbers=(2, 3))
    yield f"The fit saw these designs, so others can be further off than its worst, {result.worst_error:.1%}."
    yield f"Wrote the costs for {result.library} to {result.file}; give it to `kpugen predict --costs`."
