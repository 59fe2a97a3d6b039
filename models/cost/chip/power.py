"""Power: leakage from the library's figures, and a dynamic part that rests on assumptions."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from ....hw.errors import InputError
from ....hw.params import show, suggest
from .area import Inventory, PredictedArea
from .costs import UnitCosts
from .gates import Logic, Memory

MOST_ASSUMED = 1e6


@dataclass(frozen=True, kw_only=True)
class PowerAssumptions:
    """None of these was measured on the generated gates."""

    # Changes of a net in a cycle in which its unit works, glitches included, and in one in which it waits.
    busy_toggles: float = 0.25
    idle_toggles: float = 0.025
    # Energy inside a cell, and in the clock tree and a flip-flop, for each unit spent on charging the pins.
    cell_internal: float = 1.0
    clock_internal: float = 3.0
    # From the 10 pJ that is commonly quoted for 64 bits of a small SRAM at 45 nm.
    macro_fj_per_bit: float = 156.0
    # A macro's leakage for its area, as a share of the logic's.
    macro_leakage: float = 0.25

    @classmethod
    def of(cls, changes: Mapping[str, float]) -> "PowerAssumptions":
        known = [field.name for field in fields(cls)]
        for name, value in changes.items():
            if name not in known:
                raise InputError(f"there is no assumption {show(name)}; {suggest(str(name), known)}")
            if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value <= MOST_ASSUMED):
                raise InputError(f"{name}={show(value)} is not valid; choose a number from 0 to {MOST_ASSUMED:,.0f}")
        return cls(**changes)


@dataclass(frozen=True)
class Power:
    """In mW, of the design alone: neither its pads nor the memory outside. `dynamic` is the three that follow it."""

    total: float
    leakage: float
    dynamic: float
    logic: float
    clock: float
    macros: float


def predict_power(
    parts: Inventory,
    area: PredictedArea,
    busy: Mapping[str, float],
    clock_mhz: float,
    costs: UnitCosts,
    recipe: str,
    assumed: PowerAssumptions,
) -> Power:
    """`busy` is the share of cycles in which each unit works, and so uses a word of each of its macros."""
    fitted, volts_squared = costs.of(recipe), costs.voltage_v**2
    toggled_um2 = flip_flops = bits = 0.0
    for name, own in parts.items():
        share = busy[name]
        toggled_um2 += area.units[name].logic * (share * assumed.busy_toggles + (1 - share) * assumed.idle_toggles)
        flip_flops += sum(part.count * part.gates.flip_flops for part in own if isinstance(part, Logic))
        bits += share * sum(part.macro_width for part in own if isinstance(part, Memory))
    femtojoules = (
        toggled_um2 * fitted.load_ff_per_um2 * volts_squared / 2 * (1 + assumed.cell_internal),
        flip_flops * costs.clock_pin_ff * volts_squared * (1 + assumed.clock_internal),
        bits * assumed.macro_fj_per_bit,
    )
    dynamic = [each * clock_mhz / 1e6 for each in femtojoules]
    leakage = (area.logic + area.macro * assumed.macro_leakage) * fitted.leakage_nw_per_um2 / 1e6
    return Power(*(round(each, 4) for each in (leakage + sum(dynamic), leakage, sum(dynamic), *dynamic)))
