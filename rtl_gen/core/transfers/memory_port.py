"""The chip's one memory port, shared among its clients."""

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.build import READS_IN_FLIGHT
from ....hw.core.sizes import STEPS_AHEAD
from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, named, place, select
from ...common.fifo import SramFifo
from ...common.records import moves
from ..ports import memory_beats, memory_reads, memory_writes
from .staging import decoupled


class MemoryPort(Block):
    """Passes on a request a cycle, and steers each reply to the client that asked for it.

    The program goes first, then loads, then `writes`, then weights, but a request that the memory has seen keeps its
    turn. Requests and replies pass in the cycle in which they come, so a client holds a request until it is taken.
    A reply is taken two cycles after its request at the soonest, or three if `pipelined`. At most `reads_in_flight`
    are awaited.
    """

    program_reads: stream.Interface
    program_beats: stream.Interface
    writes: stream.Interface
    load_reads: stream.Interface
    load_beats: stream.Interface
    weight_reads: stream.Interface
    weight_beats: stream.Interface
    mem_req: stream.Interface
    mem_rsp: stream.Interface

    def __init__(
        self,
        *,
        port_bytes: int,
        address_bits: int,
        has_program: bool,
        pipelined: bool = False,
        reads_in_flight: int = READS_IN_FLIGHT,
    ) -> None:
        self.port_bytes, self.pipelined, self.reads_in_flight = port_bytes, pipelined, reads_in_flight
        self.readers = ("program", "load", "weight")[not has_program :]
        request = {"write": 1, "addr": address_bits, "wdata": 8 * port_bytes, "wstrb": port_bytes}
        ports = {
            "writes": In(memory_writes(address_bits, port_bytes)),
            **{f"{name}_reads": In(memory_reads(address_bits)) for name in self.readers},
            **{f"{name}_beats": Out(memory_beats(port_bytes)) for name in self.readers},
            "mem_req": Out(stream.Signature(data.StructLayout(request))),
            "mem_rsp": In(stream.Signature(data.StructLayout({"rdata": 8 * port_bytes}))),
        }
        super().__init__("memory_port", (port_bytes, address_bits, has_program, pipelined, reads_in_flight), ports)

    def build(self) -> Module:
        m = Module()
        # The queue's read register holds one more, and any registers after it hold some too.
        owners = place(
            m, "owners", SramFifo(ceil_log2(len(self.readers)), self.reads_in_flight - 1 - STEPS_AHEAD * self.pipelined)
        )
        self._request(m, owners.inlet)
        clients = [getattr(self, f"{name}_beats") for name in self.readers]
        owner = decoupled(m, "owner", owners.outlet, self.pipelined, number=owners.outlet.payload)
        for number, beats in enumerate(clients):
            m.d.comb += [
                beats.valid.eq(self.mem_rsp.valid & owner.valid & (owner.payload.number == number)),
                beats.payload.eq(self.mem_rsp.payload.rdata),
            ]
        m.d.comb += [
            self.mem_rsp.ready.eq(owner.valid & select([beats.ready for beats in clients], owner.payload.number)),
            owner.ready.eq(moves(self.mem_rsp)),
        ]
        return m

    def _request(self, m: Module, owners: stream.Interface) -> None:
        readers = [getattr(self, f"{name}_reads") for name in self.readers]
        clients = [*readers[:-1], self.writes, readers[-1]]
        asking = named(m, "asking", Cat(each.valid & (each is self.writes or owners.ready) for each in clients))
        first = Cat(asking[at] & ~asking[:at].any() if at else asking[0] for at in range(len(clients)))
        waiting = Signal(len(clients))
        turn = named(m, "turn", Mux(waiting.any(), waiting, first))
        m.d.sync += waiting.eq(Mux(self.mem_req.ready, 0, turn))
        m.d.comb += [each.ready.eq(turn[at] & self.mem_req.ready) for at, each in enumerate(clients)]

        writes, write = turn[-2], self.writes.payload
        address, owner = write.address, Const(0)
        for number, (reader, has_turn) in enumerate(zip(readers, Cat(turn[:-2], turn[-1]), strict=True)):
            address, owner = Mux(has_turn, reader.payload, address), Mux(has_turn, number, owner)
        low_bits, request = ceil_log2(self.port_bytes), self.mem_req.payload
        m.d.comb += [
            self.mem_req.valid.eq(turn.any()),
            request.write.eq(writes),
            request.addr.eq(Cat(Const(0, low_bits), address[low_bits:])),
            request.wstrb.eq(Mux(writes, write.strobes, 0)),
            # The store engine's data may change while a read waits.
            request.wdata.eq(Mux(writes, write.data, 0)),
            owners.valid.eq(moves(self.mem_req) & ~writes),
            owners.payload.eq(owner),
        ]
