"""Placed and routed units, beside their synthesis. A rerun resumes from the result cache."""

import shutil

from kpugen.flows import layout
from kpugen.flows.datasheet import markdown_table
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
    rows, is_good = [], True
    for number, (words, (clock_mhz, detailed)) in enumerate(DESIGNS.items()):
        design, folder = load_design(*words.split()), ROOT / "build" / "layouts" / str(number)
        result = layout(design, folder, clock_mhz=clock_mhz, detailed=detailed, fetch_openroad=True, progress=progress)
        is_good &= not result.violations and result.meets_clock
        areas = result.synthesized_area_um2, result.cell_area_um2 + result.macro_area_um2, result.die_area_um2
        rows.append(
            (
                f"`{words}`",
                clock_mhz,
                f"in detail, {result.violations} violations" if detailed else "globally",
                *(f"{area / 1e6:.4f}" for area in areas),
                f"{result.synthesized_path_ns:.2f}",
                f"{result.critical_path_ns:.2f}",
                f"{result.wire_length_um / 1000:,.0f}",
            )
        )
        progress(str(rows[-1]))
        if words == PICTURED:
            shutil.copy(result.picture, ROOT / "docs" / "layout.png")
    areas = ("synthesized, mm²", "placed, mm²", "die, mm²")
    header = ("design", "MHz", "routed", *areas, "synthesized path, ns", "routed path, ns", "wires, mm")
    tools = ", ".join(f"{name} {version}" for name, version in result.tools.items())
    publish("layouts", f"{markdown_table(header, rows)}\n\nTools: {tools}.", "docs/layout.md")
    return is_good
