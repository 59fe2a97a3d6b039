"""The store engine."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Space, Store
from ....hw.units.kda import KdaParams
from ...common.block import Block
from ..ports import ReadPort, engine_ports, memory_writes, scratch_read, state_words


class StoreEngine(Block):
    """Runs `Store`. It has `states` only if `spaces` has `STATE`.

    With `posted_writes`, as on AXI, a write that was taken has not yet happened. `writes_open` is then high from the
    next cycle until all have, and a command finishes only while it is low.
    """

    commands: stream.Interface
    finished: Signal
    activity: Signal
    scratch: ReadPort
    states: stream.Interface
    writes: stream.Interface
    writes_open: Signal

    def __init__(
        self,
        *,
        spaces: tuple[Space, ...],
        widths: FieldWidths,
        port_bytes: int,
        cache_passes: int,
        kda: KdaParams | None,
        posted_writes: bool = False,
    ) -> None:
        ports = engine_ports(Store, widths, 1)
        ports |= {"scratch": Out(scratch_read(widths.address)), "writes": Out(memory_writes(widths.wide, port_bytes))}
        if Space.STATE in spaces and kda:
            ports["states"] = In(state_words(kda))
        if posted_writes:
            ports["writes_open"] = In(1)
        super().__init__("store_engine", (spaces, widths, port_bytes, cache_passes, kda, posted_writes), ports)
