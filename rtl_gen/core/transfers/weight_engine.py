"""The weight engine: the weight buffer, and the loader that fills it."""

from amaranth import Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import LoadRows, LoadWeights
from ....hw.units.mac import MacParams
from ...common.block import Block
from ..ports import ReadPort, engine_ports, memory_beats, memory_reads, weight_read


class WeightEngine(Block):
    """Loads matrices into the weight buffer, which the matrix engine reads through `weights`."""

    commands: stream.Interface
    finished: Signal
    activity: Signal
    start: Signal
    reads: stream.Interface
    beats: stream.Interface
    weights: ReadPort

    def __init__(
        self,
        *,
        loader: type[LoadWeights | LoadRows],
        mac: MacParams,
        widths: FieldWidths,
        port_bytes: int,
        ring_words: int,
        kept_words: int,
    ) -> None:
        ports = engine_ports(loader, widths, 1) | {
            "start": In(1),
            "reads": Out(memory_reads(widths.wide)),
            "beats": In(memory_beats(port_bytes)),
            "weights": In(weight_read(widths.count, mac)),
        }
        super().__init__("weight_engine", (loader, mac, widths, port_bytes, ring_words, kept_words), ports)
