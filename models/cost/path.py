"""The critical path, as the longest stage of the schedules that the generator builds from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from math import floor
from typing import get_args

from ...hw.core.build import Build
from ...hw.core.instructions import ROW
from ...hw.core.latencies import is_pipelined
from ...hw.core.vector_stages import BRANCH_STEP, vector_schedules
from ...hw.formats.blocks import ceil_log2
from ...hw.params import UnitParams
from ...hw.technology.mapping import EffortName, allows_effort
from ...hw.technology.memories import MemoryPricing
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import CoreMacParams, mac_schedule
from ...hw.units.stages import Schedule, Step
from .area import Inventory
from .costs import EffortCosts
from .gates import Memory

# A step is a tree of full adders, a carry chain as wide as a word, or else logic for exponents and shifts.
_TREES = re.compile(r".*(rows|tree\d*)|multiples|select|booth|.*lookup")
_CARRIES = re.compile(r".*(add|total)|dot|product|accumulate|subtract|weigh|blend")
_HEATS = re.compile(r"(lead|largest|highest)\d")
# Clock to output, an enable's multiplexer and set-up.
_REGISTER_NS = 0.2
# Delays grow as this power of a word's width.
_WIDTH_POWER = 0.25
# Laid out for area, logic and carries are slower, and a heat compares its entries in pairs, one round after another.
_FOR_AREA, _HEAT_FOR_AREA = 1.08, 1.6
# A pipelined chip's control and its engines' addressing, in the steps' rough ns. No depth cuts them further.
_CONTROL_NS = 1.23


@dataclass(frozen=True)
class _Kind:
    """`logic` brings a schedule's rough delays for logic into line with the array's. They are for words of `bits`.

    The step `reads` starts with a word from one of the `macros`, for which its rough delay allows `allowed_ns`.
    """

    logic: float
    bits: int
    reads: str
    allowed_ns: float
    macros: tuple[str, ...]


_KINDS = {
    "mac": _Kind(1.0, 33, "decode", 0.7, ("codes", "scales", "activations", "window")),
    "kda": _Kind(1.0, 24, "take", 0.7, ("state", "tokens")),
    "attnres": _Kind(0.72, 20, "dequeue", 0.7, ("sources",)),
    "vector": _Kind(0.82, 24, "operand", 1.0, ("scratchpad",)),
}


@dataclass(frozen=True)
class Stage:
    """Rough ns of adders and of other logic between two registers, and a macro's own access time before them."""

    name: str
    adders: float
    logic: float
    access_ns: float = 0.0

    def delay_ns(self, costs: EffortCosts) -> float:
        return self.access_ns + costs.stage_ns + self.adders * costs.adders + self.logic * costs.logic


@dataclass(frozen=True)
class PredictedPath:
    ns: float
    stage: str
    effort: EffortName


def longest(stages: Sequence[Stage], costs: EffortCosts) -> tuple[float, str]:
    return max((stage.delay_ns(costs), stage.name) for stage in stages)


def critical_path(
    stages: Sequence[Stage], efforts: Mapping[EffortName, EffortCosts], clock_mhz: float
) -> PredictedPath:
    """As in synthesis, a clock above the default takes the first effort that meets it, or else the fastest.

    Where an effort misses it, and a higher one would not, either may be the outcome of synthesis. If the miss is within
    the `_doubt`, this takes the lower. Both give a path within the period.
    """
    found = {effort: longest(stages, efforts[effort]) for effort in get_args(EffortName) if effort in efforts}
    paths, period = [PredictedPath(round(ns, 3), stage, name) for name, (ns, stage) in found.items()], 1000 / clock_mhz
    if not allows_effort(clock_mhz):
        return paths[0]
    if (fastest := min(paths, key=lambda path: path.ns)).ns > period:
        return fastest
    chosen = next(path for path in paths if path.ns <= period * (1 + _doubt(stages, efforts[path.effort])))
    return replace(chosen, ns=min(chosen.ns, floor(period * 1000) / 1000))


