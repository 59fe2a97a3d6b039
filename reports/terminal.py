"""Results as tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ..flows import DemoResult, DoctorResult, GenerateResult, SynthResult, VerifyResult
from .wording import SYNTHESIS_CAVEAT, area_each, timer_note

Result = GenerateResult | VerifyResult | SynthResult | DoctorResult | DemoResult


def print_result(result: Result) -> None:
    # Without markup, brackets in signal names and paths stay text.
    console = Console(markup=False, highlight=False, emoji=False)
    for part in _parts(result):
        console.print(part, soft_wrap=not isinstance(part, Table))


def _parts(result: Result) -> Iterator[RenderableType]:
    match result:
        case GenerateResult():
            yield f"{result.design}\nWrote {len(result.sources)} Verilog modules to {result.folder}"
            yield f"The top is {result.top}. Sources are listed in filelist.f; the data sheet is {result.top}.md."
        case VerifyResult():
            yield from _verify(result)
        case SynthResult():
            yield from _synth(result)
        case DoctorResult():
            for name, tool in result.tools.items():
                yield f"{name} {tool.version or 'is missing'} ({tool.purpose})\n    {tool.path or tool.advice}"
            yield f"Cache: {result.cache}"
        case DemoResult():
            yield from _demo(result)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[int] = ()) -> Table:
    columns = (
        Column(title, justify="right" if at in numbers else "left", overflow="fold") for at, title in enumerate(header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else str(cell) for cell in row))
    return table


def _verdict(passed: bool) -> Text:
    return Text("passed", "green") if passed else Text("FAILED", "bold red")


def _verify(result: VerifyResult) -> Iterator[RenderableType]:
    yield f"{result.design}\nRTL against the exact model, simulated with {result.simulator}, seed {result.seed}"
    rows = ((case.name, f"{case.cycles:,}", f"{case.beats_checked:,}", _verdict(case.passed)) for case in result.cases)
    yield _table(("case", "cycles", "beats checked", "result"), rows, numbers=(1, 2))
    for case in result.cases:
        if not case.passed:
            yield f"{case.name}: {case.failure}"
            options = f"--sim {result.simulator} --seed {result.seed} --filter {case.name} --waves"
            yield f"  replay: kpugen verify {result.design} {options}"
    yield f"{sum(case.passed for case in result.cases)} of {result.tests} cases passed in {result.cycles:,} cycles."
    if result.waves:
        yield f"Trace: {result.waves}"


def _synth(result: SynthResult) -> Iterator[RenderableType]:
    area = result.area_um2
    yield f"{result.design}\n{result.library}, {result.recipe} recipe"
    for kind, size, modules in (("module", "cells", result.modules), ("macro", "bits", result.macros)):
        rows = [
            (
                row.name,
                row.instances,
                f"{row.cells + row.bits:,}",
                f"{row.each_um2:,.0f}",
                f"{row.total_um2:,.0f}",
            )
            for row in modules
        ]
        if rows:
            yield _table((kind, "instances", f"{size} each", "µm² each", "µm² in all"), rows, numbers=(1, 2, 3, 4))
    yield _table(
        ("critical path", "ns"),
        ((point.signal, f"{point.arrival_ns:.2f}") for point in result.critical_path),
        numbers=(1,),
    )
    yield f"Area: {area.logic:,.0f} logic + {area.macro:,.0f} macros = {area.total:,.0f} µm² ({area_each(result)})"
    verdict = "meets" if result.meets_clock else "MISSES"
    speed = f"{result.critical_path_ns:.2f} ns, or {result.max_clock_mhz:.0f} MHz"
    yield f"Critical path: {speed}; {verdict} {result.clock_mhz:g} MHz"
    yield f"Timed by {timer_note(result)}.\n{SYNTHESIS_CAVEAT}"


def _demo(result: DemoResult) -> Iterator[RenderableType]:
    rows = (
        (
            unit.generated.top,
            _verdict(all(run.passed for run in unit.verified)),
            f"{max(row.error for row in unit.accuracy):.1e}",
            f"{unit.synthesized.area_um2.total:,.0f}",
            f"{unit.synthesized.critical_path_ns:.2f}",
        )
        for unit in result.units
    )
    yield _table(("unit", "simulation", "error vs float64", "area, µm²", "critical path, ns"), rows, numbers=(2, 3, 4))
    yield f"Timed by {timer_note(result.units[0].synthesized)}.\n{SYNTHESIS_CAVEAT}"
