"""The benches of the preset units and of a small chip, on their mapped gates and with coverage."""

from kpugen.flows import VerifyResult, verify
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw.designs import UNITS
from kpugen.reports.verification import share_text

from .pages import ROOT, progress, publish

PAGE = "docs/verification.md"
SMALL_CHIP = ROOT / "examples" / "chip-small.toml"
LEAST_LINE_PERCENT = 95


def _publish_gates(block: str, noun: str, results: dict[str, VerifyResult]) -> bool:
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
    publish(block, markdown_table((noun, "cells, `area` recipe", "cases passed", "cycles"), rows), PAGE)
    return all(result.passed for result in results.values())


def netlists() -> bool:
    return _publish_gates("netlists", "unit", {name: verify(name, netlist=True, progress=progress) for name in UNITS})


def chip_netlist() -> bool:
    result = verify(SMALL_CHIP, netlist=True, progress=progress)
    return _publish_gates("chip-netlist", "chip", {SMALL_CHIP.name: result})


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


def chip_coverage() -> bool:
    result = verify(SMALL_CHIP, coverage=True, progress=progress)
    whole = result.coverage
    assert whole
    rows = [(each.name, share_text(each.line), share_text(each.toggle)) for each in whole.parts]
    rows.append(("whole chip", share_text(whole.line), share_text(whole.toggle)))
    missed = f"Not hit: {'; '.join(whole.missed_bins)}." if whole.missed_bins else ""
    summary = f"Its {result.tests} cases take {result.cycles:,} cycles, and hit {share_text(whole.functional)} bins."
    table = markdown_table(("part", "lines", "bits toggled"), rows)
    publish("chip-coverage", f"{table}\n\n{summary} {missed}".rstrip(), PAGE)
    return result.passed and all(each.line.percent >= LEAST_LINE_PERCENT for each in whole.parts)
