"""A core's clock, area and power, as `predict` has them for a chip with modelled memories."""

from dataclasses import replace
from typing import Final

from ...hw.core.build import Build
from ...hw.core.instructions import Space
from ...hw.formats.blocks import ceil_div
from ...hw.streams import Bus
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import CoreMacParams
from ..cost.area import area_of, inventory
from ..cost.costs import load_costs
from ..cost.gates import Memory
from ..cost.path import longest, stages_of
from ..cost.power import PowerAssumptions, predict_power
from .core import RECIPE, CoreCosts

# The effort at which whole pipelined chips are synthesized. The faster one is fitted to units alone.
EFFORT: Final = "medium"
_ARRAY_UNITS = ("mac", "weights", "cache", "fetch")


def costs_of(
    build: Build, bus: Bus, array: MacParams | None, *, kept_bytes: float, cache_bytes: float, step_rows: int
) -> CoreCosts:
    """The core keeps `kept_bytes` of small tensors and state, and `cache_bytes`. A whole step takes `step_rows`."""
    costs, row_bytes = load_costs(None), build.word_bytes(Space.SCRATCH)
    parts = {**inventory(build, bus), **(inventory(CoreMacParams.of(array)) if array else {})}
    # A kept cache lies in the window's macros, which always have two ports.
    sizes = (kept_bytes, build.scratch_ports), (cache_bytes, 2)
    kept = (Memory("kept", ceil_div(int(size), row_bytes), 8 * row_bytes, ports) for size, ports in sizes if size > 0)
    parts["vector"] = [*parts["vector"], *kept]
    stages = stages_of(replace(build, mac=array or build.mac), parts, "modelled")
    path_ns, _ = longest(stages, costs.of(RECIPE).efforts[EFFORT])
    area = area_of(parts, RECIPE, costs, "modelled", EFFORT)
    macros = (each for own in parts.values() for each in own if isinstance(each, Memory))
    scratch_um2 = sum(each.model.area_um2 for each in macros if each.name == "scratchpad")

    def watts(is_busy: dict[str, bool]) -> tuple[float, float]:
        busy = {name: float(is_busy.get(name, False)) for name in parts}
        power = predict_power(parts, area, busy, DEFAULT_CLOCK_MHZ, costs, RECIPE, PowerAssumptions())
        return power.leakage / 1000, power.dynamic / 1000

    leakage, idle = watts({})
    return CoreCosts(
        clock_mhz=1000 / path_ns,
        logic_um2=area.logic,
        macro_um2=area.macro,
        scratch_um2=scratch_um2,
        step_um2=scratch_um2 * step_rows / build.scratch_rows,
        leakage_watts=leakage,
        idle_watts=idle,
        matrix_watts=watts(dict.fromkeys(_ARRAY_UNITS, True))[1] - idle,
        vector_watts=watts({name: name not in _ARRAY_UNITS for name in parts})[1] - idle,
    )
