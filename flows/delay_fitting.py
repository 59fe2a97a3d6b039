"""Fits the cost model's delays to timed units, at each effort of a recipe."""

from dataclasses import dataclass
from statistics import fmean

from ..hw.designs import load_design
from ..hw.params import UnitParams
from ..hw.technology.mapping import EffortName, RecipeName, efforts_of
from ..models.cost.area import inventory, logic_um2
from ..models.cost.costs import EffortCosts, RecipeCosts
from ..models.cost.path import longest, stages_of
from ..toolchain.cache import cached, digest, source_digest
from ..toolchain.programs import YOSYS, Program
from ..toolchain.progress import Progress
from .generation import build_rtl
from .synthesis.libraries import CellLibrary
from .synthesis.measurement import build_netlist
from .synthesis.netlist import instance_counts
from .synthesis.timing import time_with_opensta

# Each kind of unit, laid out for area and for speed. Each is narrow in whatever hardly lengthens its path.
TIMED_DESIGNS = (
    "mac rows=32 cols=1",
    "mac rows=32 cols=1 pipeline=7",
    "mac rows=8 cols=8 weights=int4 activations=int8 output_bits=12",
    "mac rows=8 cols=32 weights=int4 pipeline=6",
    *(f"mac rows=8 cols=4 weights=int4 pipeline={depth}" for depth in (4, 12)),
    "kda key_dim=8 value_dim=4 lanes=2",
    "kda key_dim=8 value_dim=4 lanes=2 pipeline=6",
    "attnres width=8 lanes=2",
    "attnres width=8 lanes=2 pipeline=5",
)


@dataclass(frozen=True)
class FittedPath:
    """A critical path that was part of the fit."""

    design: str
    recipe: RecipeName
    effort: EffortName
    timed_ns: float
    fitted_ns: float


def fit_efforts(
    recipe: RecipeName, costs: RecipeCosts, library: CellLibrary, sta: Program, progress: Progress
) -> tuple[dict[EffortName, EffortCosts], list[FittedPath]]:
    """`costs` have the recipe's areas already."""
    from ..models.cost.fitting import fit_delays  # SciPy is slow to import

    designs = {text: load_design(*text.split()) for text in TIMED_DESIGNS}
    stages = {text: stages_of(design, inventory(design), "flat") for text, design in designs.items()}
    logic = {text: logic_um2(inventory(design)[design.kind], costs) for text, design in designs.items()}
    fits, rows, areas = dict[EffortName, EffortCosts](), [], {}
    for effort in efforts_of(recipe):
        paths = {}
        for number, (text, design) in enumerate(designs.items(), start=1):
            progress(f"{recipe} recipe with {effort} effort, timing design {number} of {len(designs)}")
            paths[text], areas[text, effort] = _timed(design, recipe, effort, library, sta, progress)
        fit = fit_delays([(stages[text], ns) for text, ns in paths.items()])
        added = (
            (areas[text, effort] / areas[text, "none"] - 1) * cells / (gates or cells)
            for text, (cells, gates) in logic.items()
        )
        fits[effort] = fit.model_copy(update={"area": round(1 + fmean(added), 3)})
        rows += [
            FittedPath(text, recipe, effort, ns, round(longest(stages[text], fit)[0], 3)) for text, ns in paths.items()
        ]
    return fits, rows


def _timed(
    design: UnitParams, recipe: RecipeName, effort: EffortName, library: CellLibrary, sta: Program, progress: Progress
) -> tuple[float, float]:
    """The critical path in ns, and the logic's area in µm²."""
    rtl, liberty = build_rtl(design, progress=progress), library.liberty

    def run() -> tuple[float, float]:
        netlist, _ = build_netlist(rtl, recipe, library=library, effort=effort, progress=progress)
        instances, logic = instance_counts(netlist), (module.name for module in rtl.modules if not module.macro_bits)
        gates = ((gate.kind, instances[name]) for name in logic for gate in netlist[name].gates)
        area = sum(liberty.area_um2(kind) * count for kind, count in gates if kind not in netlist)
        return time_with_opensta(rtl, netlist, liberty, library.technology, sta).critical_path_ns, area

    tools = YOSYS.get(progress).version, sta.version, library.tools, repr(library.technology)
    key = digest(rtl.files, recipe, effort, tools, source_digest("flows/synthesis"))
    return cached("timed", key, tuple[float, float], run)
