"""Area and timing of the units, beside a plain array. A rerun resumes from the result cache."""

from kpugen.flows import synthesize, verify
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.synthesis.measurement import measure
from kpugen.hw import load_design
from kpugen.rtl_gen.verilog.export import export

from .pages import progress, publish
from .plain_array import PlainArray

ROWS, COLS = 64, 16
# Each design's limit in µm² of logic per multiply-add or lane, under the area recipe at 100 MHz.
LIMITS = {"mac weights=int4": 420, "mac weights=mxfp4": None, "mac weights=both": 520, "kda": 10_000, "attnres": None}


def run() -> bool:
    rows, headline, within_limits = [], [], True
    plain = export(PlainArray(ROWS, COLS), "plain")
    for recipe in ("area", "speed", "baseline"):
        for words, limit in LIMITS.items():
            design = load_design(*words.split())
            result = synthesize(design, recipe=recipe, timer="opensta", progress=progress)
            area, (count, piece) = result.area_um2, design.parallelism
            each, path = f"{area.logic / count:,.0f}", f"{result.critical_path_ns:.2f}"
            limit = limit if recipe == "area" else None
            rows.append(
                (
                    f"`{words}`",
                    recipe,
                    f"{area.logic:,.0f}",
                    f"{area.macro:,.0f}",
                    each,
                    f"{limit:,}" if limit else "",
                    path,
                )
            )
            if recipe == "area":
                passed = verify(design, progress=progress).passed
                within_limits &= passed and result.meets_clock and area.logic / count <= (limit or area.logic)
                size = f"{design.size_label}, {count:,} {piece}s".replace("x", " × ", 1)
                headline.append((f"`{words}`", size, f"{area.total / 1e6:.3f}", each, path, "yes" if passed else "NO"))
        found = measure(plain, recipe, timer="opensta", progress=progress)
        logic = sum(module.total_um2 for module in found.modules)
        each, path = f"{logic / ROWS / COLS:,.0f}", f"{found.timing.critical_path_ns:.2f}"
        rows.append(("plain `a * w` array", recipe, f"{logic:,.0f}", 0, each, "", path))

    per_piece = "logic per multiply-add or lane, µm²"
    header = ("design", "recipe", "logic, µm²", "macros, µm²", per_piece, "limit", "critical path, ns")
    tools = ", ".join(f"{name} {version}" for name, version in found.tools.items())
    publish("area", f"{markdown_table(header, rows)}\n\nTools: {tools}.")
    header = ("design", "size", "area, mm²", per_piece, "critical path, ns", "RTL equals model")
    publish("headline", markdown_table(header, headline), "README.md")
    return within_limits
