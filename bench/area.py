"""Area and timing of the units, beside a plain array. A rerun resumes from the result cache."""

from kpugen.flows import synthesize, verify
from kpugen.flows.synthesis.measurement import measure
from kpugen.flows.synthesis.recipes import RECIPES
from kpugen.hw import load_design
from kpugen.rtl_gen.verilog.export import export

from .pages import Row, progress, publish, table, verdict
from .plain_array import PlainArray

ROWS, COLS = 64, 16
# Each design's limit in µm² of logic per multiply-add or lane, under the area recipe at 100 MHz.
LIMITS = {"mac weights=int4": 420, "mac weights=mxfp4": None, "mac weights=both": 520, "kda": 10_000, "attnres": None}
_PER_LANE = "logic per multiply-add or lane, µm²"


def _row(design: str, recipe: str, logic: float, macros: float, count: int, limit: int | None, path_ns: float) -> Row:
    return {
        "design": design,
        "recipe": recipe,
        "logic, µm²": f"{logic:,.0f}",
        "macros, µm²": f"{macros:,.0f}",
        _PER_LANE: f"{logic / count:,.0f}",
        "limit": f"{limit:,}" if limit else "",
        "critical path, ns": f"{path_ns:.2f}",
    }


def run() -> bool:
    rows, plain = [], export(PlainArray(ROWS, COLS), "plain")
    for recipe in RECIPES:
        for words, limit in LIMITS.items():
            design = load_design(*words.split())
            gates = synthesize(design, recipe=recipe, timer="opensta", progress=progress)
            area, (count, _), limit = gates.area_um2, design.parallelism, limit if recipe == "area" else None
            rows.append(_row(f"`{words}`", recipe, area.logic, area.macro, count, limit, gates.critical_path_ns))
        found = measure(plain, recipe, timer="opensta", progress=progress)
        logic = sum(module.total_um2 for module in found.modules)
        rows.append(_row("plain `a * w` array", recipe, logic, 0, ROWS * COLS, None, found.timing.critical_path_ns))
    tools = ", ".join(f"{name} {version}" for name, version in found.tools.items())
    publish("area", f"{table(rows)}\n\nTools: {tools}.")
    return _headline()


def _headline() -> bool:
    rows, within_limits = [], True
    for words, limit in LIMITS.items():
        design = load_design(*words.split())
        gates = synthesize(design, recipe="area", timer="opensta", progress=progress)
        passed, (count, lane) = verify(design, progress=progress).passed, design.parallelism
        each = gates.area_um2.logic / count
        within_limits &= passed and gates.meets_clock and each <= (limit or each)
        row = {
            "design": f"`{words}`",
            "size": f"{design.size_label}, {count:,} {lane}s".replace("x", " × ", 1),
            "area, mm²": f"{gates.area_um2.total / 1e6:.3f}",
            _PER_LANE: f"{each:,.0f}",
            "critical path, ns": f"{gates.critical_path_ns:.2f}",
            "RTL equals model": verdict(passed),
        }
        rows.append(row)
    publish("headline", table(rows), "README.md")
    return within_limits
