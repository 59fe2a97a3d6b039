"""How active each unit's gates and macros are, as measured on simulated gates. `make bench-power` writes the file."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

from pydantic import TypeAdapter

from .costs import DEFAULT_RECIPE

SHIPPED_RATES = Path(__file__).with_name("rates.json")


@dataclass(frozen=True)
class Rates:
    """For a cycle in which a unit works, and one in which it waits: changes of a net, and words of each macro used."""

    busy_toggles: float
    idle_toggles: float
    busy_accesses: float
    idle_accesses: float


@dataclass(frozen=True)
class RecipeRates:
    """`alone` has the units at full rate by themselves, and `in_chip` a chip's parts."""

    cell_internal: float
    clock_internal: float
    alone: dict[str, Rates]
    in_chip: dict[str, Rates]

    def of(self, units: Collection[str]) -> dict[str, Rates]:
        """A unit that was not measured takes the mean of those that were."""
        known = self.alone if len(units) == 1 else self.in_chip
        usual = Rates(*map(fmean, zip(*(vars(each).values() for each in known.values()), strict=True)))
        return {name: known.get(name, usual) for name in units}


RATES_FILE = TypeAdapter(dict[str, RecipeRates])


@cache
def shipped_rates(recipe: str) -> RecipeRates:
    """A recipe that was not measured takes the default's."""
    recipes = RATES_FILE.validate_json(SHIPPED_RATES.read_bytes())
    return recipes.get(recipe, recipes[DEFAULT_RECIPE])
