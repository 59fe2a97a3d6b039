"""Queues. Amaranth's own would leave a memory for synthesis to infer, and cannot be full and flowing at once."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Member, Out

from .banked import ring_depth, sequential_sram
from .block import Block, counter, flag, named, place, register, select


class Fifo(Block):
    """Beats of `width` bits leave the `outlet` in the order in which they entered the `inlet`."""

    inlet: stream.Interface
    outlet: stream.Interface

    def __init__(self, label: str, width: int, depth: int, ports: int = 2, **others: Member) -> None:
        self.width, self.depth, self.macro_ports = width, depth, ports
        super().__init__(
            label,
            (width, depth, ports),
            {"inlet": In(stream.Signature(width)), "outlet": Out(stream.Signature(width))} | others,
        )

    def _track(self, m: Module, push: Value, pop: Value) -> tuple[Value, Value, Signal]:
        """The place to write, the place to read, and the number of entries between them."""
        level = Signal(range(self.depth + 1))
        m.d.sync += level.eq(level + push - pop)
        return counter(m, "write_at", self.depth, push)[0], counter(m, "read_at", self.depth, pop)[0], level


class SkidBuffer(Fifo):
    """Shows a beat at once, and keeps it if it is not taken in that cycle. `inlet.ready` comes from a register."""

    def __init__(self, width: int) -> None:
        super().__init__("skid", width, 1)

    def build(self) -> Module:
        m = Module()
        is_full = flag(m, "is_full", ~self.outlet.ready, self.outlet.valid)
        kept = register(m, "kept", self.inlet.payload, self.inlet.valid & ~is_full)
        m.d.comb += [
            self.inlet.ready.eq(~is_full),
            self.outlet.valid.eq(is_full | self.inlet.valid),
            self.outlet.payload.eq(Mux(is_full, kept, self.inlet.payload)),
        ]
        return m


class RegisterFifo(Fifo):
    """A queue of flip-flops. An entry can leave a cycle after it came; a full queue takes one as one leaves."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__("fifo", width, depth)

    def build(self) -> Module:
        m = Module()
        push = named(m, "push", self.inlet.valid & self.inlet.ready)
        write_at, read_at, level = self._track(m, push, self.outlet.valid & self.outlet.ready)
        slots = [register(m, f"slot{at}", self.inlet.payload, push & (write_at == at)) for at in range(self.depth)]
        m.d.comb += [
            self.inlet.ready.eq((level != self.depth) | self.outlet.ready),
            self.outlet.valid.eq(level != 0),
            self.outlet.payload.eq(select(slots, read_at)),
        ]
        return m


class ShiftFifo(Fifo):
    """A queue whose entries move up as the oldest leaves, so that all its outputs come straight from flip-flops.

    An entry can leave a cycle after it came. A full queue takes none. `filled` has a bit for each entry.
    """

    filled: Signal

    def __init__(self, width: int, depth: int) -> None:
        super().__init__("fifo", width, depth, filled=Out(depth))

    def build(self) -> Module:
        m, inlet, filled = Module(), self.inlet, self.filled
        push, pop = named(m, "push", inlet.valid & inlet.ready), named(m, "pop", filled[0] & self.outlet.ready)
        with m.If(push != pop):
            m.d.sync += filled.eq(Mux(push, Cat(Const(1), filled), filled[1:]))
        slot = register(m, f"slot{self.depth - 1}", inlet.payload, push)
        for at in reversed(range(self.depth - 1)):
            loads = (self.outlet.ready | ~filled[at]) & (filled[at + 1] | inlet.valid)
            slot = register(m, f"slot{at}", Mux(filled[at + 1], slot, inlet.payload), loads)
        m.d.comb += [inlet.ready.eq(~filled[-1]), self.outlet.valid.eq(filled[0]), self.outlet.payload.eq(slot)]
        return m


class SramFifo(Fifo):
    """A queue in a macro, whose read register holds one more entry. An entry can leave two cycles after it came."""

    def __init__(self, width: int, depth: int, ports: int = 2) -> None:
        super().__init__("sram_fifo", width, ring_depth(depth, ports), ports)

    def build(self) -> Module:
        m = Module()
        push, fetch = named(m, "push", self.inlet.valid & self.inlet.ready), Signal()
        write_at, read_at, level = self._track(m, push, fetch)
        room = named(m, "room", ~self.outlet.valid | self.outlet.ready)
        sram = sequential_sram(self.depth, self.width, self.macro_ports)
        place(m, "sram", sram, we=push, waddr=write_at, wdata=self.inlet.payload, re=fetch, raddr=read_at)
        m.d.comb += [
            fetch.eq(room & (level != 0)),
            self.inlet.ready.eq(level != self.depth),
            self.outlet.valid.eq(flag(m, "fetched", fetch, room)),
            self.outlet.payload.eq(sram.rdata),
        ]
        return m
