"""How Nangate45's figures carry over to a smaller node, and what each kind of memory gives. All are second-hand."""

import math
from dataclasses import dataclass
from typing import Literal

Outlook = Literal["worst", "central", "best"]


@dataclass(frozen=True)
class Span:
    """A figure at its least and most favourable. The central value is their geometric mean."""

    worst: float
    best: float
    source: str

    def at(self, outlook: Outlook) -> float:
        return {"worst": self.worst, "best": self.best}.get(outlook, math.sqrt(self.worst * self.best))


@dataclass(frozen=True, kw_only=True)
class Node:
    """Logic's area, energy and speed are against 45 nm. `sram_mbit_mm2` is that of a large macro with one port."""

    logic_scale: Span
    energy_scale: Span
    sram_mbit_mm2: Span
    speed_scale: Span


def _logic(scale: float, source: str = "Stillmaker and Baas, 2017") -> Span:
    return Span(2 * scale, scale, f"{source}; twice that at worst, as methods differ by so much")


def _sram(density: float, source: str = "trade press") -> Span:
    return Span(0.8 * density, density, f"{source}; a fifth less at worst, assumed")


_AT_7_NM = "Stillmaker and Baas, 2017, at best and DeepScaleTool at worst"
_LOGIC_AT_7_NM, _SRAM_AT_7_NM = 0.059, 25.0
_SPEED_AT_7_NM = Span(1.4, 2, "our units synthesized on ASAP7 at worst; assumed at best, for faster cells")
# CACTI's densest macro at 45 nm, which has one port.
SRAM_AT_45_NM = 1 / 0.41


def _following(scale: float) -> Node:
    """Makes a node of which only the logic's area is quoted. Its other figures follow that, from those at 7 nm."""
    progress, source = math.log(scale) / math.log(_LOGIC_AT_7_NM), "assumed, from 7 nm by the logic's area"
    return Node(
        logic_scale=_logic(scale),
        energy_scale=Span(0.175**progress, 0.04**progress, source),
        sram_mbit_mm2=_sram(SRAM_AT_45_NM * (_SRAM_AT_7_NM / SRAM_AT_45_NM) ** progress, source),
        speed_scale=Span(_SPEED_AT_7_NM.worst**progress, _SPEED_AT_7_NM.best**progress, source),
    )


NODES = {
    45: Node(
        logic_scale=Span(1, 1, "Nangate45 itself"),
        energy_scale=Span(1, 1, "Nangate45 itself"),
        sram_mbit_mm2=Span(SRAM_AT_45_NM, SRAM_AT_45_NM, "CACTI itself"),
        speed_scale=Span(1, 1, "Nangate45 itself"),
    ),
    16: _following(0.19),
    10: _following(0.10),
    7: Node(
        logic_scale=_logic(_LOGIC_AT_7_NM),
        energy_scale=Span(0.175, 0.04, _AT_7_NM),
        sram_mbit_mm2=_sram(_SRAM_AT_7_NM),
        speed_scale=_SPEED_AT_7_NM,
    ),
    5: Node(
        logic_scale=_logic(_LOGIC_AT_7_NM / 1.8, "a foundry's claim of 1.8 times the density at 7 nm"),
        energy_scale=Span(0.175, 0.04, f"as at 7 nm: {_AT_7_NM}"),
        sram_mbit_mm2=_sram(31.8),
        speed_scale=_following(_LOGIC_AT_7_NM / 1.8).speed_scale,
    ),
}


@dataclass(frozen=True)
class Stack:
    """A stack of HBM, or a package of LPDDR. `gb` is the largest on offer, and `phy_mm2` is for 1,024 bits of bus."""

    tb_s: Span
    gb: float
    bus_bits: int
    pj_per_bit: Span
    phy_mm2: Span


_HBM_ENERGY, _HBM_PHY = Span(3.9, 3.9, "trade press, for HBM3E"), Span(10.45, 10.45, "LLMCompass")
STACKS = {
    "hbm3e": Stack(Span(1.2, 1.2, "trade press"), 36, 1024, _HBM_ENERGY, _HBM_PHY),
    "hbm4": Stack(Span(2.0, 2.8, "trade press"), 64, 2048, _HBM_ENERGY, _HBM_PHY),
    "lpddr5x": Stack(
        Span(0.0682, 0.0682, "64 bits at 8,533 MT/s"),
        32,
        64,
        Span(6.1, 3.5, "worked out from data sheets"),
        Span(64, 32, "assumed"),
    ),
}
