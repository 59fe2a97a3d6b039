"""Area, timing and power on Nangate45 or another library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ...hw.designs import DesignSource, load_design
from ...hw.params import UnitParams
from ...hw.technology.cells import DEFAULT_CLOCK_MHZ
from ...toolchain.progress import Progress, quiet
from ..checks import check_choice, check_clock
from ..generation import build_rtl
from .liberty.files import LibertyPath
from .libraries import open_library
from .measurement import ModuleArea, TimerChoice, YosysChoice, measure
from .power import PowerJob, PowerReport
from .recipes import RECIPES, EffortName, RecipeName
from .timing import PathPoint


@dataclass(frozen=True)
class Area:
    """`buffers` is what was added after mapping. It is part of `logic` in every recipe but `baseline`.

    `total_with_macro_overhead` charges each macro an assumed periphery on top of its flat price.
    """

    logic: float
    macro: float
    total: float
    buffers: float
    total_with_macro_overhead: float


@dataclass(frozen=True)
class SynthResult:
    """Synthesis estimates: no placement, routing or clock tree. `power_mw` and `power` are None unless asked for.

    `effort` is how far the clock steered the mapping.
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


def synthesize(
    design: DesignSource,
    *,
    recipe: RecipeName = "area",
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    timer: TimerChoice = "auto",
    yosys: YosysChoice = "yowasp",
    liberty: LibertyPath = None,
    dont_use: Sequence[str] = (),
    power: bool = False,
    progress: Progress = quiet,
) -> SynthResult:
    """Maps, buffers and times a design. `clock_mhz` is what the result is held to.

    If the `area` recipe misses a clock above the default, the design is mapped again with more effort.
    With `power`, it also simulates the design, and prices the changes of its gates at that clock.
    """
    params = load_design(design)
    check_choice("recipe", recipe, RECIPES)
    check_choice("timer", timer, get_args(TimerChoice))
    check_choice("Yosys build", yosys, get_args(YosysChoice))
    check_clock(clock_mhz)
    library = open_library(liberty, progress, dont_use)
    job = PowerJob(params, library, progress) if power else None
    rtl = build_rtl(params, progress=progress)
    found = measure(rtl, recipe, clock_mhz=clock_mhz, timer=timer, yosys=yosys, library=library, progress=progress)
    logic, macro = (round(sum((row.total_um2 for row in rows), 0.0), 3) for rows in (found.modules, found.macros))
    depths = {module.name: module.macro_depth for module in rtl.modules}
    with_overhead = logic + sum(
        library.technology.macro_um2_with_overhead(depths[row.name], row.bits // depths[row.name]) * row.instances
        for row in found.macros
    )
    report = job.report(job.activity(rtl, recipe, clock_mhz, yosys), clock_mhz) if job else None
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
    )
