"""Placed and routed units, beside their synthesis. A rerun resumes from the result cache."""

import shutil

from kpugen.flows import LayoutResult, layout
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import load_design

from .pages import ROOT, progress, publish

PICTURED = "kda lanes=8"
# Each design's clock in MHz, and whether it is routed in detail.
DESIGNS = {
    "mac rows=4 cols=2 weights=int4 activations=int8 output_bits=12": (100, True),
    PICTURED: (100, False),
    "mac rows=32 cols=8": (100, False),
    "attnres lanes=8": (100, False),
    "mac rows=16 cols=4 pipeline=12": (750, False),
}


def run() -> bool:
    results = {words: _lay_out(words) for words in DESIGNS}
    shutil.copy(results[PICTURED].picture, ROOT / "docs" / "layout.png")
    areas = ("synthesized, mm²", "placed, mm²", "die, mm²")
    header = ("design", "MHz", "routed", *areas, "synthesized path, ns", "routed path, ns", "wires, mm")
    table = markdown_table(header, (_row(words, result) for words, result in results.items()))
    tools = ", ".join(f"{name} {version}" for name, version in results[PICTURED].tools.items())
    publish("layouts", f"{table}\n\nTools: {tools}.", "docs/layout.md")
    return all(result.meets_clock and not result.violations for result in results.values())


def _lay_out(words: str) -> LayoutResult:
    clock_mhz, detailed = DESIGNS[words]
    design, folder = load_design(*words.split()), ROOT / "build" / "layouts" / str(list(DESIGNS).index(words))
    return layout(design, folder, clock_mhz=clock_mhz, detailed=detailed, fetch_openroad=True, progress=progress)


def _row(words: str, result: LayoutResult) -> tuple[str, ...]:
    areas = result.synthesized_area_um2, result.cell_area_um2 + result.macro_area_um2, result.die_area_um2
    return (
        f"`{words}`",
        f"{result.clock_mhz:g}",
        "globally" if result.violations is None else f"in detail, {result.violations} violations",
        *(f"{area / 1e6:.4f}" for area in areas),
        f"{result.synthesized_path_ns:.2f}",
        f"{result.critical_path_ns:.2f}",
        f"{result.wire_length_um / 1000:,.0f}",
    )
