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
from ..hw.technology.mapping import RecipeName
from ..inputs.errors import InputError, ToolError
from ..inputs.messages import show
from ..inputs.outputs import check_output
from ..models.cost.area import Inventory, area_of, inventory
from ..models.cost.costs import DEFAULT_RECIPE, RecipeCosts, UnitCosts, rounded
from ..toolchain.files import write_files
from ..toolchain.programs import OPENSTA, YOSYS, Program
from ..toolchain.progress import Progress, quiet
from .checks import check_choice, output_file
from .chips.model_files import compile_design
from .delay_fitting import TIMED_DESIGNS, FittedPath, fit_efforts
from .generation import build_rtl
from .synthesis.census import Census, take_census
from .synthesis.liberty.files import LibertyPath, liberty_files
from .synthesis.libraries import CellLibrary, open_library
from .synthesis.recipes import RECIPES

# The units take each width and size near both its ends. The chips have each kind of program, loader and bus.
FIT_DESIGNS = (
    "nano",
    "nano-lite",
    "k3-serve",
    "k3-mini mac.rows=64 mac.cols=2 mac.batch=2 step.tokens=8 step.sequences=2 state.kept_kib=0 kda.lanes=4 "
    "attnres.lanes=2 vector.lanes=4 cache.bits=12 port.bits=256 bus=axi",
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
# Such a recipe builds much the same gates as another, so it takes the other's costs, scaled by the timed units' areas.
_SCALED_FROM: dict[RecipeName, RecipeName] = {"speed": "baseline"}


@dataclass(frozen=True)
class FittedDesign:
    """Logic area in µm². The design was part of the fit, so this is no test of it."""

    design: str
    recipe: RecipeName
    synthesized_um2: float
    fitted_um2: float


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
    """Synthesizes a fixed set of designs, and writes the costs that `predict` takes. Finished modules are cached.

    The `speed` recipe's areas are scaled from those of `baseline`, so it fits that too.
    """
    if not recipes:
        raise InputError(f"there is no recipe to fit; choose from {', '.join(RECIPES)}")
    for recipe in recipes:
        check_choice("recipe", recipe, RECIPES)
    if not (isinstance(macro_um2_per_bit, int | float) and 0 <= macro_um2_per_bit <= 1e6):
        raise InputError(f"{show(macro_um2_per_bit)} µm² for a macro's bit is out of range; choose 0 to 1,000,000")
    check_output(Path(output), liberty_files(liberty))
    library, file = open_library(liberty, progress, dont_use), output_file(Path(output))
    parts = {text: design_inventory(load_design(*text.split())) for text in FIT_DESIGNS}
    censuses, fits = dict[RecipeName, dict[str, Census]](), dict[RecipeName, RecipeCosts]()
    for recipe in recipes:
        if (base := _SCALED_FROM.get(recipe, recipe)) not in fits:
            censuses[base] = _censuses(FIT_DESIGNS, base, library, progress)
            fits[base] = _fit_recipe(parts, censuses[base], library)
        if recipe != base:
            fits[recipe] = _scaled_recipe(recipe, fits[base], library, progress)

    sta, paths = _timer(progress), list[FittedPath]()
    if sta:
        for recipe, fit in fits.items():
            efforts, own = fit_efforts(recipe, fit, library, sta, progress)
            fits[recipe], paths = fit.model_copy(update={"efforts": efforts}), paths + own

    flip_flop, yosys = library.liberty.cell(library.technology.flip_flop), YOSYS.get(progress)
    costs = UnitCosts(
        library=library.technology.name,
        tools={yosys.name: yosys.version, **library.tools, **({sta.name: sta.version} if sta else {})},
        macro_um2_per_bit=macro_um2_per_bit,
        voltage_v=library.liberty.voltage_v,
        clock_pin_ff=round(
            flip_flop.input_load_ff[flip_flop.clock_pin or ""] + library.technology.wire_load_per_pin_ff, 4
        ),
        recipes={str(recipe): fit for recipe, fit in fits.items()},
    )
    write_files(file.parent, {file.name: costs.to_json()})
    rows = tuple(
        FittedDesign(text, recipe, logic_area(census, library), area_of(parts[text], recipe, costs).logic)
        for recipe, taken in censuses.items()
        for text, census in taken.items()
    )
    worst = max(abs(row.fitted_um2 / row.synthesized_um2 - 1) for row in rows)
    return CostFitResult(file, costs.library, rows, round(worst, 4), tuple(paths))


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


def _censuses(
    designs: Sequence[str], recipe: RecipeName, library: CellLibrary, progress: Progress
) -> dict[str, Census]:
    censuses = {}
    for number, text in enumerate(designs, start=1):
        progress(f"{recipe} recipe, design {number} of {len(designs)}")
        censuses[text] = take_census(
            build_rtl(load_design(*text.split()), progress=progress), recipe, library, progress
        )
    return censuses


def _fit_recipe(parts: dict[str, Inventory], censuses: dict[str, Census], library: CellLibrary) -> RecipeCosts:
    from ..models.cost.fitting import Sample, fit_areas  # SciPy is slow to import

    usual, kinds = fit_areas([Sample(parts[text], module_areas(each, library)) for text, each in censuses.items()])
    return _recipe_costs(usual, kinds, censuses, library)


def _scaled_recipe(recipe: RecipeName, base: RecipeCosts, library: CellLibrary, progress: Progress) -> RecipeCosts:
    own = _censuses(TIMED_DESIGNS, recipe, library, progress)
    others = _censuses(TIMED_DESIGNS, _SCALED_FROM[recipe], library, progress)
    growth = geometric_mean(logic_area(own[text], library) / logic_area(others[text], library) for text in own)

    def scaled(costs: dict[str, float]) -> dict[str, float]:
        return {name: rounded(cost * growth) for name, cost in costs.items()}

    kinds = {kind: scaled(costs) for kind, costs in base.kinds_um2.items()}
    return _recipe_costs(scaled(base.usual_um2), kinds, own, library)


def _recipe_costs(
    usual: dict[str, float], kinds: dict[str, dict[str, float]], censuses: dict[str, Census], library: CellLibrary
) -> RecipeCosts:
    """Adds the mean leakage and load of the cells that the designs were mapped to."""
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
        leakage_nw_per_um2=rounded(leakage / area),
        load_ff_per_um2=rounded(load / area),
    )
