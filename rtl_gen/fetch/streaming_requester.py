"""The request side of a streaming chip's memory port."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned

from ...hw.core.chip_sizes import WAITING_DESTINATIONS, WAITING_ROWS
from ...hw.core.isa import Space
from ...hw.core.machine import Machine
from ...hw.core.streaming import SIZE_BITS
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, named, select, split
from ..common.records import link, moves, offer, queue, record, stream_in
from .requester import requester_ports
from .word_queues import state_layout


class StreamingRequester(Block):
    """Sends a request per cycle: a stored word first, then rows or state, and then a read.

    `logits` brings every row that leaves the vector engine. Rows and state go to their destinations in the order that
    those were given, and `has_logits` until all have gone. Writes never wait for a read.
    """

    stores: Any
    reads: Any
    logits: Any
    states: Any
    requests: Any
    has_logits: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        super().__init__("requester", machine, requester_ports(machine) | {"states": stream_in(state_layout(machine))})

    def build(self) -> Module:
        m, store, bits = Module(), self.stores.payload, ceil_log2(self.machine.params.port_bytes)
        chosen, waiting = queue(m, "request", self.requests.payload.shape(), 1)
        link(m, waiting, self.requests)
        layout = record(address=len(store.address), words=SIZE_BITS, state=1)
        given, destinations = queue(m, "destinations", layout, WAITING_DESTINATIONS)
        offer(m, given, self.stores.valid & store.logits, address=store.address, words=store.words, state=store.state)
        storing = named(m, "storing", self.stores.valid & ~store.logits)
        writing, address, streamed = self._streamed(m, destinations, named(m, "turn", chosen.ready & ~storing))

        address = Mux(storing, store.address, Mux(writing, address, self.reads.payload.address))
        data, strobes = (
            Mux(storing, *pair) for pair in zip(self._beat(store.address, store.word), streamed, strict=True)
        )
        writes = named(m, "writes", storing | writing)
        offer(
            m,
            chosen,
            writes | self.reads.valid,
            write=writes,
            addr=Cat(Const(0, bits), address[bits:]),
            wdata=Mux(writes, data, 0),
            wstrb=Mux(writes, strobes, 0),
        )
        # A destination takes two cycles to come through its queue.
        open_destinations = Signal(range(WAITING_DESTINATIONS + 2))
        m.d.sync += open_destinations.eq(open_destinations + moves(given) - moves(destinations))
        m.d.comb += [
            self.stores.ready.eq(Mux(store.logits, given.ready, chosen.ready)),
            self.reads.ready.eq(chosen.ready & ~writes),
            self.has_logits.eq(open_destinations.any()),
        ]
        return m

    def _beat(self, address: Value, chunk: Value) -> tuple[Value, Value]:
        """The data and strobes that write a chunk at an address that is a multiple of its size."""
        size, port = len(chunk) // 8, self.machine.params.port_bytes
        index = address[ceil_log2(size) : ceil_log2(port)] if size < port else Const(0)
        return chunk.replicate(port // size), Cat((index == at).replicate(size) for at in range(port // size))

    def _streamed(self, m: Module, destinations: Any, turn: Value) -> tuple[Value, Value, tuple[Value, Value]]:
        """Whether a chunk of a row or of state waits, its address, and its data and strobes."""
        machine, destination = self.machine, destinations.payload
        inlet, rows = queue(m, "rows", self.logits.payload.shape(), WAITING_ROWS)
        link(m, self.logits, inlet)
        passed, words = Signal(len(destination.address)), Signal(SIZE_BITS)
        address = named(m, "streamed_address", destination.address + passed, destination.address.shape())
        kinds = []
        for name, space, source in (("row", Space.PARAMETERS, rows), ("state", Space.STATE, self.states)):
            size = machine.word_bytes(space)
            chunk = min(size, machine.params.port_bytes)
            chunks = split(named(m, f"{name}_word", Value.cast(source.payload), unsigned(8 * size)), 8 * chunk)
            index = passed[ceil_log2(chunk) : ceil_log2(size)] if size > chunk else Const(0)
            data = named(m, f"{name}_chunk", select(chunks, index))
            kinds.append((source.valid, index == len(chunks) - 1, chunk, *self._beat(address, data)))
        valid, word_ends, chunk, data, strobes = (select(pair, destination.state) for pair in zip(*kinds, strict=True))
        writing = named(m, "writing", destinations.valid & valid)
        takes = named(m, "takes_word", writing & turn & word_ends)
        m.d.comb += [
            rows.ready.eq(takes & ~destination.state),
            self.states.ready.eq(takes & destination.state),
            destinations.ready.eq(takes & (words + 1 == destination.words)),
        ]
        with m.If(writing & turn):
            m.d.sync += passed.eq(Mux(destinations.ready, 0, passed + chunk))
        with m.If(takes):
            m.d.sync += words.eq(Mux(destinations.ready, 0, words + 1))
        return writing, address, (data, strobes)
