"""Power: leakage from the library's figures, and a dynamic part from the activity of simulated gates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from ...hw.technology.cells import MACRO_FJ_PER_BIT, MACRO_LEAKAGE
from ...inputs.errors import InputError
from ...inputs.messages import show, suggest
from .area import Inventory, PredictedArea
from .costs import UnitCosts
from .gates import Logic, Memory
from .rates import shipped_rates

MOST_ASSUMED = 1e6


@dataclass(frozen=True, kw_only=True)
class PowerAssumptions:
    """An assumption that is None takes the value measured on gates. For toggles, that differs from unit to unit."""

    # Changes of a net in a cycle in which its unit works, and in one in which it waits.
    busy_toggles: float | None = None
    idle_toggles: float | None = None
    # Energy inside a cell, and inside a flip-flop at its clock, for each unit spent on charging the pins.
    cell_internal: float | None = None
    clock_internal: float | None = None
    macro_fj_per_bit: float = MACRO_FJ_PER_BIT
    macro_leakage: float = MACRO_LEAKAGE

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
    """Power in mW, without pads or the memory outside. `dynamic` is the sum of `logic`, `clock` and `macros`."""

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
    """`busy` is the share of cycles in which each unit works."""
    measured = shipped_rates(recipe)
    charging = clock_pins = bits = 0.0
    for name, rates in measured.of(parts).items():
        share = busy[name]
        toggles = share * _given(assumed.busy_toggles, rates.busy_toggles)
        toggles += (1 - share) * _given(assumed.idle_toggles, rates.idle_toggles)
        charging += toggles * toggle_fj(area.units[name].logic, costs, recipe)
        clock_pins += clock_pins_fj(parts[name], costs)
        bits += (share * rates.busy_accesses + (1 - share) * rates.idle_accesses) * word_bits(parts[name])
    femtojoules = (
        charging * (1 + _given(assumed.cell_internal, measured.cell_internal)),
        clock_pins * (1 + _given(assumed.clock_internal, measured.clock_internal)),
        bits * assumed.macro_fj_per_bit,
    )
    dynamic = [each * clock_mhz / 1e6 for each in femtojoules]
    leakage = (area.logic + area.macro * assumed.macro_leakage) * costs.of(recipe).leakage_nw_per_um2 / 1e6
    return Power(*(round(each, 4) for each in (leakage + sum(dynamic), leakage, sum(dynamic), *dynamic)))


def in_effect(assumed: PowerAssumptions, area: PredictedArea, recipe: str) -> PowerAssumptions:
    """Fills in each assumption that is None. Measured toggles are given as their mean over the logic's area."""
    measured = shipped_rates(recipe)
    weighted = [(area.units[name].logic / (area.logic or 1), rates) for name, rates in measured.of(area.units).items()]
    usual = {
        "busy_toggles": sum(weight * rates.busy_toggles for weight, rates in weighted),
        "idle_toggles": sum(weight * rates.idle_toggles for weight, rates in weighted),
        "cell_internal": measured.cell_internal,
        "clock_internal": measured.clock_internal,
    }
    return replace(assumed, **{name: _given(getattr(assumed, name), round(each, 4)) for name, each in usual.items()})


def toggle_fj(logic_um2: float, costs: UnitCosts, recipe: str) -> float:
    """The energy to charge or discharge every pin of so much logic once."""
    return logic_um2 * costs.of(recipe).load_ff_per_um2 * costs.voltage_v**2 / 2


def clock_pins_fj(own: Sequence[Logic | Memory], costs: UnitCosts) -> float:
    flip_flops = sum(part.count * part.gates.flip_flops for part in own if isinstance(part, Logic))
    return flip_flops * costs.clock_pin_ff * costs.voltage_v**2


def word_bits(own: Sequence[Logic | Memory]) -> int:
    """The bits in one word of each macro, added up."""
    return sum(part.macro_width for part in own if isinstance(part, Memory))


def _given(value: float | None, measured: float) -> float:
    return measured if value is None else value
