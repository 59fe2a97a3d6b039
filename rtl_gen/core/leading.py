"""How an engine works out its addresses a cycle before it uses them."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import data, stream

from ...hw.core.sizes import STEPS_AHEAD
from ..common.fifo import ShiftFifo
from ..common.records import Ends, place_queue


def ahead(m: Module, name: str, layout: data.StructLayout, *, pipelined: bool) -> Ends:
    """The two ends of a stream of steps. If it is `pipelined`, registers lie between them, in both directions."""
    if pipelined:
        return place_queue(m, name, ShiftFifo(layout.size, STEPS_AHEAD), layout)
    both = stream.Signature(layout).create(path=(name,))
    return both, both


def permitted(m: Module, engine: Any, steps: stream.Interface, ends_command: Value) -> Value:
    """Whether the next of an engine's `steps` may be taken. An engine that leads takes its permit with the last."""
    if not hasattr(engine, "permits"):
        return steps.valid
    m.d.comb += engine.permits.ready.eq(steps.valid & steps.ready & ends_command)
    return steps.valid & engine.permits.valid
