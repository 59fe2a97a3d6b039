"""Sentences that the terminal and the HTML report share."""

import shlex

from ..flows import PredictResult, RunResult, SynthResult
from ..hw.params import UnitParams
from ..inputs.messages import show

SYNTHESIS_CAVEAT = "Synthesis estimates: no placement, routing or clock tree, and macros at a flat price per bit."
MODELLED_CAVEAT = "Synthesis estimates: no placement, routing or clock tree, and macros modelled by CACTI at 45 nm."


def timer_note(result: SynthResult) -> str:
    if result.timer == "opensta":
        return "OpenSTA, on the whole buffered netlist"
    return "ABC's timer, not OpenSTA: it leaves out flip-flop and wire delays, so it reads low"


def area_each(result: SynthResult) -> str:
    count, piece = result.design.parallelism
    return f"{result.area_um2.logic / count:,.0f} µm² of logic per {piece}"


def speed(result: RunResult) -> str:
    return (
        f"Simulated: {result.tokens} tokens in {result.cycles:,} cycles, loading included. That is "
        f"{result.cycles_per_token:,.0f} per token, or {result.tokens_per_s:,.0f} tok/s at {result.clock_mhz:g} MHz."
    )


def phases(result: RunResult | PredictResult) -> list[str]:
    """A line for each, if the run had several."""
    costs = {"Given": result.prefill, "Drafted": getattr(result, "drafting", None), "Generated": result.decode}
    lines = [
        f"{name}: {cost.tokens:,} tokens in {cost.cycles:,} cycles, {cost.cycles / cost.tokens:,.0f} for each."
        for name, cost in costs.items()
        if cost and cost.tokens
    ]
    return lines if len(lines) > 1 else []


def typed(value: object) -> str:
    return value if isinstance(value, str) else show(value)


def command_words(design: UnitParams) -> str:
    """A design as it can be typed into a shell."""
    choices = (f"{key}={typed(value)}" for key, value in design.choices.items())
    return shlex.join([design.kind, *choices])
