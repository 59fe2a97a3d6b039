"""Memories that are read and written in order, on macros with one port or two."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...hw.formats.blocks import ceil_div, ceil_log2
from .block import Block, counter, named, place, register
from .sram import SinglePortSram, Sram


class BankedSram(Block):
    """Acts as an `Sram` does, on two single-port macros: one for the even words and one for the odd.

    A write to the bank that is being read waits for a cycle in a register. In that cycle the bank cannot be read, and
    `re` must be low unless `can_read` is high. So reads that alternate between the banks are never held up.
    """

    we: Signal
    waddr: Signal
    wdata: Signal
    re: Signal
    raddr: Signal
    rdata: Signal
    can_read: Signal

    def __init__(self, depth: int, width: int) -> None:
        self.depth, self.width = depth, width
        address = In(max(1, ceil_log2(depth)))
        ports = {"we": In(1), "waddr": address, "wdata": In(width), "re": In(1), "raddr": address}
        super().__init__("banked_sram", (depth, width), ports | {"rdata": Out(width), "can_read": Out(1)})

    def build(self) -> Module:
        m = Module()
        is_late, defers = Signal(), Signal()
        late_address = register(m, "late_address", self.waddr, self.we)
        # Loading on every write keeps the late `re` away from this wide register's enable.
        late_word = register(m, "late_word", self.wdata, self.we)
        m.d.sync += is_late.eq(defers)
        m.d.comb += self.can_read.eq(~is_late | (late_address[0] != self.raddr[0]))
        words, is_taken = [], []
        for parity, name in enumerate(("even", "odd")):
            catches_up = named(m, f"{name}_catches_up", is_late & (late_address[0] == parity))
            reads = named(m, f"{name}_reads", self.re & (self.raddr[0] == parity) & ~catches_up)
            is_taken.append(catches_up | reads)
            inputs = {
                "re": reads,
                "we": catches_up | self.we & (self.waddr[0] == parity) & ~reads,
                "addr": Mux(reads, self.raddr, Mux(catches_up, late_address, self.waddr))[1:],
                "wdata": Mux(catches_up, late_word, self.wdata),
            }
            words.append(place(m, name, SinglePortSram(ceil_div(self.depth, 2), self.width), **inputs).rdata)
        m.d.comb += [
            defers.eq(self.we & Mux(self.waddr[0], is_taken[1], is_taken[0])),
            self.rdata.eq(Mux(register(m, "read_odd", self.raddr[0], self.re), words[1], words[0])),
        ]
        return m


def sequential_sram(depth: int, width: int, ports: int) -> Sram | BankedSram:
    return Sram(depth, width) if ports == 2 else BankedSram(depth, width)


def can_read(memory: Sram | BankedSram) -> Value:
    return memory.can_read if isinstance(memory, BankedSram) else Const(1)


def ring_depth(words: int, ports: int) -> int:
    """Returns a ring buffer's depth. In banks that is even, so that reads alternate and never wait."""
    return words if ports == 2 else words + words % 2


def delay_line(
    m: Module, name: str, value: Value, length: int, enable: Value, *, ports: int, ends_in_register: bool
) -> Value:
    """What `value` was, `length` enables ago. A line that `ends_in_register` keeps a macro's access time to itself."""
    in_macro = length - ends_in_register if length - ends_in_register > 1 else 0
    if in_macro:
        depth = ring_depth(in_macro, ports)
        # Reading one word ahead keeps the word that comes next waiting at the macro's output.
        read_at, lag = counter(m, f"{name}_read_at", depth, enable)[0], depth + 1 - in_macro
        write_at = Mux(read_at < lag, read_at + (depth - lag), read_at - lag)
        inputs = {"we": enable, "waddr": write_at, "wdata": value, "re": enable, "raddr": read_at}
        word = place(m, name, sequential_sram(depth, len(value), ports), **inputs).rdata
        value = named(m, f"{name}_word", word, value.shape())
    for index in range(length - in_macro):
        value = register(m, f"{name}_delayed{index}", value, enable)
    return value
