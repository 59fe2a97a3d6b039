"""The load engine."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import INTEGER_SPACES, Load, Space
from ....hw.formats.floats import FloatFormat
from ....hw.units.kda import KdaParams
from ...common.block import Block
from ..ports import engine_ports, memory_beats, memory_reads, scratch_write, state_words, table_write, window_write


class LoadEngine(Block):
    """Runs `Load`. It has `scratch`, `window`, `table` and `states` only if one of its `spaces` needs them."""

    commands: stream.Interface
    finished: Signal
    activity: Signal
    reads: stream.Interface
    beats: stream.Interface
    scratch: stream.Interface
    window: stream.Interface
    table: stream.Interface
    states: stream.Interface

    def __init__(
        self,
        *,
        spaces: tuple[Space, ...],
        widths: FieldWidths,
        port_bytes: int,
        floats: FloatFormat,
        cache_passes: int,
        kda: KdaParams | None,
    ) -> None:
        ports = engine_ports(Load, widths, 1)
        ports |= {"reads": Out(memory_reads(widths.wide)), "beats": In(memory_beats(port_bytes))}
        if {Space.SCRATCH, Space.NIBBLES, *INTEGER_SPACES} & set(spaces):
            ports["scratch"] = Out(scratch_write(widths.address))
        if Space.CACHE in spaces:
            ports["window"] = Out(window_write(widths.address, cache_passes))
        if Space.SCALAR in spaces:
            ports["table"] = Out(table_write(widths.address))
        if Space.STATE in spaces and kda:
            ports["states"] = Out(state_words(kda))
        super().__init__("load_engine", (spaces, widths, port_bytes, floats, cache_passes, kda), ports)
