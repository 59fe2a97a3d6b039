"""The memory macro."""

from amaranth import Module, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...hw.blocks import ceil_div, ceil_log2
from ...hw.technology import MACRO_MIN_DEPTH, MACRO_WIDTH_STEP
from .block import Block


class Sram(Block):
    """One write port and one read port, rounded up to a size that a macro may have.

    Read data comes a cycle after `re` and holds while `re` is low. A collision reads the old value.
    Synthesis prices this block and does not map it.
    """

    we: Signal
    waddr: Signal
    wdata: Signal
    re: Signal
    raddr: Signal
    rdata: Signal

    def __init__(self, depth: int, width: int) -> None:
        self.depth = max(depth, MACRO_MIN_DEPTH)
        self.width = ceil_div(width, MACRO_WIDTH_STEP) * MACRO_WIDTH_STEP
        address = In(ceil_log2(self.depth))
        ports = {"we": In(1), "waddr": address, "wdata": In(self.width), "re": In(1), "raddr": address}
        super().__init__(
            f"sram_{self.depth}x{self.width}", (self.depth, self.width), ports | {"rdata": Out(self.width)}
        )

    def build(self) -> Module:
        m = Module()
        m.submodules.words = words = Memory(shape=self.width, depth=self.depth, init=[])
        write, read = words.write_port(), words.read_port()
        m.d.comb += [write.en.eq(self.we), write.addr.eq(self.waddr), write.data.eq(self.wdata)]
        m.d.comb += [read.en.eq(self.re), read.addr.eq(self.raddr), self.rdata.eq(read.data)]
        return m
