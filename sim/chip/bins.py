"""Functional coverage of a chip: what its programs did, and what happened inside the core meanwhile."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from ...hw.core.build import Build
from ...hw.core.chip import STATUS_BAD_HEADER, STATUS_BAD_TOKEN, STATUS_DONE
from ...hw.core.instructions import (
    BRANCHES,
    COMPUTING,
    Blend,
    Element,
    Engine,
    Finish,
    Index,
    Instruction,
    Load,
    Matrix,
    Op,
    Recur,
    Scalar,
    Source,
    Space,
    State,
    Store,
    Target,
    Vector,
    Weights,
)
from ...hw.core.scratchpad import SCRATCH_PORTS
from ...hw.core.timeline import Activity
from ...hw.rtl import Rtl
from ...hw.streams import Bus
from ...models.exact.core.sequencer import Issued
from ..bins import MID_RUN_RESET
from ..core.unit_commands import WINDOW_WEIGHTS, weight_formats
from ..probes import signals_of
from .cases import ChipCase
from .hierarchy import engines_path, module_at

_STATUSES = {"done": STATUS_DONE, "bad header": STATUS_BAD_HEADER, "bad token": STATUS_BAD_TOKEN}


def chip_bins(build: Build, passed: Sequence[ChipCase]) -> dict[str, int]:
    """Counts runs and instructions, of the cases that passed, and of those only the runs that were not cut off."""
    runs = [run for case in passed for run in case.runs]
    whole = [run for run in runs if run.is_whole]
    issued, statuses = [each for run in whole for each in run.issued], [run.status for run in whole]
    return {
        **{f"status: {name}": statuses.count(status) for name, status in _STATUSES.items()},
        "a run after another, with no reset": sum(
            not earlier.reset_after for case in passed for earlier in case.runs[:-1]
        ),
        MID_RUN_RESET: sum(case.interrupted for case in passed) + sum(bool(run.reset_after) for run in runs),
        **dict(_field_bins(build, issued)),
        **dict(_flow_bins(build, issued)),
    }


def _choices(build: Build) -> Iterator[tuple[type[Instruction], str, Sequence[Any]]]:
    """Fields that choose what an instruction does, each with the values that the build's engines have."""
    places = [Weights.RING] * bool(build.ring_words) + [Weights.KEPT] * bool(build.kept_words)
    states = [State.NOWHERE, State.QUEUE] + [State.KEPT] * bool(build.kept_state_words)
    yield Scalar, "op", list(Op)
    yield build.weight_loader, "keeps", [each == Weights.KEPT for each in places]
    yield from ((kind, "space", build.used_spaces) for kind in (Load, Store))
    yield Matrix, "weights", [*places, *WINDOW_WEIGHTS * bool(build.window_lines)]
    yield Matrix, "format", weight_formats(build.mac)
    yield Vector, "finish", list(Finish)
    yield Vector, "target", [each for each in Target if each != Target.WINDOW or build.window_lines]
    yield Vector, "a.source", [Source.ZERO, Source.SCRATCH, Source.PICKED]
    yield from ((Vector, f"{name}.source", [Source.ZERO, Source.SCRATCH, Source.CONSTANT]) for name in "bc")
    yield Vector, "b.element", list(Element)
    yield Vector, "result.index", list(Index)
    yield from ((Recur, field, states) for field in ("source", "sink") if build.kda)
    yield from ((Blend, field, [False, True]) for field in ("opens", "closes") if build.attnres)


def _field_bins(build: Build, issued: Sequence[Issued]) -> Iterator[tuple[str, int]]:
    """A program in logic has bins only for what it holds."""
    for kind, field, values in _choices(build):
        read = attrgetter(field)
        seen = [read(each.instruction) for each in issued if isinstance(each.instruction, kind)]
        for value in sorted({read(each) for each in build.rom if isinstance(each, kind)}) if build.rom else values:
            yield f"{kind.__name__} {field}={getattr(value, 'name', value)}".lower(), seen.count(value)


def _flow_bins(build: Build, issued: Sequence[Issued]) -> Iterator[tuple[str, int]]:
    branches = [
        after.place - each.place
        for each, after in pairwise(issued)
        if isinstance(each.instruction, Scalar) and each.instruction.op in BRANCHES
    ]
    yield "a branch that is not taken", branches.count(1)
    yield "a branch forward", sum(distance > 1 for distance in branches)
    yield "a loop repeats", sum(distance < 1 for distance in branches)
    if build.tokens > 1:
        vectors = [(each, values.y + each.tokens) for _, each, values in issued if isinstance(each, Vector)]
        yield "a command for all the tokens of a full step", sum(tokens == build.tokens for _, tokens in vectors)
        yield "an expert with one token", sum(each.routed and tokens == 1 for each, tokens in vectors)
        yield "an expert with several tokens", sum(each.routed and tokens > 1 for each, tokens in vectors)


def chip_events(build: Build, rtl: Rtl, bus: Bus) -> dict[str, str]:
    """Bins that count cycles, each with its condition as the top module can write it."""
    path = engines_path(bus)
    at = ".".join(path)
    return {name: f"(~@rst && {condition})".replace("@", f"{at}.") for name, condition in _events(build, rtl, path)}


def _events(build: Build, rtl: Rtl, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """In a condition, `@` stands for the path to the engines."""
    queues = dict(module_at(rtl, *path, "control").instances)
    for name in (engine.name.lower() for engine in build.engines):
        if (queue := f"{name}_queue") in queues:
            yield f"{name}: its queue is full", f"~@control.{queue}.inlet_ready"
            if "owed" in signals_of(module_at(rtl, *path, "control", queue)):
                yield f"{name}: a command must wait", f"@control.{queue}.inlet_valid && (|@control.{queue}.owed)"

    def is_in(engine: Engine, activity: Activity) -> str:
        return f"(@{engine.name.lower()}.activity == 2'd{activity:d})"

    if build.ring_words:
        yield "weights: the ring is full", is_in(Engine.WEIGHTS, Activity.BLOCKED)
        yield "matrix: the ring is empty", is_in(Engine.MATRIX, Activity.AWAITING_MEMORY)
    if Space.STATE in build.spaces:
        yield "kda: waits for its state", is_in(Engine.KDA, Activity.AWAITING_MEMORY)
    yield "vector: a row waits for an earlier one", "@vector.issue.offered && ~@vector.issue.may_read"
    for engine in (each for each in COMPUTING if each in build.engines and each != Engine.VECTOR):
        both = " && ".join(is_in(each, Activity.WORKING) for each in (engine, Engine.VECTOR))
        yield f"{engine.name.lower()}: works beside the vector engine", both

    for (engine, access), port in SCRATCH_PORTS.items():
        # The vector engine's write and its first read never give way.
        name, port = engine.name.lower(), f"{port}_2" if engine == Engine.VECTOR else port
        if engine in build.engines and f"{port}_ready" in signals_of(module_at(rtl, *path, name)):
            yield f"{name}: a {access.value} meets a bank conflict", f"@{name}.{port}_valid && ~@{name}.{port}_ready"
    for client in ("load_reads", "writes", "weight_reads"):
        gives_way = f"@port.{client}_valid && ~@port.{client}_ready && @port.mem_req_valid && @port.mem_req_ready"
        yield f"port: {client.replace('_', ' ')} give way", gives_way
    yield "port: the most reads are in flight", "~@port.owners.inlet_ready"
