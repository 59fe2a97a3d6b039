"""The vectors that the array multiplies."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.latencies import latencies_at
from ....hw.formats.blocks import EXPONENT_BITS
from ....hw.units.mac import MacParams
from ...common.block import Block, named, place, register
from ...common.sram import Sram, bypassed
from ..ports import activation_write


class Activations(Block):
    """Takes a block in every cycle, and gives a whole `line` in the cycle after `read`. It holds until the next.

    Only the first `segments` and `vectors` are read. Other segments give zeros, and other vectors whatever they last
    gave: the array keeps vectors apart, and their results are never written. If it `bypasses`, a read sees the block of
    the same cycle.
    """

    writes: stream.Interface
    read: Signal
    line: Signal
    segments: Signal
    vectors: Signal
    mantissas: data.View
    exponents: data.View

    def __init__(self, mac: MacParams, address_bits: int, lines: int) -> None:
        self.mac, self.lines, self.bypasses = mac, lines, latencies_at(mac.pipeline).bypasses
        ports = {
            "writes": In(activation_write(address_bits, mac)),
            "read": In(1),
            "line": In(address_bits),
            "segments": In(range(len(mac.segments) + 1)),
            "vectors": In(range(mac.batch + 1)),
            "mantissas": Out(data.ArrayLayout(mac.rows * mac.activation_bits, mac.batch)),
            "exponents": Out(data.ArrayLayout(len(mac.segments) * EXPONENT_BITS, mac.batch)),
        }
        super().__init__(
            "activations", (mac.rows, mac.batch, mac.activation_bits, address_bits, lines, self.bypasses), ports
        )

    def build(self) -> Module:
        m, mac = Module(), self.mac
        block = self.writes.payload
        word = named(m, "word", Cat(block.mantissas, block.exponent))
        live_segments = register(m, "live_segments", self.segments, self.read)
        written = register(m, "written", word, self.read) if self.bypasses else None
        for lane in range(mac.batch):
            blocks: list[Value] = []
            for segment in range(len(mac.segments)):
                ports = {
                    "we": self.writes.valid & (block.lane == lane) & (block.segment == segment),
                    "re": self.read & (self.vectors > lane) & (self.segments > segment),
                }
                sram = Sram(self.lines, len(word))
                place(m, f"lane{lane}_segment{segment}", sram, waddr=block.line, wdata=word, raddr=self.line, **ports)
                held = (sram.rdata if written is None else bypassed(m, f"bank{lane}_{segment}", sram, written))[
                    : len(word)
                ]
                blocks.append(
                    named(m, f"block{lane}_{segment}", Mux(live_segments > segment, held, 0)) if segment else held
                )
            m.d.comb += [
                self.mantissas[lane].eq(Cat(each[:-EXPONENT_BITS] for each in blocks)),
                self.exponents[lane].eq(Cat(each[-EXPONENT_BITS:] for each in blocks)),
            ]
        m.d.comb += self.writes.ready.eq(1)
        return m
