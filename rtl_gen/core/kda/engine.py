"""The KDA engine."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Recur
from ....hw.formats.floats import FloatFormat
from ....hw.units.kda import KdaParams
from ...common.block import Block
from ..ports import ReadPort, engine_ports, scratch_read, scratch_write, state_words


class KdaEngine(Block):
    """Runs `Recur` commands of up to `tokens` tokens. It has `states_in` and `states_out` only with `has_queues`."""

    commands: stream.Interface
    finished: Signal
    activity: Signal
    reads: ReadPort
    writes: stream.Interface
    states_in: stream.Interface
    states_out: stream.Interface

    def __init__(
        self,
        kda: KdaParams,
        floats: FloatFormat,
        widths: FieldWidths,
        *,
        tokens: int,
        kept_words: int,
        has_queues: bool,
    ) -> None:
        ports = engine_ports(Recur, widths, tokens)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        ports |= {"states_in": In(state_words(kda)), "states_out": Out(state_words(kda))} if has_queues else {}
        super().__init__("kda_engine", (kda, floats, widths, tokens, kept_words, has_queues), ports)
