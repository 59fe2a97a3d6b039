"""The memory macros."""

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import Assert
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import ceil_log2, round_up
from ...hw.technology.cells import MACRO_MIN_DEPTH, MACRO_WIDTH_STEP
from .block import Block, named, register


class Macro(Block):
    """A memory of a size that a macro may have."""

    def resize(self, depth: int, width: int) -> None:
        self.depth = max(depth, MACRO_MIN_DEPTH)
        self.width = round_up(width, MACRO_WIDTH_STEP)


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
        return _memory(self, self.waddr, self.raddr)


def bypassed(m: Module, name: str, sram: Sram, written: Value) -> Signal:
    """Returns the macro's read data, or `written` if that word was written in the cycle of the read."""
    collided = register(m, f"{name}_collided", sram.we & (sram.waddr == sram.raddr), sram.re)
    return named(m, f"{name}_word", Mux(collided, written, sram.rdata))


class SinglePortSram(Macro):
    """One port, for a read or a write in each cycle. Its models fail if they are given both.

    Read data comes a cycle after `re`, and holds until the next read. Otherwise it is as `Sram`, at half the area.
    """

    we: Signal
    re: Signal
    addr: Signal
    wdata: Signal
    wstrb: Signal
    rdata: Signal

    def __init__(self, depth: int, width: int, *, strobes: bool = False) -> None:
        self.resize(depth, width)
        self.has_strobes = strobes
        ports = {"we": In(1), "re": In(1), "addr": In(ceil_log2(self.depth)), "wdata": In(self.width)}
        ports |= {"wstrb": In(self.width // 8)} if strobes else {}
        label = f"{'byte_' * strobes}sram1p_{self.depth}x{self.width}"
        super().__init__(label, label, ports | {"rdata": Out(self.width)})

    def build(self) -> Module:
        m = _memory(self, self.addr, self.addr)
        m.d.sync += Assert(~(self.we & self.re), "a single-port macro is read and written in one cycle")
        return m


def _memory(macro: Sram | SinglePortSram, write_at: Signal, read_at: Signal) -> Module:
    m = Module()
    m.submodules.words = words = Memory(shape=macro.width, depth=macro.depth, init=[])
    write, read = words.write_port(granularity=8 if macro.has_strobes else None), words.read_port()
    enable = Mux(macro.we, macro.wstrb, 0) if macro.has_strobes else macro.we
    m.d.comb += [write.en.eq(enable), write.addr.eq(write_at), write.data.eq(macro.wdata)]
    m.d.comb += [read.en.eq(macro.re), read.addr.eq(read_at), macro.rdata.eq(read.data)]
    return m
