"""A prediction, and a fit of its unit costs, for a terminal."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.console import RenderableType

from ..flows import CostFitResult, PredictResult
from .figures import area, area_sum, figure, with_prefix
from .tables import table
from .wording import MODELLED_CAVEAT, SYNTHESIS_CAVEAT, command_words, is_too_near, phases, power_sum, speed


def prediction_parts(result: PredictResult) -> Iterator[RenderableType]:
    areas, power, per_token = result.area_um2, result.power_mw, result.cycles_per_token
    yield f"{command_words(result.design)}\nEvery figure is modelled: nothing was simulated or synthesized."
    if per_token:
        busy = {name: f"{cycles / per_token:.0%}" for name, cycles in result.busy.items()}
        rows = (
            (name, f"{each.logic / 1e6:.3f}", f"{each.macro / 1e6:.3f}", busy.get(name, ""))
            for name, each in areas.units.items()
        )
        yield table(("part", "logic, mm²", "macros, mm²", "busy"), rows, numbers=(1, 2, 3))
        states = ((state, f"{cycles:,.0f}") for state, cycles in result.spent.items())
        yield table(("spent on, or waiting for", "cycles per token"), states, numbers=(1,))
        yield speed(result)
        yield from phases(result)
    elif result.timing:
        yield table(("timing", "cycles"), result.timing.items(), numbers=(1,))
    yield from result.notes
    mapping = _mapping(result.recipe, result.effort)
    yield f"Area: {area_sum(areas.logic, areas.macro)}, fitted to {result.library} by the {mapping}"
    if result.critical_path_ns:
        verdict = f"{'meets' if result.meets_clock else 'MISSES'} {result.clock_mhz:g} MHz"
        if is_too_near(result.critical_path_ns, result.clock_mhz):
            verdict = f"too near {result.clock_mhz:g} MHz to tell without `kpugen synth`"
        fastest = f"{result.critical_path_ns:.2f} ns, or {result.max_clock_mhz:.0f} MHz"
        yield f"Critical path: {fastest} ({result.critical_stage}); {verdict}"
    if result.max_tokens_per_s:
        yield f"At its own clock: {figure(result.max_tokens_per_s)} tok/s"
    yield power_sum(power.leakage, power.dynamic, result.clock_mhz) + ("" if per_token else ", working in every cycle")
    if result.energy_uj_per_token:
        yield f"Energy: {with_prefix(result.energy_uj_per_token / 1e6, 'J')} per token"
    assumed = " ".join(f"{name}={value:g}" for name, value in asdict(result.assumptions).items())
    yield "Toggles are fitted to simulated gates, without glitches, and macros' power is assumed."
    yield f"Power assumptions: {assumed}\n{SYNTHESIS_CAVEAT if result.memories == 'flat' else MODELLED_CAVEAT}"


def _mapping(recipe: str, effort: str) -> str:
    return f"{recipe} recipe" if effort == "none" else f"{recipe} recipe with {effort} effort"


def cost_fit_parts(result: CostFitResult) -> Iterator[RenderableType]:
    rows = (
        (row.design, row.recipe, area(row.synthesized_um2), f"{row.fitted_um2 / row.synthesized_um2 - 1:+.1%}")
        for row in result.designs
    )
    yield table(("design", "recipe", "synthesized logic", "fit is off by"), rows, numbers=(2, 3))
    yield f"The fit saw these designs, so others can be further off than its worst, {result.worst_error:.1%}."
    paths = (
        (
            row.design,
            _mapping(row.recipe, row.effort),
            f"{row.timed_ns:.2f}",
            f"{row.fitted_ns / row.timed_ns - 1:+.1%}",
        )
        for row in result.paths
    )
    if result.paths:
        yield table(("design", "mapping", "critical path, ns", "fit is off by"), paths, numbers=(2, 3))
    else:
        yield "OpenSTA could not be had, so the costs have no delays."
    yield f"Wrote the costs for {result.library} to {result.file}; give it to `kpugen predict --costs`."
