"""A die of our cores, projected to its node."""

from dataclasses import dataclass

from ...hw.technology.assumptions import Efficiencies
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ, NANGATE45
from ...hw.technology.dies import DIE_EFFICIENCIES, RETICLE_MM2, DieParams
from ...hw.technology.scaling import STACKS, Outlook
from ...inputs.errors import InputError
from .cores import Core
from .hardware import Hardware


@dataclass(frozen=True, kw_only=True)
class Die:
    """Areas are in mm². `logic` and `sram` include their share of wires and fabric."""

    cores: int
    clock_mhz: float
    area_mm2: float
    logic_mm2: float
    sram_mm2: float
    phy_mm2: float
    memory_gb: float
    hbm_tb_s: float
    ports_tb_s: float


def project(params: DieParams, core: Core, outlook: Outlook) -> tuple[Die, Hardware, Efficiencies]:
    figures, stack = params.figures(outlook), STACKS[params.hbm]
    logic = core.logic_um2 / 1e6 * figures["logic_scale"] / params.placed_share
    sram = core.macro_um2 / NANGATE45.macro_um2_per_bit / 1e6 / figures["sram_mbit_mm2"] / params.placed_share
    has_links = params.links is not False
    phys = params.stacks * stack.bus_bits / 1024 * figures["phy_mm2"] + params.link_mm2 * has_links
    area = params.area_mm2 or RETICLE_MM2
    cores = params.cores or int((area - phys) / (logic + sram))
    if cores < 1:
        raise InputError(
            f"a die of {area:g} mm² may hold no core: its PHYs take {phys:.0f} mm² and a core up to "
            f"{logic + sram:.2f}; raise die.area_mm2, or lower die.stacks"
        )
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
        ports_tb_s=cycles * core.port_bytes / 1e12,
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
        idle_watts=params.link_watts * has_links + leaking * core.leakage_watts + switching * core.idle_watts,
        matrix_watts=switching * core.matrix_watts,
        vector_watts=switching * core.vector_watts,
        joules_per_byte=8e-12 * figures["memory_pj_per_bit"],
        array_batch=core.array_batch,
        step_tokens=core.step_tokens,
        step_sequences=core.step_sequences,
        is_cores=True,
        area_mm2=die.area_mm2,
    )
    layer_us = figures["layer_cycles"] / die.clock_mhz
    return die, hardware, Efficiencies.model_construct(None, layer_us=layer_us, **DIE_EFFICIENCIES)
