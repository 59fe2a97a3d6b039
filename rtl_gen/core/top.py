"""The core as a chip, on nano-kpu's ports or on AXI."""

from amaranth import Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, flipped

from ...hw.core.build import Build
from ...hw.core.chip import START_COMMAND
from ...hw.core.latencies import is_pipelined
from ...hw.streams import Bus
from ...hw.technology.cells import MACRO_MIN_DEPTH
from ..axi.chip import AxiChip
from ..common.block import Block, named, register
from ..common.records import drive, join, moves, offer, record, stream_in, stream_out
from ..common.resets import place_with_reset
from .engines import Engines, memory_ports


class Core(Block):
    """Runs the program on each start command, and answers in the cycle after it has ended.

    The run's first cycle is the one after the command was taken. The engines are held in reset between runs, so each
    starts afresh but for what the memories on the chip hold.
    """

    rst_n: Signal
    cmd: stream.Interface
    rsp: stream.Interface
    mem_req: stream.Interface
    mem_rsp: stream.Interface
    writes_open: Signal
    ends_position: Signal

    def __init__(self, build: Build, *, posted_writes: bool = False) -> None:
        self.sizes, self.posted_writes, word = build, posted_writes, record(data=build.widths.word)
        ports = {"rst_n": In(1), "cmd": stream_in(word), "rsp": stream_out(word)}
        super().__init__("core", (build, posted_writes), ports | memory_ports(build, posted_writes=posted_writes))

    def build(self) -> Module:
        m = Module()
        running, answering = Signal(reset_less=True), Signal(reset_less=True)
        engines = Engines(self.sizes, posted_writes=self.posted_writes)
        place_with_reset(m, "engines", engines, ~running, domain="run")
        starts = named(m, "starts", moves(self.cmd) & (self.cmd.payload.data == START_COMMAND))
        ends = named(m, "ends", running & engines.ends)
        m.d.sync += [
            running.eq(self.rst_n & (starts | running & ~ends)),
            answering.eq(self.rst_n & (ends | answering & ~self.rsp.ready)),
        ]
        offer(m, self.rsp, self.rst_n & answering, data=register(m, "answer", engines.answer, ends))
        drive(m, self.cmd, ready=self.rst_n & ~running & ~answering)
        join(m, engines.mem_req, flipped(self.mem_req))
        join(m, flipped(self.mem_rsp), engines.mem_rsp)
        # The engines power up in any state, and their reset acts only at a clock edge.
        drive(m, self.mem_req, valid=self.rst_n & running & engines.mem_req.valid)
        if self.posted_writes:
            drive(m, engines, writes_open=self.writes_open)
            # A write that failed closes too, and resets the chip in that cycle. Its position is not in memory.
            drive(m, self, ends_position=self.rst_n & running & engines.ends_position)
        return m


def build_core(build: Build, bus: Bus = "native") -> Block:
    if bus == "native":
        return Core(build)
    core = Core(build, posted_writes=True)
    pipelined = is_pipelined(build.pipeline)
    return AxiChip(core, build.port_bytes, build.widths.wide, queued_replies=MACRO_MIN_DEPTH, pipelined=pipelined)
