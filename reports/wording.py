"""Sentences that the terminal and the HTML report share."""

from ..flows import SynthResult

SYNTHESIS_CAVEAT = "Synthesis estimates: no placement, routing or clock tree, and macros at a flat price per bit."


def timer_note(result: SynthResult) -> str:
    if result.timer == "opensta":
        return "OpenSTA, on the whole buffered netlist"
    return "ABC's timer, not OpenSTA: it leaves out flip-flop and wire delays, so it reads low"


def area_each(result: SynthResult) -> str:
    count, piece = result.design.parallelism
    return f"{result.area_um2.logic / count:,.0f} µm² of logic per {piece}"
