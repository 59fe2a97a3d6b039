"""Chips that are cut for a fast clock, and chips on single-port macros."""

from kpugen.flows import SynthResult, run, synthesize
from kpugen.flows.generation import build_rtl
from kpugen.flows.generation.datasheet import markdown_table
from kpugen.flows.hierarchy import instances_of
from kpugen.hw import ChipParams
from kpugen.hw.designs import CHIPS

from .batches import BATCH, PASSAGE, PROMPT, serving
from .chips import COSINE_LIMIT, run_case
from .pages import progress, publish

CLOCK_MHZ = 500
NANO_TOKENS_PER_S, NANO_MM2 = 500_000, 4.0
SERVE_CYCLES, SERVE_MM2 = (8600, 3500), 9.0
SINGLE_PORT_SHARE, SINGLE_PORT_COST = 0.8, 0.05
_CASES = (f"{BATCH} sequences, cycles per token", "prompt, cycles per token")


def _synthesized(design: ChipParams) -> SynthResult:
    options = {"recipe": "area", "timer": "opensta", "memories": "modelled"}
    return synthesize(design, clock_mhz=CLOCK_MHZ, progress=progress, **options)


def _gate_figures(gates: SynthResult) -> dict[str, str]:
    area = gates.area_um2
    return {
        "clock, MHz": f"{gates.clock_mhz:g}",
        "path, ns": f"{gates.critical_path_ns:.2f}",
        "area, mm²": f"{area.total / 1e6:.2f}",
        "logic": f"{area.logic / 1e6:.2f}",
        "macros": f"{area.macro / 1e6:.2f}",
    }


def _row(figures: dict[str, str]) -> str:
    return markdown_table(tuple(figures), [tuple(figures.values())])


def nano() -> bool:
    gates, long = _synthesized(CHIPS["nano-fast"]), run_case("nano-fast", "long")
    speed = 1e6 * min(CLOCK_MHZ, gates.max_clock_mhz) / long.cycles_per_token
    figures = {"chip": "`nano-fast`", "cycles per token": f"{long.cycles_per_token:,.0f}", "tok/s": f"{speed:,.0f}"}
    figures |= _gate_figures(gates)
    publish("nano-fast", _row(figures | {"RTL equals model": "yes" if long.passed else "NO"}))
    publish("nano-fast", _row({name: figures[name] for name in list(figures)[:6]}), "README.md")
    is_right = long.passed and long.worst_cosine_gap <= COSINE_LIMIT
    return is_right and speed >= NANO_TOKENS_PER_S and gates.area_um2.total <= NANO_MM2 * 1e6


def _served(design: ChipParams, ids: list[int]) -> tuple[tuple[float, float], bool]:
    """The cycles of each of `_CASES`, and whether the RTL equals the model in both."""
    passages = [ids[at * PROMPT :][:PASSAGE] for at in range(BATCH)]
    batch = run(design, tokens=passages, generate=PASSAGE, progress=progress)
    prompt = run(design, tokens=ids[:PROMPT], progress=progress)
    cycles = batch.decode.cycles / batch.decode.tokens, prompt.prefill.cycles / prompt.prefill.tokens
    return cycles, batch.passed and prompt.passed


def serve() -> bool:
    design, ids = serving("k3-serve-fast")
    gates, (cycles, passed) = _synthesized(design), _served(design, ids)
    figures = {name: f"{each:,.0f}" for name, each in zip(_CASES, cycles, strict=True)} | _gate_figures(gates)
    publish("serve-fast", _row(figures | {"RTL equals model": "yes" if passed else "NO"}))
    is_quick = all(each <= limit for each, limit in zip(cycles, SERVE_CYCLES, strict=True))
    return passed and is_quick and gates.meets_clock and gates.area_um2.total <= SERVE_MM2 * 1e6


def single_port() -> bool:
    usual, ids = serving()
    design = usual.replace(memories_ports=1)
    rtl = build_rtl(design.replace(arithmetic="plain"), progress=progress)
    modules = {module.name: module for module in rtl.modules}
    macros = [modules[name] for name in instances_of(rtl).values()]
    share = sum(each.macro_bits for each in macros if each.macro_ports == 1) / sum(each.macro_bits for each in macros)
    (cycles, passed), (usual_cycles, _) = _served(design, ids), _served(usual, ids)
    costs = [own / other - 1 for own, other in zip(cycles, usual_cycles, strict=True)]
    figures = {"bits in single-port macros": f"{share:.0%}"}
    figures |= {name: f"{own:,.0f} ({cost:+.1%})" for name, own, cost in zip(_CASES, cycles, costs, strict=True)}
    publish("single-port", _row(figures | {"RTL equals model": "yes" if passed else "NO"}))
    return passed and share >= SINGLE_PORT_SHARE and max(costs) <= SINGLE_PORT_COST
