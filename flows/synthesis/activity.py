"""The energy of a design's gates in a cycle, part by part, from samples of a simulated run."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...hw.core import timeline
from ...hw.formats.blocks import Flags
from ...hw.rtl import Rtl, RtlModule
from ...inputs.errors import ToolError
from ...sim.case import CaseResult
from ...sim.probes import ask_for_samples, read_flags, read_samples, with_flags, with_sampling
from ...toolchain.cache import scratch_folder
from ...toolchain.progress import Progress
from ..hierarchy import Place, block_name, instances_of
from .circuits import circuit_of
from .energy import Energy, EnergyModel
from .libraries import CellLibrary
from .macro_cells import macro_model, macros_of
from .netlist import Netlist
from .toggles import Lanes, accessed_bits, net_values, probes_of

SAMPLE_RANGE, MOST_SAMPLED_BITS = (32, 1024), 1 << 28
CONTROL, _RUNNING = "control", "running"
# A chip's parts, by the module that holds each. All else is control.
_PARTS = {
    "matrix_engine": "mac",
    "weight_engine": "weights",
    "window": "cache",
    **dict.fromkeys(("vector_engine", "scratchpad"), "vector"),
    **dict.fromkeys(("load_engine", "store_engine", "memory_port"), "fetch"),
    "kda_engine": "kda",
    "blend_engine": "attnres",
}


@dataclass(frozen=True)
class Spending:
    """In one cycle: the gates' energy in fJ, and the bits that macros read or write, with their modelled energy."""

    switching: float = 0.0
    internal: float = 0.0
    clock: float = 0.0
    macro_bits: float = 0.0
    macro_fj: float = 0.0

    def plus(self, other: "Spending", weight: float = 1.0) -> "Spending":
        return Spending(*(getattr(self, name) + weight * value for name, value in vars(other).items()))


@dataclass(frozen=True)
class PartActivity:
    """`share` is that of all the run's cycles in which the part is busy. Where no sample met a state, it is None."""

    share: float
    busy: Spending | None
    idle: Spending | None
    leakage_nw: float
    logic_um2: float
    stored_bits: int
    macro_leakage_nw: float

    @property
    def mean(self) -> Spending:
        busy, idle = self.busy or self.idle or Spending(), self.idle or self.busy or Spending()
        return Spending().plus(busy, self.share).plus(idle, 1 - self.share)


@dataclass(frozen=True)
class Activity:
    """`samples` counts the cycles, of the run's, in which every gate was evaluated."""

    cycles: int
    samples: int
    parts: dict[str, PartActivity]


@dataclass(frozen=True)
class Stimulus:
    """`bench` simulates the Verilog that it is given. Samples are taken in `cycles`, an estimate for a chip."""

    bench: Callable[..., list[CaseResult]]
    cycles: range
    is_chip: bool


