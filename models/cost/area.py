"""Area, as the parts that a design is made of times their fitted costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...hw.core.build import Build
from ...hw.params import UnitParams
from ...hw.streams import Bus
from ...hw.technology.mapping import EffortName
from ...hw.technology.memories import MemoryPricing
from .core.chip import chip_parts
from .costs import CostsSource, RecipeCosts, load_costs
from .gates import Logic, Memory
from .unit_parts import unit_parts

Inventory = Mapping[str, Sequence[Logic | Memory]]


@dataclass(frozen=True)
class UnitArea:
    logic: float
    macro: float


@dataclass(frozen=True)
class PredictedArea:
    """Areas in µm². Macros are counted, and logic is fitted."""

    logic: float
    macro: float
    total: float
    units: dict[str, UnitArea]


def area_of(
    parts: Inventory, recipe: str, costs: CostsSource, memories: MemoryPricing = "flat", effort: EffortName = "none"
) -> PredictedArea:
    library = load_costs(costs)
    fitted, units = library.of(recipe), {}
    growth = fitted.efforts[effort].area if effort in fitted.efforts else 1

    def macro_um2(macro: Memory) -> float:
        return macro.bits * library.macro_um2_per_bit if memories == "flat" else macro.model.area_um2

    for name, own in parts.items():
        cells, gates = logic_um2(own, fitted)
        macros = sum(macro_um2(part) for part in own if isinstance(part, Memory))
        units[name] = UnitArea(round(float(cells + (growth - 1) * gates), 1), round(float(macros), 1))
    logic, macro = sum(each.logic for each in units.values()), sum(each.macro for each in units.values())
    return PredictedArea(round(logic, 1), round(macro, 1), round(logic + macro, 1), units)


def logic_um2(parts: Sequence[Logic | Memory], costs: RecipeCosts) -> tuple[float, float]:
    """The area of the logic, and that of its gates alone. An effort makes those larger, but not the flip-flops."""
    logic = [part for part in parts if isinstance(part, Logic)]
    cells = sum(part.count * costs.area_um2(part.kind, part.gates) for part in logic)
    flip_flops = sum(part.count * part.gates.flip_flops for part in logic) * costs.usual_um2.get("flip_flops", 0)
    return cells, max(0, cells - flip_flops)


def inventory(design: UnitParams | Build, bus: Bus = "native") -> Inventory:
    """Lists what a unit or a chip is made of, by unit."""
    return chip_parts(design, bus) if isinstance(design, Build) else {design.kind: unit_parts(design)}
