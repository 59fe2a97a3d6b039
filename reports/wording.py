"""Sentences that the terminal and the HTML report share."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from .. import flows
from ..hw.designs import design_words
from ..hw.params import UnitParams
from ..inputs.messages import counted, show
from .figures import figure, with_prefix

if TYPE_CHECKING:
    from ..flows import PredictResult, RunResult, SynthResult

SYNTHESIS_CAVEAT = "Synthesis estimates: no placement, routing or clock tree, and macros at a flat price per bit."
MODELLED_CAVEAT = "Synthesis estimates: no placement, routing or clock tree, and macros modelled by CACTI at 45 nm."
TIMELINE_NOTE = (
    "The upper rows show which part of the model is on the critical path, and the lower ones which units have work. "
    "A step ends with its last write, so the next one may begin inside it."
)
# The limit that `make bench-predict-path` holds the model of the critical path to.
_PATH_ERROR = 0.15


def is_too_near(modelled_ns: float, clock_mhz: float) -> bool:
    """Whether a modelled path could meet the clock or miss it."""
    return abs(modelled_ns * clock_mhz / 1000 - 1) <= _PATH_ERROR


def timer_note(result: SynthResult) -> str:
    if result.timer == "opensta":
        return "OpenSTA, on the whole buffered netlist"
    return "ABC's timer, not OpenSTA: it leaves out flip-flop and wire delays, so it reads low"


def area_each(result: SynthResult) -> str:
    count, piece = result.design.parallelism
    return f"{result.area_um2.logic / count:,.0f} µm² of logic per {piece}"


def speed(result: RunResult | PredictResult) -> str:
    return (
        f"{'Simulated' if isinstance(result, flows.RunResult) else 'Speed'}: {counted(result.tokens or 0, 'token')} in "
        f"{result.cycles:,} cycles, loading included. That is {result.cycles_per_token:,.0f} per token, "
        f"or {figure(result.tokens_per_s or 0)} tok/s at {result.clock_mhz:g} MHz."
    )


def phases(result: RunResult | PredictResult) -> list[str]:
    """A line for each, if the run had several."""
    costs = {"Given": result.prefill, "Drafted": getattr(result, "drafting", None), "Generated": result.decode}
    lines = [
        f"{name}: {counted(cost.tokens, 'token')} in {cost.cycles:,} cycles, {cost.cycles / cost.tokens:,.0f} for each."
        for name, cost in costs.items()
        if cost and cost.tokens
    ]
    return lines if len(lines) > 1 else []


def power_sum(leakage_mw: float, dynamic_mw: float, clock_mhz: float) -> str:
    total, leakage, dynamic = (with_prefix(mw / 1000, "W") for mw in (leakage_mw + dynamic_mw, leakage_mw, dynamic_mw))
    return f"Power: {total} at {clock_mhz:g} MHz ({leakage} of leakage and {dynamic} dynamic)"


def typed(value: object) -> str:
    return value if isinstance(value, str) else show(value)


def command_words(design: UnitParams) -> str:
    """A design as it can be typed into a shell: a preset, and the choices that differ from it."""
    return shlex.join(design_words(design))