def measure_activity(
    rtl: Rtl, netlist: Netlist, library: CellLibrary, stimulus: Stimulus, progress: Progress
) -> Activity:
    modules, liberty = {module.name: module for module in rtl.modules}, library.liberty
    circuits = {name: circuit_of(module, netlist, liberty) for name, module in netlist.items()}
    probes = {name: probes_of(each, None if each.macro_bits else circuits[name]) for name, each in modules.items()}
    places = instances_of(rtl)
    owners = owners_of(places, CONTROL if stimulus.is_chip else rtl.top.name)
    watched = chip_flags(places) if stimulus.is_chip else {_RUNNING: "1'b1"}
    bits = sum(probe.width for name in places.values() for probe in probes[name])
    pairs = _spread(stimulus, int(np.clip(MOST_SAMPLED_BITS // bits, *SAMPLE_RANGE)))
    sampled = np.union1d(pairs - 1, pairs)

    with scratch_folder() as folder:
        ask_for_samples(folder, sampled)
        (result,) = stimulus.bench(with_flags(with_sampling(rtl, probes), watched), folder=folder, progress=progress)
        if not result.passed:
            raise ToolError(f"the RTL differs from its exact model, so its power would mean nothing: {result.failure}")
        flags, texts = read_flags(folder, watched), read_samples(folder, rtl.top.name)
    counted = flags[_RUNNING]
    counted[: stimulus.cycles.start] = False
    pairs = np.intersect1d(pairs, np.flatnonzero(counted))
    earlier = np.searchsorted(sampled, pairs - 1)

    groups: dict[tuple[str, str], list[Place]] = defaultdict(list)
    for place, name in places.items():
        groups[owners[place], name].append(place)
    model = EnergyModel(circuits, liberty, library.technology)

    def spending(name: str, instances: list[Place], states: list[Flags]) -> list[Spending]:
        """Returns what all the instances spend together, for each of the `states`, which selects sampled cycles."""
        lanes, module, circuit = Lanes(len(instances), earlier), modules[name], circuits[name]
        own = lanes.columns([texts[place] for place in instances], probes[name])
        masks = [(lanes.mask(chosen), int(chosen.sum()) or 1) for chosen in states]
        if module.macro_bits:
            return [
                Spending().plus(_macro_spending(module, *accessed_bits(module, lanes, own, mask)), 1 / count)
                for mask, count in masks
            ]
        children = {}
        for child in circuit.children:
            instance = child.name.removeprefix("u_")
            inner = lanes.columns([texts[*place, instance] for place in instances], probes[child.kind])
            children[child.name] = {p.name: inner[p.name] for p in modules[child.kind].ports if p.direction == "output"}
        changes = {net: lanes.changes(value) for net, value in net_values(circuit, lanes, own, children).items()}

        def energy(mask: int, count: int) -> Energy:
            each = count * len(instances)
            return model.energy(name, {net: (value & mask).bit_count() / each for net, value in changes.items()})

        return [Spending().plus(Spending(*energy(*each)), len(instances)) if each[0] else Spending() for each in masks]

    def part(owner: str) -> PartActivity:
        progress(f"counting the changes of the nets of {owner}")
        is_busy, own = flags.get(owner, counted), {name: at for (of, name), at in groups.items() if of == owner}
        states, totals = [is_busy[pairs], ~is_busy[pairs]], [Spending(), Spending()]
        for name, instances in own.items():
            totals = list(map(Spending.plus, totals, spending(name, instances, states)))
        cells = [
            (placed.cell, len(instances))
            for name, instances in own.items()
            if not modules[name].macro_bits
            for placed in (*circuits[name].logic, *circuits[name].flip_flops)
        ]
        busy, idle = (total if chosen.any() else None for total, chosen in zip(totals, states, strict=True))
        return PartActivity(
            share=float(is_busy[counted].mean()),
            busy=busy,
            idle=idle,
            leakage_nw=sum(cell.leakage_nw * count for cell, count in cells),
            logic_um2=sum(liberty.area_um2(cell.name) * count for cell, count in cells),
            stored_bits=sum(modules[name].macro_bits * len(instances) for name, instances in own.items()),
            macro_leakage_nw=sum(
                macro_model(macro).leakage_nw * len(own.get(macro.name, ())) for macro in macros_of(rtl)
            ),
        )

    return Activity(int(counted.sum()), len(pairs), {owner: part(owner) for owner in sorted(set(owners.values()))})


def _macro_spending(macro: RtlModule, read_bits: int, written_bits: int) -> Spending:
    model = macro_model(macro)
    picojoules = (read_bits * model.read_pj + written_bits * model.write_pj) / macro.macro_width
    return Spending(macro_bits=read_bits + written_bits, macro_fj=1000 * picojoules)


def _label(places: Mapping[Place, str], place: Place) -> str:
    return block_name(places[place], top=places[()])


def owners_of(places: Mapping[Place, str], outermost: str) -> dict[Place, str]:
    """Returns the part of the chip that each instance belongs to, or `outermost` if it is in none."""
    owners: dict[Place, str] = {}
    for place in places:
        owners[place] = _PARTS.get(_label(places, place)) or owners.get(place[:-1], outermost)
    return owners


def chip_flags(places: Mapping[Place, str]) -> dict[str, str]:
    """When the chip runs, and when each part is busy as a profile counts it."""
    paths = {_label(places, place): ".".join(place) for place in places}
    core = paths["engines"]
    engines = (label for label in ("matrix_engine", "vector_engine", "kda_engine", "blend_engine") if label in paths)
    flags = {_PARTS[label]: f"{paths[label]}.activity == {timeline.Activity.WORKING.value}" for label in engines}
    return flags | {
        _RUNNING: f"~{core}.rst",
        "weights": flags["mac"],
        "cache": flags["mac"],
        CONTROL: f"|{paths['control']}.dispatched",
        "fetch": f"{core}.mem_req_valid & {core}.mem_req_ready",
    }


def _spread(stimulus: Stimulus, most: int) -> np.ndarray:
    """Picks a random cycle from each of `most` equal stretches, and more after a chip's estimate in case it is low."""
    cycles = stimulus.cycles
    stretch = max(1.0, len(cycles) / most)
    starts = np.arange(0, len(cycles) * (1 + 2 * stimulus.is_chip), stretch)
    places = starts + stretch * np.random.default_rng(0).random(len(starts))
    return np.unique(np.clip(cycles.start + places.astype(np.int64), 2, None))
