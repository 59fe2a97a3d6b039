"""A synthesis result, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import SynthResult
from ..flows.constraints import NO_BUDGETS
from ..flows.synthesis.measurement import ModuleArea
from ..flows.synthesis.power import PowerReport
from ..hw.core.chip import ChipParams
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import allows_effort, efforts_of
from ..inputs.messages import counted
from .figures import area, area_sum, figure, fine_figure, with_prefix
from .tables import table
from .tiling import tiling_parts
from .wording import MODELLED_CAVEAT, SYNTHESIS_CAVEAT, area_each, command_words, power_sum, timer_note


def synth_parts(result: SynthResult) -> Iterator[RenderableType]:
    areas = result.area_um2
    steered = f", remapped for speed with {result.effort} effort" if result.effort != "none" else ""
    yield f"{command_words(result.design)}\n{result.library}, {result.recipe} recipe{steered}"
    rows = ((row.name, row.instances, f"{row.cells:,}", *_areas(row)) for row in result.modules)
    yield table(("module", "instances", "cells each", "µm² each", "µm² in all"), rows, numbers=range(1, 5))
    if result.macros:
        yield _macro_table(result)
    yield from tiling_parts(result.tiling)
    yield table(
        ("critical path", "ns"),
        ((point.signal, f"{point.arrival_ns:.2f}") for point in result.critical_path),
        numbers=(1,),
    )
    if power := result.power:
        rows = [
            (part.name, f"{part.busy:.0%}", fine_figure(part.leakage_mw), fine_figure(part.dynamic_mw))
            for part in power.parts
        ]
        if len(rows) > 1:
            yield table(("part", "busy", "leakage, mW", "dynamic, mW"), rows, numbers=(1, 2, 3))
    each = f", or {area_each(result)}" if result.design.parallelism[0] > 1 else ""
    yield f"Area: {area_sum(areas.logic, areas.macro)} by the {result.recipe} recipe{each}"
    if result.macros and result.memories == "flat":
        yield f"With an assumed overhead for each macro: {area(areas.total_with_macro_overhead)}"
    verdict = "meets" if result.meets_clock else "MISSES"
    fastest = f"{result.critical_path_ns:.2f} ns, or {result.max_clock_mhz:.0f} MHz"
    yield f"Critical path: {fastest}; {verdict} {result.clock_mhz:g} MHz"
    if (budgets := result.budgets) != NO_BUDGETS:
        yield (
            f"Paths include {budgets.input_delay_ns:g} ns before each input, {budgets.output_delay_ns:g} ns after each "
            f"output, and {budgets.uncertainty_ns:g} ns of clock uncertainty."
        )
    if not result.meets_clock and not isinstance(result.design, ChipParams):
        stages, allowed = result.design.choices["pipeline"], result.design.allowed("pipeline")
        yield f"More stages allow a faster clock: pipeline is {stages}, and may be {allowed}."
    if not result.meets_clock and len(efforts_of(result.recipe)) > 1 and not allows_effort(result.clock_mhz):
        yield f"Up to {DEFAULT_CLOCK_MHZ:g} MHz, this recipe spends no area on speed; try --recipe baseline."
    if power:
        yield from _power_lines(power, result.clock_mhz)
    yield f"Timed by {timer_note(result)}.\n{SYNTHESIS_CAVEAT if result.memories == 'flat' else MODELLED_CAVEAT}"
    if result.files:
        yield f"The netlist, scripts and reports are in {result.files[0].parent}"


def _areas(row: ModuleArea) -> tuple[str, str]:
    return f"{row.each_um2:,.0f}", f"{row.total_um2:,.0f}"


def _macro_table(result: SynthResult) -> RenderableType:
    header = ["macro", "instances", "bits", "ports", "µm² each", "in all"]
    if result.memories == "modelled":
        header += ["slices", "ns"]
    rows = (
        (row.name, row.instances, f"{row.bits:,}", row.ports, *_areas(row), row.slices, f"{row.access_ns or 0:.2f}")
        for row in result.macros
    )
    return table(header, (row[: len(header)] for row in rows), numbers=range(1, len(header)))


def _power_lines(power: PowerReport, clock_mhz: float) -> Iterator[str]:
    yield power_sum(power.leakage_mw, power.dynamic_mw, clock_mhz)
    kinds = {"switching": power.switching_mw, "internal": power.internal_mw, "clock pins": power.clock_mw}
    kinds |= {"macros": power.macros_mw} if power.macros_mw else {}
    yield "Dynamic power, mW: " + " + ".join(f"{fine_figure(value)} {kind}" for kind, value in kinds.items())
    if power.energy_uj_per_token:
        energy, tokens = with_prefix(power.energy_uj_per_token / 1e6, "J"), counted(power.tokens or 0, "token")
        yield f"Energy: {energy} per token over {tokens}, loading included"
    elif power.energy_pj_per_operation:
        yield f"Energy: {figure(power.energy_pj_per_operation)} pJ per {power.operation}, at full rate"
    yield f"Toggles are from {power.sampled_cycles:,} simulated cycles of the gates, with no delays and so no glitches."
    if power.macros_mw and power.assumptions:
        yield "Macros' power is assumed: " + " ".join(f"{name}={each:g}" for name, each in power.assumptions.items())
