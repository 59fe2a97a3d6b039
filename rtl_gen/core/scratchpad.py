"""The memory through which the engines pass tensors to each other."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ...hw.core.instructions import ELEMENT_BYTES
from ...hw.formats.blocks import ceil_div, ceil_log2
from ..common.block import Block, named, place, register, select
from ..common.sram import Sram
from .ports import ROW_LAYOUT, ReadPort, scratch_read, scratch_write


class Scratchpad(Block):
    """Rows of 32 words, of which row r lies in bank `r % banks`.

    In each cycle, each bank serves the first of `reads` and the first of `writes` that ask for it, so port 0 is
    always ready. A later port that asks for the row being read shares the read. Data comes a cycle later, and is the
    row as it was before that cycle's write.
    """

    reads: Sequence[ReadPort]
    writes: Sequence[stream.Interface]

    def __init__(self, *, rows: int, banks: int, address_bits: int, readers: int, writers: int) -> None:
        self.rows, self.banks = rows, banks
        ports = {
            "reads": In(scratch_read(address_bits)).array(readers),
            "writes": In(scratch_write(address_bits)).array(writers),
        }
        super().__init__("scratchpad", (rows, banks, address_bits, readers, writers), ports)

    def build(self) -> Module:
        m, bank_bits = Module(), ceil_log2(self.banks)
        shape = ceil_div(self.rows, self.banks), ROW_LAYOUT.size
        banks = [place(m, f"bank{at}", Sram(*shape, strobes=True)) for at in range(self.banks)]
        read_lines = [port.address[bank_bits:] for port in self.reads]
        write_lines = [port.payload.address[bank_bits:] for port in self.writes]
        read_grants, write_grants = [], []
        for at, bank in enumerate(banks):
            reading = self._asking(m, f"reading{at}", at, [(port.valid, port.address) for port in self.reads])
            m.d.comb += [bank.re.eq(reading.any()), bank.raddr.eq(_first(reading, read_lines))]
            shares = (line[: len(bank.raddr)] == bank.raddr for line in read_lines)
            read_grants.append([~reading[:port].any() | same for port, same in enumerate(shares)])

            writing = self._asking(m, f"writing{at}", at, [(port.valid, port.payload.address) for port in self.writes])
            strobes = named(m, f"strobes{at}", _first(writing, [port.payload.strobes for port in self.writes]))
            m.d.comb += [
                bank.we.eq(writing.any()),
                bank.waddr.eq(_first(writing, write_lines)),
                bank.wdata.eq(_first(writing, [port.payload.data for port in self.writes])),
                bank.wstrb.eq(Cat(strobe.replicate(ELEMENT_BYTES) for strobe in strobes)),
            ]
            write_grants.append([~writing[:port].any() for port in range(len(self.writes))])

        for at, port in enumerate(self.reads):
            wanted = port.address[:bank_bits]
            answering = register(m, f"bank_read{at}", wanted, port.valid) if bank_bits else wanted
            m.d.comb += port.ready.eq(select([grants[at] for grants in read_grants], wanted) if at else Const(1))
            m.d.comb += port.data.eq(select([bank.rdata for bank in banks], answering))
        for at, port in enumerate(self.writes):
            wanted = port.payload.address[:bank_bits]
            m.d.comb += port.ready.eq(select([grants[at] for grants in write_grants], wanted) if at else Const(1))
        return m

    def _asking(self, m: Module, name: str, bank: int, requests: Sequence[tuple[Value, Value]]) -> Signal:
        """A bit for each port."""
        bits = ceil_log2(self.banks)
        return named(m, name, Cat(valid & (address[:bits] == bank) if bits else valid for valid, address in requests))


def _first(asking: Value, options: Sequence[Any]) -> Value:
    """The option of the first port that is asking, or else the last option."""
    chosen = Value.cast(options[-1])
    for at in reversed(range(len(options) - 1)):
        chosen = Mux(asking[at], options[at], chosen)
    return chosen
