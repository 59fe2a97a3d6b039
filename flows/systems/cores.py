"""A design as a core of a die: what it does in a cycle, and its predicted area and power."""

from functools import lru_cache
from typing import Any

from ...hw.core.build import Build
from ...hw.core.chip import ChipParams
from ...hw.core.state_words import state_word_bytes
from ...hw.designs import CHIPS
from ...hw.formats.blocks import ceil_div
from ...hw.params import UnitParams
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ...inputs.errors import InputError
from ...models.cost.area import area_of, inventory
from ...models.cost.costs import DEFAULT_RECIPE, load_costs
from ...models.cost.power import PowerAssumptions, predict_power
from ...models.systems.cores import Core
from ..model_files import compile_design

_ARRAY_UNITS = ("mac", "weights", "cache", "fetch")


def core_of(design: UnitParams, dense: str | None) -> tuple[UnitParams, ChipParams, Core]:
    """The design as it is copied, the chip that it is or that it stands in, and their figures."""
    return _built(type(design), tuple(vars(design).items()), dense)


@lru_cache(maxsize=4096)
def _built(
    kind: type[UnitParams], choices: tuple[tuple[str, Any], ...], dense: str | None
) -> tuple[UnitParams, ChipParams, Core]:
    """A core streams its state and cache. One for nano's images has no MXFP4, so it is built for `k3-mini` instead."""
    design, array = kind(**dict(choices)), None
    if isinstance(design, MacParams):
        array = design.replace(weights="both", wide_weights=True)
        design = CHIPS["k3-mini"].replace(mac_cols=1, step_tokens=array.batch, step_sequences=array.batch)
    if not isinstance(design, ChipParams):
        raise InputError(f"{design.kind} multiplies no matrices, so it cannot serve a model; choose a chip, or mac")
    model = "k3-mini" if design.model == "nano" else design.model
    chip = design.replace(model=model, program="memory", weights_kept_kib=0, dense=dense or design.dense)
    return array or chip, chip, _figures(chip, array)


@lru_cache(maxsize=4096)
def _build(choices: tuple[tuple[str, Any], ...]) -> Build:
    return compile_design(ChipParams(**dict(choices))).build


def _figures(chip: ChipParams, array: MacParams | None) -> Core:
    build, costs = _build(tuple(vars(chip).items())), load_costs(None)
    parts = dict(inventory(build, chip.bus))
    parts |= {name: list(own) for name, own in (inventory(array) if array else {}).items()}
    area = area_of(parts, DEFAULT_RECIPE, costs)

    def watts(is_busy: dict[str, bool]) -> tuple[float, float]:
        busy = {name: float(is_busy.get(name, False)) for name in parts}
        power = predict_power(parts, area, busy, DEFAULT_CLOCK_MHZ, costs, DEFAULT_RECIPE, PowerAssumptions())
        return power.leakage / 1000, power.dynamic / 1000

    (leakage, idle), mac = watts({}), array or build.mac
    kda = build.kda or KdaParams()
    return Core(
        multiply_adds=mac.multiply_adds,
        array_batch=mac.batch,
        step_tokens=chip.step_tokens,
        step_sequences=chip.step_sequences,
        state_lanes=build.kda.lanes if build.kda else chip.kda_lanes,
        state_bits=ceil_div(8 * state_word_bytes(kda), kda.lanes),
        vector_lanes=chip.vector_lanes,
        # An array alone has a port for a whole tile.
        port_bytes=mac.rows * mac.cols / 2 if array else chip.port_bytes,
        logic_um2=area.logic,
        macro_um2=area.macro,
        leakage_watts=leakage,
        idle_watts=idle,
        matrix_watts=watts(dict.fromkeys(_ARRAY_UNITS, True))[1] - idle,
        vector_watts=watts({name: name not in _ARRAY_UNITS for name in parts})[1] - idle,
    )
