"""Chips that are cut for a fast clock, and chips on single-port macros."""

from kpugen.flows import SynthResult, synthesize
from kpugen.flows.generation import build_rtl
from kpugen.flows.hierarchy import instances_of
from kpugen.hw import ChipParams
from kpugen.hw.designs import CHIPS

from .batches import BATCH, Case, serving
from .chips import COSINE_LIMIT, run_case
from .pages import Row, progress, publish, table, verdict

CLOCK_MHZ = 500
NANO_TOKENS_PER_S, NANO_MM2 = 500_000, 4.0
SERVE_CYCLES, SERVE_MM2 = (8600, 3500), 9.0
SINGLE_PORT_SHARE, SINGLE_PORT_COST = 0.8, 0.05
_CASES = (f"{BATCH} sequences, cycles per token", "prompt, cycles per token")


def _synthesized(design: ChipParams) -> SynthResult:
    options = {"recipe": "area", "timer": "opensta", "memories": "modelled"}
    return synthesize(design, clock_mhz=CLOCK_MHZ, progress=progress, **options)


def _gate_figures(gates: SynthResult) -> Row:
    area = gates.area_um2
    return {
        "clock, MHz": f"{gates.clock_mhz:g}",
        "path, ns": f"{gates.critical_path_ns:.2f}",
        "area, mm²": f"{area.total / 1e6:.2f}",
        "logic": f"{area.logic / 1e6:.2f}",
        "macros": f"{area.macro / 1e6:.2f}",
    }


def nano() -> bool:
    gates, long = _synthesized(CHIPS["nano-fast"]), run_case("nano-fast", "long")
    speed = 1e6 * min(CLOCK_MHZ, gates.max_clock_mhz) / long.cycles_per_token
    figures = {"chip": "`nano-fast`", "cycles per token": f"{long.cycles_per_token:,.0f}", "tok/s": f"{speed:,.0f}"}
    figures |= _gate_figures(gates)
    publish("nano-fast", table([figures | {"RTL equals model": verdict(long.passed)}]))
    publish("nano-fast", table([figures], without=("logic", "macros")), "README.md")
    is_right = long.passed and long.worst_cosine_gap <= COSINE_LIMIT
    return is_right and speed >= NANO_TOKENS_PER_S and gates.area_um2.total <= NANO_MM2 * 1e6


def _served(design: ChipParams, cases: list[Case]) -> tuple[list[float], bool]:
    """Each case's cycles per token, and whether the RTL equals the model in all."""
    results = [case.simulate(design) for case in cases]
    return list(map(Case.cycles_per_token, cases, results)), all(result.passed for result in results)


def serve() -> bool:
    design, *cases = serving("k3-serve-fast")
    gates, (cycles, passed) = _synthesized(design), _served(design, cases)
    figures = {name: f"{each:,.0f}" for name, each in zip(_CASES, cycles, strict=True)} | _gate_figures(gates)
    publish("serve-fast", table([figures | {"RTL equals model": verdict(passed)}]))
    is_quick = all(each <= limit for each, limit in zip(cycles, SERVE_CYCLES, strict=True))
    return passed and is_quick and gates.meets_clock and gates.area_um2.total <= SERVE_MM2 * 1e6


def single_port() -> bool:
    usual, *cases = serving()
    design = usual.replace(memories_ports=1)
    rtl = build_rtl(design.replace(arithmetic="plain"), progress=progress)
    modules = {module.name: module for module in rtl.modules}
    macros = [modules[name] for name in instances_of(rtl).values()]
    share = sum(each.macro_bits for each in macros if each.macro_ports == 1) / sum(each.macro_bits for each in macros)
    (cycles, passed), (usual_cycles, _) = _served(design, cases), _served(usual, cases)
    costs = [own / other - 1 for own, other in zip(cycles, usual_cycles, strict=True)]
    figures = {"bits in single-port macros": f"{share:.0%}"}
    figures |= {name: f"{own:,.0f} ({cost:+.1%})" for name, own, cost in zip(_CASES, cycles, costs, strict=True)}
    publish("single-port", table([figures | {"RTL equals model": verdict(passed)}]))
    return passed and share >= SINGLE_PORT_SHARE and max(costs) <= SINGLE_PORT_COST
