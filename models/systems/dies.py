"""A die of our cores, projected to its node."""

from dataclasses import dataclass

from ...hw.technology.assumptions import Efficiencies
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.dies import DIE_EFFICIENCIES, LONE_CORE_EFFICIENCIES, RETICLE_MM2, DieParams
from ...hw.technology.scaling import SRAM_AT_45_NM, STACKS, Outlook
from ...inputs.errors import InputError
from .core import RECIPE, Core
from .hardware import Hardware


@dataclass(frozen=True, kw_only=True)
class Die:
    """Areas are in mm², scaled from the `recipe`'s. `logic` and `sram` include their share of wires and fabric."""

    cores: int
    clock_mhz: float
    area_mm2: float
    logic_mm2: float
    sram_mm2: float
    phy_mm2: float
    memory_gb: float
    hbm_tb_s: float
    ports_tb_s: float
    recipe: str = RECIPE


def project(params: DieParams, core: Core, outlook: Outlook) -> tuple[Die, Hardware, Efficiencies]:
    costs, stack = core.costs, STACKS[params.hbm]
    figures = params.figures(costs.clock_mhz, outlook)
    logic = costs.logic_um2 / 1e6 * figures["logic_scale"] / params.placed_share
    sram_scale = SRAM_AT_45_NM / figures["sram_mbit_mm2"] / 1e6 / params.placed_share
    sram, scratch, step = (sram_scale * each for each in (costs.macro_um2, costs.scratch_um2, costs.step_um2))
    has_links = params.links is not False
    phys = params.stacks * stack.bus_bits / 1024 * figures["phy_mm2"] + params.link_mm2 * has_links
    area = params.area_mm2 or RETICLE_MM2
    # The scratchpads grow if together they would not hold a step.
    cores = params.cores or int(min((area - phys) / (logic + sram), (area - phys - step) / (logic + sram - scratch)))
    if cores < 1:
        raise InputError(
            f"a die of {area:g} mm² may hold no core: its PHYs take {phys:.0f} mm², a core up to {logic + sram:.2f}, "
            f"and a step's tokens {max(0, step - scratch):.0f} more; raise die.area_mm2, or lower step.tokens"
        )
    sram += max(0, step / cores - scratch)
    cycles = cores * figures["clock_mhz"] * 1e6
    die = Die(
        cores=cores,
        clock_mhz=figures["clock_mhz"],
        area_mm2=cores * (logic + sram) + phys,
        logic_mm2=cores * logic,
        sram_mm2=cores * sram,
        phy_mm2=phys,
        memory_gb=params.stacks * (params.stack_gb or stack.gb),
        hbm_tb_s=params.stacks * figures["stack_tb_s"],
        ports_tb_s=cycles * core.build.port_bytes / 1e12,
    )
    leaking = cores * figures["energy_scale"]
    switching = leaking * die.clock_mhz / DEFAULT_CLOCK_MHZ
    hardware = Hardware(
        memory_bytes=die.memory_gb * 1e9,
        memory_rate=min(die.hbm_tb_s, die.ports_tb_s) * 1e12,
        **core.rates(cycles),
        link_rate=params.link_gb_s * 1e9 / 2,
        network_rate=params.network_gb_s * 1e9 / 2,
        domain=params.domain,
        idle_watts=params.link_watts * has_links + leaking * costs.leakage_watts + switching * costs.idle_watts,
        matrix_watts=switching * costs.matrix_watts,
        vector_watts=switching * costs.vector_watts,
        joules_per_byte=8e-12 * figures["memory_pj_per_bit"],
        array_batch=core.build.mac.batch,
        step_tokens=core.chip.step_tokens,
        step_sequences=core.chip.step_sequences,
        is_cores=True,
        cores=cores,
        clock_hz=die.clock_mhz * 1e6,
        area_mm2=die.area_mm2,
    )
    waits = figures["layer_cycles"] if cores > 1 or params.layer_cycles else 0
    efficiencies = DIE_EFFICIENCIES | (LONE_CORE_EFFICIENCIES if cores == 1 else {})
    return die, hardware, Efficiencies.model_construct(None, layer_us=waits / die.clock_mhz, **efficiencies)
