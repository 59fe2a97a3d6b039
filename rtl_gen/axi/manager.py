"""A chip's memory port as an AXI4 manager."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ...hw.axi import (
    INCREMENTING,
    MOST_OPEN_READS,
    MOST_OPEN_WRITES,
    NON_SECURE_DATA,
    NORMAL_NON_BUFFERABLE,
    PAGE_BITS,
    READ_GATHERING,
    WAITING_BURSTS,
    WAITING_REQUESTS,
    WAITING_WRITE_BEATS,
    WRITE_GATHERING,
    Gathering,
    memory_channels,
)
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, named, place, stream_ports
from ..common.fifo import ShiftFifo
from ..common.records import drive, link, moves, offer, place_queue, queue, record, stream_in, stream_out, tally
from .bursts import BurstGatherer


class AxiManager(Block):
    """Takes a request per cycle and sends them on in bursts. With `drops_replies`, read data is thrown away.

    Reads and writes may pass each other, so the chip waits for `writes_open` to fall before it reads what it wrote.
    Neither data channel ever waits for the other, which would lock up a memory that serves one burst at a time.
    With `queued_replies`, that many beats can wait for the chip, and each takes two cycles longer. If it is
    `pipelined`, requests wait a cycle in a queue, so that their `ready` does not follow from their address.
    """

    requests: stream.Interface
    replies: stream.Interface
    base_page: Signal
    drops_replies: Signal
    reads_open: Signal
    writes_open: Signal
    read_fails: Signal
    write_fails: Signal
    m_axi_aw: stream.Interface
    m_axi_ar: stream.Interface
    m_axi_w: stream.Interface
    m_axi_b: stream.Interface
    m_axi_r: stream.Interface

    def __init__(self, port_bytes: int, address_bits: int, *, queued_replies: int, pipelined: bool) -> None:
        self.pipelined = pipelined
        self.port_bytes, self.address_bits, self.queued_replies = port_bytes, address_bits, queued_replies
        ports = {
            "requests": stream_in(record(write=1, addr=address_bits, wdata=8 * port_bytes, wstrb=port_bytes)),
            "replies": stream_out(record(rdata=8 * port_bytes)),
            "base_page": In(address_bits - PAGE_BITS),
            "drops_replies": In(1),
            **dict.fromkeys(("reads_open", "writes_open", "read_fails", "write_fails"), Out(1)),
        }
        ports |= stream_ports(memory_channels(port_bytes, address_bits))
        super().__init__("axi_manager", (port_bytes, address_bits, queued_replies, pipelined), ports)

    def build(self) -> Module:
        m, requests, layout = Module(), self.requests, self.requests.payload.shape()
        if self.pipelined:
            inlet, requests = place_queue(m, "waiting", ShiftFifo(layout.size, WAITING_REQUESTS), layout)
            link(m, self.requests, inlet)
        request = requests.payload
        takes_read, reads_open = self._read(m, request, requests.valid & ~request.write)
        takes_write, writes_open = self._write(m, request, requests.valid & request.write)
        if self.pipelined:
            enters, leaves = (moves(end) & end.payload.write for end in (self.requests, requests))
            writes_open |= tally(m, "waiting_writes", WAITING_REQUESTS, enters, leaves).any()
            # A read that waits behind a write is not open yet, but the write is.
            reads_open |= requests.valid & ~request.write
        m.d.comb += requests.ready.eq(Mux(request.write, takes_write, takes_read))
        drive(m, self, reads_open=reads_open, read_fails=_fails(self.m_axi_r))
        drive(m, self, writes_open=writes_open, write_fails=_fails(self.m_axi_b))
        return m

    def _gather(
        self, m: Module, name: str, gathering: Gathering, valid: Value, address: Value, channel: Any
    ) -> tuple[BurstGatherer, stream.Interface]:
        """A gatherer of the requests, and the inlet of the queue that feeds an address channel."""
        gatherer = BurstGatherer(self.address_bits, self.port_bytes, gathering)
        place(m, f"{name}_gatherer", gatherer, base_page=self.base_page)
        offer(m, gatherer.beats, valid, addr=address)
        inlet, bursts = queue(m, f"{name}_bursts", gatherer.bursts.payload.shape(), WAITING_BURSTS)
        kind = {"burst": INCREMENTING, "cache": NORMAL_NON_BUFFERABLE, "prot": NON_SECURE_DATA}
        burst = {"addr": bursts.payload.addr, "len": bursts.payload.len, "size": ceil_log2(self.port_bytes)}
        offer(m, channel, bursts.valid, **burst, **kind)
        m.d.comb += [bursts.ready.eq(channel.ready), inlet.payload.eq(gatherer.bursts.payload)]
        return gatherer, inlet

    def _read(self, m: Module, request: data.View, asked: Value) -> tuple[Value, Value]:
        """Returns whether a read would be taken, and whether any is open."""
        gatherer, bursts = self._gather(m, "read", READ_GATHERING, asked, request.addr, self.m_axi_ar)
        m.d.comb += [bursts.valid.eq(gatherer.bursts.valid), gatherer.bursts.ready.eq(bursts.ready)]
        arriving = self.m_axi_r
        if self.queued_replies:
            beat = record(data=len(self.m_axi_r.payload.data))
            inlet, arriving = queue(m, "read_data", beat, self.queued_replies, in_macro=True)
            offer(m, inlet, self.m_axi_r.valid, data=self.m_axi_r.payload.data)
            m.d.comb += self.m_axi_r.ready.eq(inlet.ready)
        offer(m, self.replies, arriving.valid, rdata=arriving.payload.data)
        open_beats = tally(m, "open_reads", MOST_OPEN_READS, moves(gatherer.beats), moves(arriving))
        m.d.comb += arriving.ready.eq(self.replies.ready | self.drops_replies)
        return gatherer.beats.ready, open_beats.any()

    def _write(self, m: Module, request: data.View, asked: Value) -> tuple[Value, Value]:
        """Returns whether a write would be taken, and whether any is open.

        A burst's address goes out only when all its data waits. The data does not wait for the address to go.
        """
        sent = self.m_axi_w
        beat = record(data=len(request.wdata), strb=len(request.wstrb))
        given, beats = queue(m, "write_data", beat, WAITING_WRITE_BEATS)
        gatherer, bursts = self._gather(m, "write", WRITE_GATHERING, asked & given.ready, request.addr, self.m_axi_aw)
        offer(m, given, moves(gatherer.beats), data=request.wdata, strb=request.wstrb)

        length = gatherer.bursts.payload.len
        closed, lengths = queue(m, "write_lengths", record(len=len(length)), WAITING_BURSTS)
        closes = named(m, "write_closes", moves(gatherer.bursts))
        open_bursts = tally(m, "open_writes", MOST_OPEN_WRITES, closes, moves(self.m_axi_b))
        m.d.comb += [
            gatherer.bursts.ready.eq(bursts.ready & closed.ready & (open_bursts != MOST_OPEN_WRITES)),
            bursts.valid.eq(closes),
        ]
        offer(m, closed, closes, len=length)

        index = Signal.like(length, name="write_beat")
        last = named(m, "last_write_beat", index == lengths.payload.len)
        offer(m, sent, beats.valid & lengths.valid, data=beats.payload.data, strb=beats.payload.strb, last=last)
        with m.If(moves(sent)):
            m.d.sync += index.eq(Mux(last, 0, index + 1))
        m.d.comb += [beats.ready.eq(moves(sent)), lengths.ready.eq(moves(sent) & last), self.m_axi_b.ready.eq(1)]
        return gatherer.beats.ready & given.ready, gatherer.is_open | open_bursts.any()


def _fails(responses: stream.Interface) -> Value:
    """SLVERR and DECERR have the upper bit in common."""
    return moves(responses) & responses.payload.resp[1]
