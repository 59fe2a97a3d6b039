"""The read-only macro."""

from collections.abc import Sequence

from amaranth import Module, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import ceil_log2
from .sram import Macro


class Rom(Macro):
    """Two combinational read ports. Synthesis prices this block and does not map it."""

    raddr1: Signal
    rdata1: Signal
    raddr2: Signal
    rdata2: Signal

    def __init__(self, label: str, words: Sequence[int], width: int) -> None:
        self.resize(len(words), width)
        self.words = (*words, *[0] * (self.depth - len(words)))
        address, word = In(ceil_log2(self.depth)), Out(self.width)
        ports = {"raddr1": address, "rdata1": word, "raddr2": address, "rdata2": word}
        super().__init__(f"{label}_rom", (label, self.words, self.width), ports)

    def build(self) -> Module:
        m = Module()
        m.submodules.words = words = Memory(shape=self.width, depth=self.depth, init=self.words)
        for address, word in ((self.raddr1, self.rdata1), (self.raddr2, self.rdata2)):
            port = words.read_port(domain="comb")
            m.d.comb += [port.addr.eq(address), word.eq(port.data)]
        return m
