"""The memory through which the engines pass tensors to each other."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...hw.core.instructions import ELEMENT_BYTES
from ...hw.core.scratchpad import Access
from ...hw.formats.blocks import ceil_div, ceil_log2
from ..common.apart import apart
from ..common.block import Block, named, place, register, select, split
from ..common.sram import SinglePortSram, Sram
from .ports import ROW_LAYOUT, ReadPort, scratch_read, scratch_write


class Scratchpad(Block):
    """Rows of 32 words, of which row r lies in bank `r % banks`. It has a port for each of the `accesses`.

    In each cycle, each bank serves the first read and the first write that ask for it, in that order of accesses.
    With single-port macros it serves only the first of either kind. A later read of the row that is being read shares
    it. Data comes a cycle later, and is the row as it was before that cycle's write, or after it if it `bypasses`.
    """

    reads: Sequence[ReadPort]
    writes: Sequence[stream.Interface]

    def __init__(
        self,
        accesses: Sequence[Access],
        *,
        rows: int,
        banks: int,
        address_bits: int,
        ports: int = 2,
        bypasses: bool = False,
    ) -> None:
        self.bypasses = bypasses
        self.accesses, self.rows, self.banks, self.macro_ports = tuple(accesses), rows, banks, ports
        members = {
            "reads": In(scratch_read(address_bits)).array(accesses.count(Access.READ)),
            "writes": In(scratch_write(address_bits)).array(accesses.count(Access.WRITE)),
        }
        super().__init__("scratchpad", (self.accesses, rows, banks, address_bits, ports, bypasses), members)

    @property
    def clients(self) -> list[Any]:
        """The port of each access."""
        ports = {Access.READ: iter(self.reads), Access.WRITE: iter(self.writes)}
        return [next(ports[access]) for access in self.accesses]

    def build(self) -> Module:
        m, bank_bits = Module(), ceil_log2(self.banks)
        macro, depth = Sram if self.macro_ports == 2 else SinglePortSram, ceil_div(self.rows, self.banks)
        banks = [place(m, f"bank{at}", macro(depth, ROW_LAYOUT.size, strobes=True)) for at in range(self.banks)]
        arbiter = BankArbiter(self.accesses, self.banks, ceil_log2(banks[0].depth), self.macro_ports)
        place(m, "arbiter", arbiter)
        for at, (access, port) in enumerate(zip(self.accesses, self.clients, strict=True)):
            m.d.comb += [
                arbiter.valid[at].eq(port.valid),
                arbiter.addresses[at].eq(port.address if access == Access.READ else port.payload.address),
                port.ready.eq(arbiter.ready[at]),
            ]

        offers = {f"row{at}": Cat(port.payload.data, port.payload.strobes) for at, port in enumerate(self.writes)}
        for at, bank in enumerate(banks):
            written = apart(m, f"written{at}", _first_row, offers["row0"].shape(), asking=arbiter.writers[at], **offers)
            m.d.comb += [
                bank.re.eq(arbiter.reading[at]),
                bank.we.eq(arbiter.writing[at]),
                bank.wdata.eq(written),
                bank.wstrb.eq(Cat(strobe.replicate(ELEMENT_BYTES) for strobe in written[ROW_LAYOUT.size :])),
            ]
            if isinstance(bank, Sram):
                m.d.comb += [bank.raddr.eq(arbiter.read_lines[at]), bank.waddr.eq(arbiter.write_lines[at])]
            else:
                m.d.comb += bank.addr.eq(arbiter.read_lines[at])

        rows = {f"row{at}": self._row(m, at, bank) for at, bank in enumerate(banks)}
        for at, port in enumerate(self.reads):
            row = rows["row0"]
            if bank_bits:
                number = register(m, f"bank_read{at}", port.address[:bank_bits], port.valid)
                row = apart(m, f"answer{at}", _numbered_row, row.shape(), number=number, **rows)
            m.d.comb += Value.cast(port.data).eq(row)
        return m

    def _row(self, m: Module, at: int, bank: Sram | SinglePortSram) -> Value:
        if not self.bypasses:
            return bank.rdata
        assert isinstance(bank, Sram)
        collides = bank.we & (bank.waddr == bank.raddr)
        fresh = register(m, f"fresh_lanes{at}", Mux(collides, bank.wstrb[::ELEMENT_BYTES], 0), 1)
        rows = (split(each, 8 * ELEMENT_BYTES) for each in (register(m, f"fresh_row{at}", bank.wdata, 1), bank.rdata))
        return named(m, f"row{at}", Cat(map(Mux, fresh, *rows)))


class BankArbiter(Block):
    """Which of the `accesses` each bank serves. Combinational.

    `writers` has a bit for each write that asks for a bank. With one port, `read_lines` serve the writes too.
    """

    valid: Sequence[Signal]
    addresses: Sequence[Signal]
    ready: Sequence[Signal]
    reading: Signal
    writing: Signal
    read_lines: Sequence[Signal]
    write_lines: Sequence[Signal]
    writers: Sequence[Signal]

    def __init__(self, accesses: tuple[Access, ...], banks: int, line_bits: int, ports: int) -> None:
        self.accesses, self.bank_bits, self.macro_ports = accesses, ceil_log2(banks), ports
        members = {
            "valid": In(1).array(len(accesses)),
            "addresses": In(self.bank_bits + line_bits).array(len(accesses)),
            "ready": Out(1).array(len(accesses)),
            **dict.fromkeys(("reading", "writing"), Out(banks)),
            **dict.fromkeys(("read_lines", "write_lines"), Out(line_bits).array(banks)),
            "writers": Out(accesses.count(Access.WRITE)).array(banks),
        }
        super().__init__("bank_arbiter", (accesses, banks, line_bits, ports), members)

    def build(self) -> Module:
        m, bits, addresses = Module(), self.bank_bits, self.addresses
        reads, writes = ([at for at, each in enumerate(self.accesses) if each == kind] for kind in Access)
        groups = (reads, writes) if self.macro_ports == 2 else (sorted(reads + writes),)
        wins: dict[int, Value] = {}
        for group in groups:
            for count, at in enumerate(group):
                rivals = Cat(
                    self.valid[other] & (addresses[other][:bits] == addresses[at][:bits]) for other in group[:count]
                )
                shared = (other for other in group[:count] if other in reads and at in reads)
                shares = Cat(wins[other] & (addresses[other] == addresses[at]) for other in shared).any()
                is_first = named(m, f"is_first{at}", ~rivals.any())
                wins[at] = named(m, f"wins{at}", self.valid[at] & is_first)
                m.d.comb += self.ready[at].eq(is_first | shares)

        for bank in range(len(self.reading)):
            is_meant = [each[:bits] == bank for each in addresses]
            served = {at: named(m, f"serves{bank}_{at}", each & is_meant[at]) for at, each in wins.items()}
            for lines, group in zip((self.read_lines, self.write_lines), groups, strict=False):
                m.d.comb += lines[bank].eq(reduce(or_, (Mux(served[at], addresses[at][bits:], 0) for at in group)))
            m.d.comb += [
                self.reading[bank].eq(Cat(served[at] for at in reads).any()),
                self.writing[bank].eq(Cat(served[at] for at in writes).any()),
                self.writers[bank].eq(Cat(self.valid[at] & is_meant[at] for at in writes)),
            ]
        return m


def _first_row(_: Module, asking: Value, **rows: Value) -> Value:
    """The row of the first port that is asking, or else the last row."""
    *others, chosen = rows.values()
    for at, row in reversed(list(enumerate(others))):
        chosen = Mux(asking[at], row, chosen)
    return chosen


def _numbered_row(_: Module, number: Value, **rows: Value) -> Value:
    """The row of one bank."""
    return select(list(rows.values()), number)
