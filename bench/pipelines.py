"""The units' stages against their clock rate and area. A rerun resumes from the result cache."""

from typing import Any

from kpugen.flows import SynthResult, predict, synthesize, verify
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.hw import AttnResParams, KdaParams, MacParams

from .pages import progress, publish, verdict

PAGE = "docs/mac.md"
PLAIN = MacParams(rows=64, cols=16)
DEPTHS = range(3, 13)
TARGET_MHZ, MOST_STAGES, MOST_AREA_RATIO = 800, 12, 2
# No mapping meets this, so every effort is tried.
OUT_OF_REACH_MHZ = 5000
UNIT_PIPELINE = 7
UNIT_CONDITIONS = {"clock_mhz": 600, "memories": "modelled", "input_delay": "20%", "output_delay": "20%"}


def run() -> bool:
    meets_target = _target()
    rows = []
    for depth in DEPTHS:
        design = PLAIN.replace(pipeline=depth)
        smallest, fastest = _gates(design), _gates(design, clock_mhz=OUT_OF_REACH_MHZ)
        error = predict(design, recipe="area").area_um2.total / smallest.area_um2.total - 1
        rows.append((depth, *_figures(smallest), f"{error:+.1%}", *_figures(fastest)))
    header = ("stages", "for area: MHz", "mm²", "error of `predict`'s area", "for speed: MHz", "mm²")
    publish("pipeline-depths", markdown_table(header, rows), PAGE)
    return meets_target


def units() -> bool:
    rows, met = [], True
    for preset in (KdaParams(), AttnResParams()):
        design = preset.replace(pipeline=UNIT_PIPELINE, registered_ports=True)
        plain, fast = _gates(preset, memories="modelled"), _gates(design, **UNIT_CONDITIONS)
        ratio, passed = fast.area_um2.total / plain.area_um2.total, verify(design, progress=progress).passed
        met &= passed and fast.meets_clock and ratio <= MOST_AREA_RATIO
        figures = f"{fast.critical_path_ns:.2f}", _figures(fast)[1], f"{ratio:.2f}", verdict(passed)
        rows.append((f"`{design.kind}`", design.latency, *figures))
    header = ("unit", "latency, cycles", "path, ns", "area, mm²", "times the preset's", "RTL equals model")
    publish("pipeline-units", markdown_table(header, rows), "docs/pipelines.md")
    return met


def _target() -> bool:
    design = PLAIN.replace(pipeline=MOST_STAGES)
    gates, passed = _gates(design, clock_mhz=TARGET_MHZ), verify(design, progress=progress).passed
    ratio = gates.area_um2.total / _gates(PLAIN).area_um2.total
    header = ("latency, cycles", "path, ns", "MHz", "area, mm²", "times that of 3 stages", "RTL equals model")
    row = (design.latency, f"{gates.critical_path_ns:.2f}", *_figures(gates), f"{ratio:.2f}", verdict(passed))
    publish("pipeline-target", markdown_table(header, [row]), PAGE)
    return passed and gates.meets_clock and ratio <= MOST_AREA_RATIO and design.latency <= MOST_STAGES


def _gates(design: MacParams, **options: Any) -> SynthResult:
    return synthesize(design, timer="opensta", progress=progress, **options)


def _figures(result: SynthResult) -> tuple[str, str]:
    return f"{result.max_clock_mhz:,.0f}", f"{result.area_um2.total / 1e6:.3f}"
