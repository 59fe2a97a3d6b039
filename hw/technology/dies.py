"""A die of many copies of one design, with its memory and links. None of what joins the copies has RTL."""

from typing import ClassVar, Literal, Self

from pydantic import Field as Choice
from pydantic import model_validator

from ..params import Choices
from .assumptions import Efficiencies, sourced
from .scaling import NODES, STACKS, Outlook, Span

RETICLE_MM2 = 800
_RANGE = "a range, by the node"

# With no engine and no measurement, these are for a fabric that is scheduled ahead, as a chip's programs are.
DIE_EFFICIENCIES = {
    "memory_efficiency": 0.9,
    "expert_efficiency": 0.9,
    "compute_efficiency": 0.9,
    "link_efficiency": 0.8,
    "network_efficiency": 0.6,
    "doubling_us": 0.0,
    "token_ns": 0.0,
    "link_us": 0.5,
    "network_us": 2.0,
    "exchange_factor": 1.0,
    "attention_efficiency": 0.9,
    "prompt_token_ns": 0.0,
    "launch_us": 0.0,
    "graph_factor": 1.0,
    "request_ms": 0.0,
}
# A lone core shares nothing, so it takes the cycles of its chip.
LONE_CORE_EFFICIENCIES = {f"{name}_efficiency": 1.0 for name in ("memory", "expert", "compute", "attention")}
assert set(DIE_EFFICIENCIES) == set(Efficiencies.model_fields) - {"layer_us"}


class DieParams(Choices):
    """A figure that is left unset has a range."""

    kind: ClassVar[str] = "die"

    node: int = Choice(default=7, examples=["45, 16, 10, 7 or 5"], description="process, nm", title="chosen")
    area_mm2: float | None = sourced(None, 1, 1e5, f"area to fill with cores; by default, {RETICLE_MM2}", "chosen")
    cores: int | None = sourced(None, 1, 1 << 20, "copies of the design, in place of an area", "chosen")
    hbm: Literal["hbm3e", "hbm4", "lpddr5x"] = Choice(default="hbm3e", description="kind of memory", title="chosen")
    stacks: int = sourced(8, 1, 64, "stacks of HBM, or 64-bit packages of LPDDR", "chosen")
    stack_gb: float | None = sourced(
        None, 1e-3, 1e4, "GB in a stack; by default, 36, 64 or 32 by the kind", "trade press"
    )
    stack_tb_s: float | None = sourced(None, 1e-3, 1e3, "TB/s of a stack", "a range, by the kind")
    memory_pj_per_bit: float | None = sourced(None, 0, 1e3, "energy of memory traffic", "a range, by the kind")
    phy_mm2: float | None = sourced(None, 0, 1e3, "a memory PHY of 1,024 bits, at any node", "a range, by the kind")
    logic_scale: float | None = sourced(None, 1e-4, 100, "logic's area against 45 nm", _RANGE)
    energy_scale: float | None = sourced(None, 1e-4, 100, "logic's energy against 45 nm", _RANGE)
    sram_mbit_mm2: float | None = sourced(None, 1e-2, 1e4, "density of a large macro with one port", _RANGE)
    clock_mhz: float | None = sourced(None, 1, 1e5, "the cores' clock", "a range, by the node and the core")
    placed_share: float = sourced(0.6, 0.01, 1, "cells' and macros' share of the cores' area, after wires and fabric")
    layer_cycles: float | None = sourced(None, 0, 1e9, "cycles in each layer that cores wait for each other", "a range")
    links: bool | None = Choice(default=None, description="has links; by default, unless it is alone", title="chosen")
    link_gb_s: float = sourced(1800, 1e-3, 1e9, "the fast link, GB/s both ways")
    domain: int = sourced(72, 1, 1 << 14, "dies that the fast link joins")
    network_gb_s: float = sourced(200, 1e-3, 1e9, "the network between domains, GB/s both ways")
    link_mm2: float = sourced(40, 0, 1e4, "the links' PHYs, at any node")
    link_watts: float = sourced(50, 0, 1e4, "their power, busy or not")

    @classmethod
    def key_of(cls, field: str) -> str:
        return f"die.{field}"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.node not in NODES:
            raise ValueError(f"there are no figures for die.node={self.node}; choose {self.allowed('node')}")
        if self.cores and self.area_mm2:
            raise ValueError("die.cores and die.area_mm2 each decide the other; give one")
        return self

    def spans(self, core_mhz: float) -> dict[str, Span]:
        """Returns each uncertain figure's range, for a core that reaches this clock at 45 nm. A given one is exact."""
        usual = dict(vars(NODES[self.node]))
        speed = usual.pop("speed_scale")
        source = f"{core_mhz:.0f} MHz as predicted for the core on Nangate45, times a scale: {speed.source}"
        usual |= {
            "clock_mhz": Span(core_mhz * speed.worst, core_mhz * speed.best, source),
            "stack_tb_s": STACKS[self.hbm].tb_s,
            "memory_pj_per_bit": STACKS[self.hbm].pj_per_bit,
            "phy_mm2": STACKS[self.hbm].phy_mm2,
            "layer_cycles": Span(1200, 300, "assumed"),
        }
        given = {name: value for name in usual if (value := getattr(self, name)) is not None}
        return usual | {name: Span(value, value, "given") for name, value in given.items()}

    def figures(self, core_mhz: float, outlook: Outlook) -> dict[str, float]:
        return {name: span.at(outlook) for name, span in self.spans(core_mhz).items()}
