"""Checks a design's Verilog against its exact model, under cocotb."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pyverilator import PyVerilator

from ..hw.core.chip import ChipParams
from ..hw.designs import DesignSource, load_design
from ..hw.params import UnitParams
from ..hw.rtl import Rtl
from ..hw.technology.cells import DEFAULT_CLOCK_MHZ
from ..hw.technology.mapping import RecipeName
from ..hw.technology.tiling import read_macro_set
from ..inputs.errors import InputError, ToolError
from ..inputs.messages import show
from ..sim.bins import unit_bins
from ..sim.case import CaseResult
from ..sim.cases import cases_for
from ..sim.chip.bins import chip_bins, chip_events
from ..sim.chip.hierarchy import modules_of_parts
from ..sim.chip.monitor import ControlMonitor
from ..sim.chip.runner import run_chip_cases
from ..sim.coverage import Coverage, CoverageProbes
from ..sim.faults import Bench
from ..sim.interactive import Model, build_for_pyverilator
from ..sim.runner import SIMULATORS, Simulator, run_cases
from ..sim.user_rtl import preprocessed
from ..toolchain.cache import scratch_folder
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, check_clock, check_seed, output_file
from .chip_cases import model_cases
from .chips.checkpoint_model import check_size
from .chips.run_plans import Target
from .generation import build_rtl, chip_rtl, top_name
from .generation.generated_folders import folder_of, open_folder
from .generation.tiling import Tiling, tiling_of
from .program_cases import program_cases
from .synthesis.gate_models import gate_level_rtl
from .synthesis.liberty.files import LibertyPath, given_paths, liberty_files
from .synthesis.libraries import CellLibrary, open_library
from .synthesis.measurement import build_netlist
from .synthesis.netlist import instance_counts
from .synthesis.recipes import RECIPES


@dataclass(frozen=True)
class SimulatedGates:
    """`cells` counts those of every instance, with the buffers.

    `liberty_paths` are the files and folders of the user's library, if one was given, and `liberty` is the first.
    """

    library: str
    recipe: RecipeName
    cells: int
    clock_mhz: float
    liberty: Path | None
    liberty_paths: tuple[Path, ...] = ()
    dont_use: tuple[str, ...] = ()


@dataclass(frozen=True)
class VerifyResult:
    """`tests` counts the cases, and `cycles` adds up their simulated lengths. Without `netlist`, the RTL ran.

    `rtl` is the folder whose Verilog ran in place of the generator's. `unchecked_files` lie beside the design file and
    differ from the Verilog that ran.
    """

    design: UnitParams
    simulator: Simulator
    seed: int
    passed: bool
    tests: int
    cycles: int
    cases: tuple[CaseResult, ...]
    waves: Path | None
    netlist: SimulatedGates | None = None
    coverage: Coverage | None = None
    rtl: Path | None = None
    unchecked_files: tuple[Path, ...] = ()
    tiling: Tiling | None = None

    @classmethod
    def of(
        cls,
        design: UnitParams,
        simulator: Simulator,
        seed: int,
        cases: Sequence[CaseResult],
        waves: Path | None = None,
    ) -> "VerifyResult":
        passed, cycles = all(case.passed for case in cases), sum(case.cycles for case in cases)
        return cls(design, simulator, seed, passed, len(cases), cycles, tuple(cases), waves)


def verify(
    design: DesignSource,
    *overrides: str,
    simulator: Simulator = "verilator",
    seed: int = 0,
    only: str = "",
    waves: str | os.PathLike[str] | None = None,
    clock_mhz: float = DEFAULT_CLOCK_MHZ,
    netlist: bool = False,
    recipe: RecipeName | None = None,
    liberty: LibertyPath = None,
    dont_use: Sequence[str] = (),
    coverage: bool = False,
    rtl: str | os.PathLike[str] | None = None,
    macros: str | Sequence[str] | None = None,
    flip_flops_below: int | None = None,
    progress: Progress = quiet,
) -> VerifyResult:
    """Runs the cases whose names contain `only`, and writes a trace to `waves`, a .vcd or .fst file, if that is given.

    A seed gives a case the same data and stalls, whichever other cases run. With `netlist`, the cases run on the gates
    that `synthesize` measures for the same `recipe`, `liberty` and `clock_mhz`. With `coverage`, the result says what
    they reached of the RTL. `rtl` is a generated folder, whose Verilog then runs as it is now, with any edits.
    `macros` and `flip_flops_below` tile the memories, as they do for `generate`. `overrides` are `key=value` words.
    """
    params = load_design(design, *overrides)
    check_choice("simulator", simulator, SIMULATORS)
    seed = check_seed(seed)
    if waves is True:
        raise InputError('waves is the trace\'s path; give one, such as waves="trace.vcd"')
    check_clock(clock_mhz)
    if not netlist and (recipe or liberty or dont_use):
        raise InputError("a recipe or a cell library is for the mapped gates; add --netlist, or leave it out")
    if coverage and (netlist or simulator != "verilator"):
        raise InputError("coverage is measured on the RTL under Verilator; leave out --netlist and --sim")
    given = read_macro_set(macros, flip_flops_below)
    if rtl is not None and (netlist or coverage or given):
        raise InputError(
            "your own Verilog is simulated as it is; leave out --netlist, --coverage and --macros, or --rtl"
        )
    edited, file_list = (None, "") if rtl is None else open_folder(Path(rtl), params)
    recipe = recipe or "area"
    check_choice("recipe", recipe, RECIPES)
    trace = output_file(Path(waves), design, *liberty_files(liberty)) if waves else None
    library = open_library(liberty, progress, dont_use) if netlist else None
    progress(f"working out the expected results of {params.kind}")
    chip = Target(params) if isinstance(params, ChipParams) else None
    if chip:
        check_size(chip.network)
    cases = chosen_cases(chip or params, seed, only)
    home = edited or folder_of(design)
    top = home and top_name(params, home.top)
    tested = (
        chip_rtl(chip.compiled, top, progress, macros=given) if chip else build_rtl(params, top, progress, macros=given)
    )
    tiling = given and tiling_of(tested, given)
    unchecked = home.changed_files(params, tested) if home and not edited else ()
    if edited:
        tested = preprocessed(tested.top, edited.path, file_list, SIMULATORS[simulator].get(progress))
    gates = None
    if library:
        tested, cells = _mapped(tested, recipe, library, clock_mhz, simulator, progress)
        paths = given_paths(liberty)
        first, patterns = next(iter(paths), None), (dont_use,) if isinstance(dont_use, str) else tuple(dont_use)
        gates = SimulatedGates(library.technology.name, recipe, cells, clock_mhz, first, paths, patterns)
    options = {"simulator": simulator, "seed": seed, "clock_mhz": clock_mhz, "waves": trace, "progress": progress}
    if chip:
        # Gates and a user's Verilog need not have the control's signals.
        is_monitored = simulator == "verilator" and not (library or edited)
        bench = chip_bench(chip, is_monitored=is_monitored, **options)
    else:
        bench = partial(run_cases, streams=params.streams, **options)
    probes = (_chip_probes(chip, tested) if chip else CoverageProbes(tested)) if coverage else None
    with scratch_folder() as folder:
        results = bench(probes.rtl if probes else tested, cases=cases, folder=folder)
        passed = [case for case, result in zip(cases, results, strict=True) if result.passed]
        covered = probes and probes.read(
            folder, chip_bins(chip.compiled.build, passed) if chip else unit_bins(params, passed)
        )
    result = VerifyResult.of(params, simulator, seed, results, trace)
    return replace(
        result, netlist=gates, coverage=covered, rtl=edited and edited.path, unchecked_files=unchecked, tiling=tiling
    )


def chosen_cases(design: Target | UnitParams, seed: int, only: str = "") -> list[Any]:
    """A chip's `ChipCase`s or a unit's `Case`s, whose names contain `only`."""
    is_chip = isinstance(design, Target)
    made = model_cases(design, seed) if is_chip else cases_for(design, seed)
    makers = program_cases(design, seed) if is_chip else {}
    cases = [case for case in made if only in case.name] + [make() for name, make in makers.items() if only in name]
    if not cases:
        names = ", ".join([*(case.name for case in made), *makers])
        raise ToolError(f"no test matches {show(only)!r}, so nothing was checked; choose from {names}")
    return cases


def chip_bench(chip: Target, *, is_monitored: bool = True, **options: Any) -> Bench:
    """The options are those of `run_bench`."""
    monitor = ControlMonitor(chip.compiled.build, chip.design.bus) if is_monitored else None
    return partial(run_chip_cases, params=chip.design, monitor=monitor, **options)


def _chip_probes(chip: Target, rtl: Rtl) -> CoverageProbes:
    bus = chip.design.bus
    return CoverageProbes(rtl, chip_events(chip.compiled.build, rtl, bus), modules_of_parts(rtl, bus))


def _mapped(
    rtl: Rtl, recipe: RecipeName, library: CellLibrary, clock_mhz: float, simulator: Simulator, progress: Progress
) -> tuple[Rtl, int]:
    """The design in gates, and how many cells those are."""
    netlist, _ = build_netlist(rtl, recipe, clock_mhz=clock_mhz, library=library, progress=progress)
    instances, logic = instance_counts(netlist), [module.name for module in rtl.modules if not module.macro_bits]
    cells = sum(instances[name] for name in logic for gate in netlist[name].gates if gate.kind not in netlist)
    return gate_level_rtl(rtl, netlist, library.liberty, for_verilator=simulator == "verilator"), cells


def open_model(
    design: DesignSource, *, rtl: str | os.PathLike[str] | None = None, progress: Progress = quiet
) -> PyVerilator:
    """The design's Verilog as a pyverilator object: ports are `model.io.NAME`, and `model.clock.tick()` is a cycle.

    `rtl` is a generated folder, whose Verilog is then opened as it is now. Without it, the Verilog is generated anew,
    and a warning names any file beside the design file that differs from it.
    """
    params = load_design(design)
    edited, file_list = (None, "") if rtl is None else open_folder(Path(rtl), params)
    home = edited or folder_of(design)
    opened = build_rtl(params, home and top_name(params, home.top), progress)
    verilator = SIMULATORS["verilator"].get(progress)
    if edited:
        opened = preprocessed(opened.top, edited.path, file_list, verilator)
    elif home and (changed := home.changed_files(params, opened)):
        names = ", ".join(file.name for file in changed)
        warnings.warn(
            f"the model was generated anew from the design file, and differs from {names}; "
            f"to open the folder as it is, give rtl={str(home.path)!r}",
            stacklevel=2,
        )
    progress(f"building {opened.top.name} for pyverilator")
    return Model(build_for_pyverilator(verilator, opened))
