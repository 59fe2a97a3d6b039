"""Fits the rates of toggles and accesses to the energy of simulated gates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from .area import Inventory, area_of
from .costs import UnitCosts
from .power import clock_pins_fj, toggle_fj, word_bits
from .rates import Rates, RecipeRates


class Measured(NamedTuple):
    """A part in one state: its `share` of the cycles, and what it spends in each of those."""

    share: float
    switching_fj: float
    internal_fj: float
    macro_bits: float


@dataclass(frozen=True)
class PowerSample:
    """`states` is by unit, and by whether the unit is busy."""

    parts: Inventory
    clock_fj: float
    states: Mapping[tuple[str, bool], Measured]


def fit_rates(samples: Sequence[PowerSample], costs: UnitCosts, recipe: str) -> RecipeRates:
    """A rate is that which makes the model's energy right for a design, averaged over the designs."""
    cell_internal = fmean(
        sum(each.share * each.internal_fj for each in sample.states.values())
        / sum(each.share * each.switching_fj for each in sample.states.values())
        for sample in samples
    )
    clock = fmean(each.clock_fj / sum(clock_pins_fj(own, costs) for own in each.parts.values()) for each in samples)

    def rates(chosen: Sequence[PowerSample]) -> dict[str, Rates]:
        toggles, accesses = (
            defaultdict[tuple[str, bool], list[float]](list),
            defaultdict[tuple[str, bool], list[float]](list),
        )
        for sample in chosen:
            area = area_of(sample.parts, recipe, costs)
            for (name, is_busy), each in sample.states.items():
                if every_pin := toggle_fj(area.units[name].logic, costs, recipe) * (1 + cell_internal):
                    toggles[name, is_busy].append((each.switching_fj + each.internal_fj) / every_pin)
                if bits := word_bits(sample.parts[name]):
                    accesses[name, is_busy].append(each.macro_bits / bits)
        return {
            name: Rates(*(_mean(kind[name, is_busy]) for kind in (toggles, accesses) for is_busy in (True, False)))
            for name in sorted({name for sample in chosen for name in sample.parts})
        }

    alone, chips = ([each for each in samples if (len(each.parts) == 1) == is_unit] for is_unit in (True, False))
    return RecipeRates(round(cell_internal, 4), round(clock - 1, 4), rates(alone), rates(chips))


def _mean(values: Sequence[float]) -> float:
    return round(fmean(values), 4) if values else 0.0
