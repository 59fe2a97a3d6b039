# amaranth: UnusedElaboratable=no
"""The benches of the control, the engines and the units, on their modules in a chip's own Verilog.

The chip's bench cannot stall an engine's ports at will, or give it any numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...hw.core.build import Build
from ...hw.params import UnitParams
from ...hw.rtl import Port, Rtl
from ...hw.streams import Stream
from ...rtl_gen.common.block import Block
from ...rtl_gen.common.table import Interpolator
from ...rtl_gen.core.control.unit import Control, ControlParams
from ...rtl_gen.core.engine_blocks import engine_block
from ..case import Case, CaseResult
from ..cases import cases_for
from ..core.benches import run_scripts_on
from ..core.engine_scripts import control_scripts, engine_scripts
from ..core.tables import TableScript
from ..faults import Bench
from ..runner import run_cases
from .hierarchy import design_under, engines_path, module_at

# A small unit runs its cases in a moment, and rare lengths of numbers need many.
_UNIT_DRAWS = 8


class InnerBench(NamedTuple):
    name: str
    rtl: Rtl
    bench: Bench
    cases: Sequence[Any]


def inner_benches(build: Build, rtl: Rtl, seed: int) -> Iterator[InnerBench]:
    """`rtl` is that of a chip with the native port, whose program lies in memory."""

    def inner(*path: str) -> Rtl:
        return design_under(rtl, module_at(rtl, *engines_path("native"), *path).name)

    def scripted(block: Block) -> Bench:
        return partial(run_scripts_on, block=block, scrambles=True, seed=seed)

    control = Control(ControlParams.of(build))
    yield InnerBench("control", inner("control"), scripted(control), control_scripts(build, seed))
    for engine in build.engines:
        name, block = engine.name.lower(), engine_block(build, engine)
        yield InnerBench(name, inner(name), scripted(block), engine_scripts(build, engine, seed))
    # A chip's MAC array has no `ready` for the unit's bench to watch, and the engine's bench gives it any mantissas.
    if kda := build.kda:
        bench = partial(run_cases, streams=_within(kda.streams, inner("kda", "unit")), seed=seed)
        yield InnerBench("kda unit", inner("kda", "unit"), bench, _unit_cases(kda, seed))
    if attnres := build.attnres:
        bench = partial(_run_attnres_cases, streams=attnres.streams, seed=seed)
        yield InnerBench("attnres unit", inner("attnres", "unit"), bench, _unit_cases(attnres, seed))
        # The unit looks these up only once for each source. One that spans stages is left to the unit's bench.
        tables = (("scorer", attnres.norm_table), ("softmax", attnres.weight_table), ("softmax", attnres.share_table))
        for user, table in tables:
            own = inner("attnres", "unit", user, table.name)
            if {port.name for port in own.top.ports} == {"x", "y"}:
                yield InnerBench(table.name, own, scripted(Interpolator(table)), [TableScript(table.name, table)])


def _unit_cases(unit: UnitParams, seed: int) -> list[Case]:
    return [case for draw in range(_UNIT_DRAWS) for case in cases_for(unit, seed * _UNIT_DRAWS + draw)]


def _run_attnres_cases(rtl: Rtl, streams: Sequence[Stream], **options: Any) -> list[CaseResult]:
    """A chip leaves out `queries_ready`, since a query's beat moves with its source's."""
    added = ",\n  output wire queries_ready\n);\n  assign queries_ready = sources_valid & sources_ready;\n"
    top = replace(
        rtl.top,
        verilog=rtl.top.verilog.replace("\n);\n", added, 1),
        ports=(*rtl.top.ports, Port("queries_ready", "output", 1)),
    )
    return run_cases(Rtl((*rtl.modules[:-1], top)), _within(streams, rtl), **options)


def _within(streams: Sequence[Stream], rtl: Rtl) -> list[Stream]:
    """A chip leaves out the fields that it does not read."""
    ports = {port.name for port in rtl.top.ports}
    return [
        replace(stream, fields=tuple(each for each in stream.fields if stream.port_names[each.name] in ports))
        for stream in streams
    ]
