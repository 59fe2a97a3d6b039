"""The MAC array's stages against its clock rate and area. A rerun resumes from the result cache."""

from kpugen.flows import SynthResult, predict, synthesize, verify
from kpugen.flows.datasheet import markdown_table
from kpugen.hw import MacParams

from .pages import progress, publish

PAGE = "docs/mac.md"
PLAIN = MacParams(rows=64, cols=16)
DEPTHS = range(3, 13)
TARGET_MHZ, MOST_STAGES, MOST_AREA_RATIO = 800, 12, 2
# No mapping meets this, so every effort is tried.
OUT_OF_REACH_MHZ = 5000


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


def _target() -> bool:
    design = PLAIN.replace(pipeline=MOST_STAGES)
    gates, passed = _gates(design, clock_mhz=TARGET_MHZ), verify(design, progress=progress).passed
    ratio = gates.area_um2.total / _gates(PLAIN).area_um2.total
    header = ("latency, cycles", "path, ns", "MHz", "area, mm²", "times that of 3 stages", "RTL equals model")
    row = (design.latency, f"{gates.critical_path_ns:.2f}", *_figures(gates), f"{ratio:.2f}", "yes" if passed else "NO")
    publish("pipeline-target", markdown_table(header, [row]), PAGE)
    return passed and gates.meets_clock and ratio <= MOST_AREA_RATIO and design.latency <= MOST_STAGES


def _gates(design: MacParams, **options: float) -> SynthResult:
    return synthesize(design, timer="opensta", progress=progress, **options)


def _figures(result: SynthResult) -> tuple[str, str]:
    return f"{result.max_clock_mhz:,.0f}", f"{result.area_um2.total / 1e6:.3f}"
