"""The registers that the transfer engines have when they are pipelined. Otherwise these are wires."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import data, stream

from ...common.fifo import RegisterFifo, ShiftFifo
from ...common.records import offer, place_queue


def fields_of(source: Any, *names: str) -> dict[str, Value]:
    """The named fields of a stream's payload, or else all."""
    return {name: source.payload[name] for name in names or source.payload.shape().members}


def stage(m: Module, name: str, valid: Value, fields: dict[str, Value], entries: int) -> tuple[Value, Any]:
    """Whether `fields` are taken, and a stream of them. One entry cuts their paths, and two that of `ready` too."""
    layout = data.StructLayout({field: len(value) for field, value in fields.items()})
    if entries:
        inlet, outlet = place_queue(
            m, name, (RegisterFifo if entries == 1 else ShiftFifo)(layout.size, entries), layout
        )
    else:
        inlet = outlet = stream.Signature(layout).create(path=(name,))
    offer(m, inlet, valid, **fields)
    return inlet.ready, outlet


def decoupled(m: Module, name: str, source: Any, pipelined: bool, /, **fields: Value) -> Any:
    """A stream of `fields`, which takes them as `source` moves. If `pipelined`, no path passes it either way."""
    is_ready, outlet = stage(m, name, source.valid, fields, 2 * pipelined)
    m.d.comb += source.ready.eq(is_ready)
    return outlet


def permitted_jobs(m: Module, engine: Any, /, **fields: Value) -> Any:
    """A stream of each command's `fields`, once it may start. A `pipelined` engine leads, and registers them."""
    is_ready, jobs = stage(m, "job", engine.commands.valid, fields, int(engine.pipelined))
    m.d.comb += engine.commands.ready.eq(is_ready)
    if not engine.pipelined:
        return jobs
    is_taken, permitted = stage(m, "permitted", jobs.valid & engine.permits.valid, fields_of(jobs), 0)
    m.d.comb += [jobs.ready.eq(is_taken & engine.permits.valid), engine.permits.ready.eq(is_taken & jobs.valid)]
    return permitted
