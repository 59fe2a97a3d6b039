"""The weight engine: the weight buffer, and the loader that fills it."""

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import LoadRows, LoadWeights
from ....hw.units.mac import MacParams
from ...common.block import Block, place
from ...common.records import join
from ..ports import WeightPort, engine_ports, memory_beats, memory_reads, weight_read
from .row_loader import RowLoader
from .weight_buffer import BufferShape, WeightBuffer
from .word_loader import WordLoader


class WeightEngine(Block):
    """Loads matrices into the weight buffer, which the matrix engine reads through `weights`.

    A command is a series of steps. One is taken in each cycle from that in which the command is valid, and asks for at
    most one beat. The next command starts in the cycle after the last, with up to `COMMANDS_AWAITED` unfinished. The
    same steps are taken again as the beats come, a step a cycle. A word can be read a cycle after it is complete.
    Reset empties the buffer. `hw.core.weight_words` has the least ring that each loader needs.

    `LoadWeights` takes a step for each beat, or for each word if its codes are shorter than a beat, and then one for
    each beat in which no word ends. A step that starts a word waits for room for it. A word is complete, and a command
    finishes, in the step that has its last byte.

    `LoadRows` takes 16 columns at a time. It takes a step for each 16-byte block that each row of its three arrays
    touches, and one for each row that fills the last segment. Rows of 1, 2, 4 or 8 codes are asked for a block at a
    step. A strip's first step waits for room for all its words, or those of its panel if that is wider. They are
    complete with their last step, or with fewer than 16 columns in the array `16 // mac.cols + 1` cycles later.

    If `pipelined`, it leads, and a beat is asked for `Latencies.read_request` cycles after its step. With one of
    `memory_ports`, a step that writes waits while the same bank is read.
    """

    commands: stream.Interface
    permits: stream.Interface
    finished: Signal
    activity: Signal
    reads: stream.Interface
    beats: stream.Interface
    weights: WeightPort

    def __init__(
        self,
        *,
        loader: type[LoadWeights | LoadRows],
        mac: MacParams,
        widths: FieldWidths,
        port_bytes: int,
        ring_words: int,
        kept_words: int,
        pipelined: bool = False,
        memory_ports: int = 2,
    ) -> None:
        self.kind, self.widths, self.port_bytes, self.pipelined = loader, widths, port_bytes, pipelined
        self.shape = BufferShape(mac, ring_words, kept_words, memory_ports)
        ports = engine_ports(loader, widths, 1, leads=pipelined) | {
            "reads": Out(memory_reads(widths.wide)),
            "beats": In(memory_beats(port_bytes)),
            "weights": In(weight_read(widths.count, mac)),
        }
        super().__init__("weight_engine", (loader, self.shape, widths, port_bytes, pipelined), ports)

    def build(self) -> Module:
        m, kind = Module(), RowLoader if self.kind is LoadRows else WordLoader
        loader = place(m, "loader", kind(self.shape, self.widths, self.port_bytes, self.pipelined))
        splits = {"lane_bytes": loader.lane_bytes, "splits_scales": loader.splits_scales}
        buffer = WeightBuffer(self.shape, self.widths.count, **splits)
        place(m, "buffer", buffer, codes=loader.codes, scales=loader.scales)
        wiring.connect(m, loader.fill, buffer.fill)
        join(m, wiring.flipped(self.weights), buffer.weights)
        for name in ("commands", "reads", "beats", *["permits"] * self.pipelined):
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(loader, name))
        m.d.comb += [self.finished.eq(loader.finished), self.activity.eq(loader.activity)]
        return m
