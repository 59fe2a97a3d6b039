"""The registers that the transfer engines have when they are pipelined. Otherwise these are wires."""

from typing import Any

from amaranth import Const, Module, Value
from amaranth.lib import data, stream

from ...common.records import moves, offer, queue
from ..leading import ahead, permitted


def fields_of(source: stream.Interface, *names: str) -> dict[str, Value]:
    """The named fields of a stream's payload, or else all."""
    return {name: source.payload[name] for name in names or source.payload.shape().members}


def decoupled(m: Module, name: str, source: stream.Interface, pipelined: bool, /, **fields: Value) -> stream.Interface:
    """A stream of `fields`, which takes them as `source` moves. If `pipelined`, no path passes it either way."""
    return _fed(m, source, fields, *ahead(m, name, _layout(fields), pipelined=pipelined))


def registered(m: Module, name: str, source: stream.Interface, pipelined: bool, /, **fields: Value) -> stream.Interface:
    """Returns a stream like `decoupled`'s. It has half the flip-flops, but `ready` passes it within the cycle."""
    layout = _layout(fields)
    return _fed(
        m, source, fields, *(queue(m, name, layout, 1) if pipelined else ahead(m, name, layout, pipelined=False))
    )


def permitted_jobs(m: Module, engine: Any, /, **fields: Value) -> stream.Interface:
    """A stream of each command's `fields`, once it may start. A `pipelined` engine leads, and registers them."""
    jobs = registered(m, "job", engine.commands, engine.pipelined, **fields)
    if not engine.pipelined:
        return jobs
    starting = stream.Signature(_layout(fields)).create(path=("permitted",))
    offer(m, starting, permitted(m, engine, jobs, Const(1)), **fields_of(jobs))
    m.d.comb += jobs.ready.eq(moves(starting))
    return starting


def _layout(fields: dict[str, Value]) -> data.StructLayout:
    return data.StructLayout({name: len(value) for name, value in fields.items()})


def _fed(
    m: Module, source: stream.Interface, fields: dict[str, Value], inlet: stream.Interface, outlet: stream.Interface
) -> stream.Interface:
    offer(m, inlet, source.valid, **fields)
    m.d.comb += source.ready.eq(inlet.ready)
    return outlet
