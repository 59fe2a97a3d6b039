"""Area, timing and power on Nangate45 or another library."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ...hw.designs import DesignSource, load_design
from ...hw.params import UnitParams
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...hw.technology.mapping import EffortName, RecipeName
from ...hw.technology.memories import MemoryPricing
from ...hw.technology.tiling import read_macro_set
from ...toolchain.programs import OPENSTA
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_clock, make_folder, output_file
from ..constraints import NO_BUDGETS, Budgets, Time, read_budgets
from ..generation import build_rtl
from ..generation.tiling import Tiling, tiling_of
from ..output_folders import check_replaceable
from .liberty.files import LibertyPath, liberty_files
from .libraries import open_library
from .measurement import ModuleArea, TimerChoice, YosysChoice, build_netlist, measure
from .power import PowerJob, PowerReport
from .products import FIXED_NAMES, write_products
from .recipes import RECIPES
from .timing import Conditions, PathPoint


@dataclass(frozen=True)
class Area:
    """`buffers` is what was added after mapping. It is part of `logic` in every recipe but `baseline`.

    `total_with_macro_overhead` charges each macro an assumed periphery on top of its flat price. A modelled macro
    has its periphery already.
    """

    logic: float
    macro: float
    total: float
    buffers: float
    total_with_macro_overhead: float


@dataclass(frozen=True)
class SynthResult:
    """Synthesis estimates: no placement, routing or clock tree. `power_mw` and `power` are None unless asked for.

    `effort` is how far the clock steered the mapping. The critical path includes the `budgets`.
    """

    design: UnitParams
    recipe: RecipeName
    library: str
    area_um2: Area
    modules: tuple[ModuleArea, ...]
    macros: tuple[ModuleArea, ...]
    timer: Literal["opensta", "abc"]
    critical_path_ns: float
    critical_path: tuple[PathPoint, ...]
    max_clock_mhz: float
    clock_mhz: float
    meets_clock: bool
    power_mw: float | None
    tools: dict[str, str]
    power: PowerReport | None = None
    effort: EffortName = "none"
    memories: MemoryPricing = "flat"
    budgets: Budgets = NO_BUDGETS
    files: tuple[Path, ...] = ()
    tiling: Tiling | None = None


def synthesize(
    design: DesignSource,
    *,
    recipe: RecipeName = "area",
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    timer: TimerChoice = "auto",
    yosys: YosysChoice = "yowasp",
    liberty: LibertyPath = None,
    dont_use: Sequence[str] = (),
    memories: MemoryPricing = "flat",
    macros: str | Sequence[str] | None = None,
    flip_flops_below: int | None = None,
    input_delay: Time = 0,
    output_delay: Time = 0,
    uncertainty: Time = 0,
    power: bool = False,
    output: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
) -> SynthResult:
    """Maps, buffers and times a design. `clock_mhz` is what the result is held to.

    If the `area` recipe misses a clock above the default, the design is mapped again with more effort.
    With `power`, it also simulates the design, and prices the changes of its gates at that clock.
    The delays and the uncertainty are in ns, or are texts such as `20%`. `output` is a folder for the netlist.
    `macros` and `flip_flops_below` tile the memories, as they do for `generate`.
    """
    params = load_design(design)
    check_choice("recipe", recipe, RECIPES)
    check_choice("timer", timer, get_args(TimerChoice))
    check_choice("Yosys build", yosys, get_args(YosysChoice))
    check_choice("memory pricing", memories, get_args(MemoryPricing))
    check_clock(clock_mhz)
    conditions = Conditions(memories, read_budgets(clock_mhz, input_delay, output_delay, uncertainty))
    given = read_macro_set(macros, flip_flops_below)
    if folder := None if output is None else make_folder(Path(output)):
        check_replaceable(folder, FIXED_NAMES)
        output_file(folder / "cells.lib", *liberty_files(liberty))
    library = open_library(liberty, progress, dont_use)
    job = PowerJob(params, library, progress) if power else None
    rtl = build_rtl(params, progress=progress, macros=given)
    found = measure(
        rtl,
        recipe,
        clock_mhz=clock_mhz,
        timer=timer,
        yosys=yosys,
        library=library,
        conditions=conditions,
        progress=progress,
    )
    logic, macro = (round(sum((row.total_um2 for row in rows), 0.0), 3) for rows in (found.modules, found.macros))
    depths = {module.name: module.macro_depth for module in rtl.modules}
    with_overhead = logic + sum(
        library.technology.macro_um2_with_overhead(depths[row.name], row.bits // depths[row.name]) * row.instances
        if memories == "flat"
        else row.total_um2
        for row in found.macros
    )
    report = job.report(job.activity(rtl, recipe, found.effort, yosys), clock_mhz, memories) if job else None
    files: tuple[Path, ...] = ()
    if folder:
        progress("writing the netlist and its reports")
        netlist, _ = build_netlist(rtl, recipe, yosys=yosys, library=library, effort=found.effort)
        sta = OPENSTA.get() if found.timer == "opensta" else None
        files = write_products(folder, rtl, netlist, library, clock_mhz, conditions, sta)
    path_ns = found.timing.critical_path_ns
    return SynthResult(
        design=params,
        recipe=recipe,
        library=library.technology.name,
        area_um2=Area(logic, macro, round(logic + macro, 3), found.buffers_um2, round(with_overhead, 3)),
        modules=found.modules,
        macros=found.macros,
        timer=found.timer,
        critical_path_ns=path_ns,
        critical_path=found.timing.points,
        max_clock_mhz=round(1000 / path_ns, 1),
        clock_mhz=clock_mhz,
        meets_clock=path_ns <= 1000 / clock_mhz,
        power_mw=report.total_mw if report else None,
        tools=found.tools,
        power=report,
        effort=found.effort,
        memories=memories,
        budgets=conditions.budgets,
        files=files,
        tiling=given and tiling_of(rtl, given),
    )
