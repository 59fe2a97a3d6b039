"""The memory macro."""

from amaranth import Module, Mux, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import ceil_div, ceil_log2
from ...hw.technology.cells import MACRO_MIN_DEPTH, MACRO_WIDTH_STEP
from .block import Block


class Macro(Block):
    """A memory of a size that a macro may have."""

    def resize(self, depth: int, width: int) -> None:
        self.depth = max(depth, MACRO_MIN_DEPTH)
        self.width = ceil_div(width, MACRO_WIDTH_STEP) * MACRO_WIDTH_STEP


class Sram(Macro):
    """One write port and one read port, rounded up to a size that a macro may have.

    Read data comes a cycle after `re` and holds while `re` is low. A collision reads the old value.
    With `strobes`, a write changes only the bytes that `wstrb` marks.
    Synthesis prices this block and does not map it.
    """

    we: Signal
    waddr: Signal
    wdata: Signal
    wstrb: Signal
    re: Signal
    raddr: Signal
    rdata: Signal

    def __init__(self, depth: int, width: int, *, strobes: bool = False) -> None:
        self.resize(depth, width)
        self.has_strobes = strobes
        address = In(ceil_log2(self.depth))
        ports = {"we": In(1), "waddr": address, "wdata": In(self.width)}
        ports |= {"wstrb": In(self.width // 8)} if strobes else {}
        ports |= {"re": In(1), "raddr": address, "rdata": Out(self.width)}
        label = f"{'byte_' * strobes}sram_{self.depth}x{self.width}"
        super().__init__(label, label, ports)

    def build(self) -> Module:
        m = Module()
        m.submodules.words = words = Memory(shape=self.width, depth=self.depth, init=[])
        write, read = words.write_port(granularity=8 if self.has_strobes else None), words.read_port()
        enable = Mux(self.we, self.wstrb, 0) if self.has_strobes else self.we
        m.d.comb += [write.en.eq(enable), write.addr.eq(self.waddr), write.data.eq(self.wdata)]
        m.d.comb += [read.en.eq(self.re), read.addr.eq(self.raddr), self.rdata.eq(read.data)]
        return m