def _doubt(stages: Sequence[Stage], costs: EffortCosts) -> float:
    """The longest of several like estimates tends to be one that is too high, by about the fit's error."""
    *others, most = sorted(stage.delay_ns(costs) for stage in stages)
    return costs.error if others and others[-1] * (1 + costs.error) >= most else 0.0


def tokens_per_s_at(path_ns: float, cycles_per_token: float) -> float:
    return round(1e9 / path_ns / cycles_per_token, 1)


def stages_of(design: UnitParams | Build, parts: Inventory, memories: MemoryPricing) -> list[Stage]:
    """Lists the stages of a design, whose `parts` give the macros that they read."""
    macros = {part for own in parts.values() for part in own if isinstance(part, Memory) and memories == "modelled"}
    stages = []
    for name, schedule, bits, lanes in _schedules(design):
        access_ns = max((each.model.access_ns for each in macros if each.name in _KINDS[name].macros), default=0.0)
        stages += _stages(name, schedule, bits, lanes, access_ns)
    if isinstance(design, Build) and is_pipelined(design.pipeline):
        stages.append(Stage("control", _REGISTER_NS, _CONTROL_NS))
    return stages


def _schedules(design: UnitParams | Build) -> Iterator[tuple[str, Schedule, int, int]]:
    """Gives each schedule with its kind, the width of its words, and how many of them its searches compare."""
    match design:
        case Build():
            for unit in filter(None, (CoreMacParams.of(design.mac), design.kda, design.attnres)):
                yield from _schedules(unit)
            vector = vector_schedules(design.pipeline)
            branches = vector.sum, vector.largest, *[vector.fp8] * design.mxfp8
            for schedule in (vector.main, *(_with_its_start(branch, vector.main) for branch in branches)):
                yield "vector", schedule, design.vector_bits, design.vector_lanes
        case MacParams():
            yield design.kind, mac_schedule(design), design.accumulator.total_bits, ROW
        case KdaParams():
            yield design.kind, design.schedule, design.state_bits, ROW
        case AttnResParams():
            yield design.kind, design.schedule, design.vector_bits, ROW


def _with_its_start(branch: Schedule, main: Schedule) -> Schedule:
    """A branch's first step stands for the main steps of its stage, which differ in kind and may start at a macro."""
    before = main.estimates[: main.steps.index(BRANCH_STEP)]
    start = [step for step in before if main.stage_of(step.name) == main.stage_of(BRANCH_STEP)]
    steps = (*(step.name for step in start), *branch.steps)
    return replace(branch, steps=steps, estimates=(*start, *branch.estimates[1:]))


def _stages(name: str, schedule: Schedule, bits: int, lanes: int, access_ns: float) -> Iterator[Stage]:
    kind = _KINDS[name]
    scale = (bits / kind.bits) ** _WIDTH_POWER * (1 if schedule.for_speed else _FOR_AREA)
    for _, group in groupby(schedule.estimates, lambda step: schedule.stage_of(step.name)):
        steps, ns = list(group), {"trees": _REGISTER_NS, "carries": 0.0, "logic": 0.0}
        for step in steps:
            ns[_category(step.name)] += _own_ns(step, kind, lanes, for_area=not schedule.for_speed)
        label = " to ".join(dict.fromkeys((steps[0].name, steps[-1].name)))
        access = access_ns * any(step.name == kind.reads for step in steps)
        adders, logic = ns["trees"] + ns["carries"] * scale, ns["logic"] * scale * kind.logic
        yield Stage(f"{name}: {label}", adders, logic, access)


@cache
def _category(step: str) -> str:
    return "trees" if _TREES.fullmatch(step) else "carries" if _CARRIES.fullmatch(step) else "logic"


def _own_ns(step: Step, kind: _Kind, lanes: int, *, for_area: bool) -> float:
    if step.name == kind.reads and step.ns >= kind.allowed_ns:
        return step.ns - kind.allowed_ns
    if step.name.startswith("heat"):
        return step.ns * (int(step.name.removeprefix("heat")) < ceil_log2(lanes))
    return step.ns * (_HEAT_FOR_AREA if for_area and _HEATS.fullmatch(step.name) else 1)
