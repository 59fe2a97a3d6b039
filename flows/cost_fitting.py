"""Fits the cost model's unit costs to real synthesis, with any cell library."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from ..hw.core.chip import ChipParams
from ..hw.designs import load_design
from ..hw.params import UnitParams
from ..hw.technology.cells import NANGATE45
from ..inputs.errors import InputError, ToolError
from ..inputs.messages import show
from ..inputs.outputs import check_output
from ..models.cost.area import Inventory, area_of, inventory
from ..models.cost.costs import DEFAULT_RECIPE, EffortCosts, RecipeCosts, UnitCosts
from ..models.cost.path import longest, stages_of
from ..toolchain.files import write_files
from ..toolchain.programs import OPENSTA, YOSYS, Program
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, output_file
from .chips.model_files import compile_design
from .generation import build_rtl
from .synthesis.census import Census, take_census
from .synthesis.liberty.files import LibertyPath, liberty_files
from .synthesis.libraries import CellLibrary, open_library
from .synthesis.measurement import build_netlist
from .synthesis.netlist import instance_counts
from .synthesis.recipes import EFFORTS, RECIPES, EffortName, RecipeName
from .synthesis.timing import time_with_opensta

# Between them, these take each width and size near both its ends. Most are small, since like modules map only once.
FIT_DESIGNS = (
    "nano",
    "nano-lite",
    "k3-serve",
    "k3-mini mac.rows=64 mac.cols=2 mac.batch=2 step.tokens=8 step.sequences=2 state.kept_kib=0 kda.lanes=4 "
    "attnres.lanes=2 vector.lanes=4 cache.bits=12 port.bits=256 bus=axi",
    "nano-lite mac.rows=64 mac.cols=2 mac.activations=int12 kda.lanes=2 kda.state_bits=16 kda.vector_bits=12 "
    "attnres.vector_bits=12 vector.lanes=4 vector.bits=18 cache.bits=12 port.bits=256",
    "nano mac.rows=128 mac.cols=8 mac.activations=int24 mac.queue=8 kda.lanes=64 kda.state_bits=30 "
    "kda.vector_bits=24 attnres.lanes=8 attnres.vector_bits=24 vector.bits=24 weights.kept_kib=48 port.bits=2048",
    "k3-mini program=memory expert_activations=mxfp8 port.bits=1024",
    "mac weights=int4",
    "mac weights=mxfp4",
    "mac",
    "mac rows=8 cols=2 weights=int4 activations=int8 output_bits=12",
    "mac rows=128 cols=2 batch=2 weights=mxfp4 activations=mxfp8 output_bits=32",
    "mac rows=48 cols=48 weights=both activations=mxfp8 wide_weights=true output_bits=16",
    "kda",
    "kda heads=64 key_dim=128 value_dim=8 lanes=16 state_bits=12 vector_bits=8",
    "kda heads=1 key_dim=4 value_dim=64 lanes=16 state=stream",
    "attnres",
    "attnres width=1024 sources=32 lanes=64 vector_bits=8",
)
# Each kind of unit, laid out for area and for speed. A path hardly grows with the lanes, so these have few.
TIMED_DESIGNS = (
    "mac rows=32 cols=1",
    "mac rows=32 cols=1 pipeline=7",
    "mac rows=8 cols=8 weights=int4 activations=int8 output_bits=12",
    *(f"mac pipeline={depth}" for depth in (4, 6, 12)),
    "kda key_dim=8 value_dim=4 lanes=2",
    "kda key_dim=8 value_dim=4 lanes=2 pipeline=6",
    "attnres width=8 lanes=2",
    "attnres width=8 lanes=2 pipeline=5",
)


@dataclass(frozen=True)
class FittedDesign:
    """Logic area in µm². The design was part of the fit, so this is no test of it."""

    design: str
    recipe: RecipeName
    synthesized_um2: float
    fitted_um2: float


@dataclass(frozen=True)
class FittedPath:
    """A critical path that was part of the fit."""

    design: str
    recipe: RecipeName
    effort: EffortName
    timed_ns: float
    fitted_ns: float


@dataclass(frozen=True)
class CostFitResult:
    """`worst_error` is of the areas. There are no `paths` if OpenSTA could not be had."""

    file: Path
    library: str
    designs: tuple[FittedDesign, ...]
    worst_error: float
    paths: tuple[FittedPath, ...] = ()


def fit_costs(
    output: str | os.PathLike[str],
    *,
    liberty: LibertyPath = None,
    dont_use: Sequence[str] = (),
    recipes: Sequence[RecipeName] = (DEFAULT_RECIPE,),
    macro_um2_per_bit: float = NANGATE45.macro_um2_per_bit,
    progress: Progress = quiet,
) -> CostFitResult:
    """Synthesizes a fixed set of designs, and writes the costs that `predict` takes. Finished modules are cached."""
    if not recipes:
        raise InputError(f"there is no recipe to fit; choose from {', '.join(RECIPES)}")
    for recipe in recipes:
        check_choice("recipe", recipe, RECIPES)
    if not (isinstance(macro_um2_per_bit, int | float) and 0 <= macro_um2_per_bit <= 1e6):
        raise InputError(f"{show(macro_um2_per_bit)} µm² for a macro's bit is out of range; choose 0 to 1,000,000")
    check_output(Path(output), liberty_files(liberty))
    library, file = open_library(liberty, progress, dont_use), output_file(Path(output))
    designs = {text: load_design(*text.split()) for text in FIT_DESIGNS}
    parts = {text: design_inventory(design) for text, design in designs.items()}
    censuses: dict[RecipeName, dict[str, Census]] = {recipe: {} for recipe in recipes}
    for recipe, taken in censuses.items():
        for number, (text, design) in enumerate(designs.items(), start=1):
            progress(f"{recipe} recipe, design {number} of {len(designs)}")
            taken[text] = take_census(build_rtl(design, progress=progress), recipe, library, progress)

    sta = _timer(progress)
    delays = {recipe: _fit_efforts(recipe, library, sta, progress) if sta else ({}, []) for recipe in recipes}

    flip_flop, yosys = library.liberty.cell(library.technology.flip_flop), YOSYS.get(progress)
    costs = UnitCosts(
        library=library.technology.name,
        tools={yosys.name: yosys.version, **library.tools, **({sta.name: sta.version} if sta else {})},
        macro_um2_per_bit=macro_um2_per_bit,
        voltage_v=library.liberty.voltage_v,
        clock_pin_ff=round(
            flip_flop.input_load_ff[flip_flop.clock_pin or ""] + library.technology.wire_load_per_pin_ff, 4
        ),
        recipes={recipe: _fit_recipe(parts, taken, library, delays[recipe][0]) for recipe, taken in censuses.items()},
    )
    write_files(file.parent, {file.name: costs.to_json()})
    rows = tuple(
        FittedDesign(text, recipe, logic_area(census, library), area_of(parts[text], recipe, costs).logic)
        for recipe, taken in censuses.items()
        for text, census in taken.items()
    )
    worst = max(abs(row.fitted_um2 / row.synthesized_um2 - 1) for row in rows)
    paths = tuple(path for _, own in delays.values() for path in own)
    return CostFitResult(file, costs.library, rows, round(worst, 4), paths)


def design_inventory(design: UnitParams) -> Inventory:
    if isinstance(design, ChipParams):
        return inventory(compile_design(design).build, design.bus)
    return inventory(design)


def logic_area(census: Census, library: CellLibrary) -> float:
    return round(sum(module_areas(census, library).values()), 3)


def module_areas(census: Census, library: CellLibrary) -> dict[tuple[str, ...], float]:
    areas: dict[tuple[str, ...], float] = defaultdict(float)
    for labels, cells in census.cells():
        areas[labels] += sum(library.liberty.area_um2(kind) * count for kind, count in cells.items())
    return areas


def _timer(progress: Progress) -> Program | None:
    try:
        return OPENSTA.get(progress)
    except ToolError as error:
        progress(f"fitting no delays: {error}")
        return None


def _fit_efforts(
    recipe: RecipeName, library: CellLibrary, sta: Program, progress: Progress
) -> tuple[dict[EffortName, EffortCosts], list[FittedPath]]:
    from ..models.cost.fitting import fit_delays  # SciPy is slow to import

    designs = {text: load_design(*text.split()) for text in TIMED_DESIGNS}
    stages = {text: stages_of(design, inventory(design), "flat") for text, design in designs.items()}
    efforts: tuple[EffortName, ...] = ("none", *(EFFORTS if recipe == "area" else ()))
    fits, rows, areas = dict[EffortName, EffortCosts](), [], {}
    for effort in efforts:
        paths = {}
        for number, (text, design) in enumerate(designs.items(), start=1):
            progress(f"{recipe} recipe with {effort} effort, timing design {number} of {len(designs)}")
            paths[text], areas[text, effort] = _timed(design, recipe, effort, library, sta, progress)
        fit = fit_delays([(stages[text], ns) for text, ns in paths.items()])
        growth = geometric_mean(areas[text, effort] / areas[text, "none"] for text in designs)
        fits[effort] = fit.model_copy(update={"area": round(growth, 3)})
        rows += [
            FittedPath(text, recipe, effort, ns, round(longest(stages[text], fit)[0], 3)) for text, ns in paths.items()
        ]
    return fits, rows


def _timed(
    design: UnitParams, recipe: RecipeName, effort: EffortName, library: CellLibrary, sta: Program, progress: Progress
) -> tuple[float, float]:
    """The critical path in ns, and the logic's area in µm²."""
    rtl, liberty = build_rtl(design, progress=progress), library.liberty
    netlist, _ = build_netlist(rtl, recipe, library=library, effort=effort, progress=progress)
    instances, logic = instance_counts(netlist), (module.name for module in rtl.modules if not module.macro_bits)
    gates = ((gate.kind, instances[name]) for name in logic for gate in netlist[name].gates)
    area = sum(liberty.area_um2(kind) * count for kind, count in gates if kind not in netlist)
    return time_with_opensta(rtl, netlist, liberty, library.technology, sta).critical_path_ns, area


def _fit_recipe(
    parts: dict[str, Inventory],
    censuses: dict[str, Census],
    library: CellLibrary,
    efforts: dict[EffortName, EffortCosts],
) -> RecipeCosts:
    from ..models.cost.fitting import Sample, fit_areas  # SciPy is slow to import

    usual, kinds = fit_areas([Sample(parts[text], module_areas(each, library)) for text, each in censuses.items()])
    counts = sum((cells for census in censuses.values() for _, cells in census.cells()), Counter[str]())
    area = leakage = load = 0.0
    for name, count in counts.items():
        cell = library.liberty.cell(name)
        area += count * library.liberty.area_um2(name)
        leakage += count * cell.leakage_nw
        pins = [each for pin, each in cell.input_load_ff.items() if pin != cell.clock_pin]
        load += count * (sum(pins) + len(pins) * library.technology.wire_load_per_pin_ff)
    return RecipeCosts(
        usual_um2=usual,
        kinds_um2=kinds,
        leakage_nw_per_um2=float(f"{leakage / area:.4g}"),
        load_ff_per_um2=float(f"{load / area:.4g}"),
        efforts=efforts,
    )
