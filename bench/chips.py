"""The preset chips beside nano-kpu. A rerun resumes from the result cache."""

from itertools import product

from kpugen.flows import RunResult, run, synthesize, verify
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.runs.profile import STATES
from kpugen.flows.synthesis.recipes import RECIPES
from kpugen.hw import load_design
from kpugen.hw.technology.cells import NANO_KPU

from .pages import Row, progress, publish, table, test_data, verdict

CASES = ("long", "short", "group64", "greedy")
# Each chip's most cycles per token, and most mm² by the baseline recipe.
LIMITS = {"nano": (500, 4.0), "nano-lite": (4803, 0.96)}
COSINE_LIMIT, CLOCK_NS = 2e-5, 10.0


def run_case(preset: str, case: str, memory: str = "timed") -> RunResult:
    design = load_design(preset, "arithmetic=heaps")  # the form that is synthesized
    return run(design, image=test_data() / "nano" / case / "image.bin", memory=memory, progress=progress)


def decoding() -> bool:
    rows, passed = [], True
    for preset in LIMITS:
        runs = {(case, "timed"): run_case(preset, case) for case in CASES}
        runs |= {("long", memory): run_case(preset, "long", memory) for memory in ("slow", "stress", "slow-stress")}
        for (case, memory), result in runs.items():
            figures = (f"{result.cycles_per_token:,.1f}", f"{result.bytes_read_per_token:,.0f}")
            equal = verdict(result.passed)
            rows.append((f"`{preset}`", case, memory, result.tokens, *figures, f"{result.worst_cosine_gap:.1e}", equal))
            passed &= result.passed and result.worst_cosine_gap <= COSINE_LIMIT
        long = runs["long", "timed"]
        passed &= runs["greedy", "timed"].cycles <= 1.05 * long.cycles and verify(preset, progress=progress).passed
        passed &= runs["long", "slow"].cycles <= 1.1 * long.cycles
    header = ("chip", "case", "memory", "tokens", "cycles per token", "bytes read per token", "worst 1 - cos")
    publish("decoding", markdown_table((*header, "RTL equals model"), rows))
    return passed


def _profile_table(result: RunResult) -> str:
    states = [state for state in STATES if any(part.cycles[state] >= 0.5 for part in result.profile.parts)]
    rows = [
        (f"`{part.name}`", f"{part.total:,.0f}", *(f"{part.cycles[state]:,.0f}" for state in states))
        for part in result.profile.parts
    ]
    busy = ", ".join(f"{name} {cycles / result.cycles_per_token:.0%}" for name, cycles in result.profile.units.items())
    first = f"The first token takes {result.profile.first_token_cycles:,} cycles."
    return f"{markdown_table(('part', 'total', *states), rows)}\n\nBusy: {busy}. {first}"


def _compared(chip: str, cycles_per_token: float, mm2: float, logic: float, macros: float, path_ns: float) -> Row:
    return {
        "chip": chip,
        "cycles per token": f"{cycles_per_token:,.0f}",
        "tok/s at 100 MHz": f"{1e8 / cycles_per_token:,.0f}",
        "speed": f"{round(NANO_KPU.cycles_per_token / cycles_per_token, 1):g}×",
        "area, mm²": f"{mm2:.2f}",
        "logic": f"{logic:.2f}",
        "macros": f"{macros:.2f}",
        "path, ns": f"{path_ns:.2f}",
    }


def comparison() -> bool:
    quoted = NANO_KPU.area_mm2, NANO_KPU.logic_mm2, NANO_KPU.macro_mm2, NANO_KPU.critical_path_ns
    rows, passed = [_compared("nano-kpu (quoted)", NANO_KPU.cycles_per_token, *quoted)], True
    for preset, (most_cycles, most_mm2) in LIMITS.items():
        long = run_case(preset, "long")
        gates = synthesize(preset, recipe="baseline", timer="opensta", progress=progress)
        mm2, logic, macros = (each / 1e6 for each in (gates.area_um2.total, gates.area_um2.logic, gates.area_um2.macro))
        rows.append(_compared(f"`{preset}`", long.cycles_per_token, mm2, logic, macros, gates.critical_path_ns))
        passed &= long.passed and long.cycles_per_token <= most_cycles and mm2 <= most_mm2
        passed &= gates.critical_path_ns <= CLOCK_NS
        publish(f"profile-{preset}", _profile_table(long))
    publish("comparison", table(rows))
    publish("chips", table(rows, without=("logic", "macros")), "README.md")
    return passed


def recipes() -> bool:
    rows, passed = [], True
    for preset, recipe in product(LIMITS, RECIPES):
        gates = synthesize(preset, recipe=recipe, timer="opensta", progress=progress)
        areas = (f"{each / 1e6:.2f}" for each in (gates.area_um2.total, gates.area_um2.total_with_macro_overhead))
        clock, top_speed = gates.max_clock_mhz, gates.max_clock_mhz * 1e6 / run_case(preset, "long").cycles_per_token
        rows.append(
            (f"`{preset}`", recipe, *areas, f"{gates.critical_path_ns:.2f}", f"{clock:.0f}", f"{top_speed:,.0f}")
        )
        passed &= gates.critical_path_ns <= CLOCK_NS
    header = ("chip", "recipe", "area, mm²", "with macro overhead, mm²", "path, ns", "top clock, MHz", "tok/s there")
    publish("recipes", markdown_table(header, rows))
    return passed
