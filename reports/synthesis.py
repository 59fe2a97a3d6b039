"""A synthesis result, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from ..flows import SynthResult
from .tables import table
from .wording import SYNTHESIS_CAVEAT, area_each, timer_note


def synth_parts(result: SynthResult) -> Iterator[RenderableType]:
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
            yield table((kind, "instances", f"{size} each", "µm² each", "µm² in all"), rows, numbers=(1, 2, 3, 4))
    yield table(
        ("critical path", "ns"),
        ((point.signal, f"{point.arrival_ns:.2f}") for point in result.critical_path),
        numbers=(1,),
    )
    each = f" ({area_each(result)})" if result.design.parallelism[0] > 1 else ""
    yield f"Area: {area.logic:,.0f} logic + {area.macro:,.0f} macros = {area.total:,.0f} µm²{each}"
    if result.macros:
        yield f"With an assumed overhead for each macro: {area.total_with_macro_overhead:,.0f} µm²"
    verdict = "meets" if result.meets_clock else "MISSES"
    fastest = f"{result.critical_path_ns:.2f} ns, or {result.max_clock_mhz:.0f} MHz"
    yield f"Critical path: {fastest}; {verdict} {result.clock_mhz:g} MHz"
    yield f"Timed by {timer_note(result)}.\n{SYNTHESIS_CAVEAT}"
