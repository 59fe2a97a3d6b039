"""The preset units' benches, on their mapped gates and with coverage."""

from kpugen.flows import verify
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.designs import UNITS
from kpugen.reports.verification import share_text

from .pages import progress, publish

PAGE = "docs/verification.md"
LEAST_LINE_PERCENT = 95


def netlists() -> bool:
    results = {name: verify(name, netlist=True, progress=progress) for name in UNITS}
    rows = (
        (
            f"`{name}`",
            f"{gates.cells:,}",
            f"{sum(case.passed for case in result.cases)} of {result.tests}",
            f"{result.cycles:,}",
        )
        for name, result in results.items()
        if (gates := result.netlist)
    )
    publish("netlists", markdown_table(("unit", "cells, `area` recipe", "cases passed", "cycles"), rows), PAGE)
    return all(result.passed for result in results.values())


def coverage() -> bool:
    results = {name: verify(name, coverage=True, progress=progress) for name in UNITS}
    covered = {name: result.coverage for name, result in results.items() if result.coverage}
    rows = (
        (f"`{name}`", *map(share_text, (each.line, each.toggle, each.functional)), "; ".join(each.missed_bins))
        for name, each in covered.items()
    )
    publish("coverage", markdown_table(("unit", "lines", "bits toggled", "bins", "bins not hit"), rows), PAGE)
    reaches_the_bar = all(each.line.percent >= LEAST_LINE_PERCENT for each in covered.values())
    return reaches_the_bar and all(result.passed for result in results.values())
