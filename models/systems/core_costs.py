"""A core's area and power: its logic by the `area` recipe, and its memories by their shapes."""

from collections.abc import Sequence

from ...hw.core.build import Build
from ...hw.core.instructions import Space
from ...hw.formats.blocks import ceil_div
from ...hw.streams import Bus
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.memories import model_memory
from ...hw.technology.scaling import DEPTHS
from ...hw.units.mac import MacParams
from ..cost.area import area_of, inventory
from ..cost.costs import load_costs
from ..cost.gates import Memory
from ..cost.power import PowerAssumptions, predict_power
from .core import CoreCosts

RECIPE = "area"
_ARRAY_UNITS = ("mac", "weights", "cache", "fetch")
# Every macro of a chip has a read port and a write port.
_PORTS = 2


def costs_of(build: Build, bus: Bus, array: MacParams | None, kept_bytes: float, step_rows: int) -> CoreCosts:
    """`kept_bytes` are of small tensors, state and cache. A whole step of the served model takes `step_rows`."""
    costs, row_bytes = load_costs(None), build.word_bytes(Space.SCRATCH)
    parts = {
        name: list(own)
        for name, own in {
            **inventory(build, bus),
            **(inventory(array.replace(pipeline=min(DEPTHS))) if array else {}),
        }.items()
    }
    parts["vector"] += [Memory("kept", ceil_div(int(kept_bytes), row_bytes), 8 * row_bytes)] * (kept_bytes > 0)
    area = area_of(parts, RECIPE, costs)
    macros = [each for own in parts.values() for each in own if isinstance(each, Memory)]
    scratch_um2 = _modelled_um2([each for each in macros if each.name == "scratchpad"])

    def watts(is_busy: dict[str, bool]) -> tuple[float, float]:
        busy = {name: float(is_busy.get(name, False)) for name in parts}
        power = predict_power(parts, area, busy, DEFAULT_CLOCK_MHZ, costs, RECIPE, PowerAssumptions())
        return power.leakage / 1000, power.dynamic / 1000

    leakage, idle = watts({})
    return CoreCosts(
        logic_um2=area.logic,
        macro_um2=_modelled_um2(macros),
        scratch_um2=scratch_um2,
        step_um2=scratch_um2 * step_rows / build.scratch_rows,
        leakage_watts=leakage,
        idle_watts=idle,
        matrix_watts=watts(dict.fromkeys(_ARRAY_UNITS, True))[1] - idle,
        vector_watts=watts({name: name not in _ARRAY_UNITS for name in parts})[1] - idle,
    )


def _modelled_um2(macros: Sequence[Memory]) -> float:
    return sum(model_memory(each.bits // each.macro_width, each.macro_width, _PORTS).area_um2 for each in macros)
