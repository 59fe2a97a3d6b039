"""The request side of the memory port."""

import math
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from ...hw.core.chip_sizes import WRITE_BYTES, logit_queue_rows
from ...hw.core.machine import Machine
from ...hw.core.streaming import SIZE_BITS
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..common.block import Block, counter, named, payload_layout, select, split
from ..common.records import link, moves, offer, queue, record, stream_in, stream_out

WORD_BYTES = FIXED_BITS // 8


def store_layout(machine: Machine) -> data.StructLayout:
    """With `logits` there is no word: the address is for the next logits or, streaming, `words` rows or of `state`."""
    streamed = {"words": SIZE_BITS, "state": 1} if machine.streams else {}
    return record(address=machine.params.port_address_bits, word=FIXED_BITS, logits=1, **streamed)


def requester_ports(machine: Machine) -> dict[str, wiring.Member]:
    (request,) = (stream for stream in machine.params.streams if stream.name == "mem_req")
    return {
        "stores": stream_in(store_layout(machine)),
        "reads": stream_in(record(address=machine.params.port_address_bits)),
        "logits": stream_in(record(fixed=machine.lanes * FIXED_BITS)),
        "requests": stream_out(payload_layout(request.fields)),
        "has_logits": Out(1),
    }


class Requester(Block):
    """Sends a request per cycle: a stored word first, then a read, and logits when nothing else waits."""

    stores: Any
    reads: Any
    logits: Any
    requests: Any
    has_logits: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        super().__init__("requester", machine, requester_ports(machine))

    def build(self) -> Module:
        m, params, store = Module(), self.machine.params, self.stores.payload
        layout = record(address=params.port_address_bits, data=8 * WRITE_BYTES, mask=WRITE_BYTES // WORD_BYTES)
        chosen, waiting = queue(m, "request", layout, 1)
        storing = named(m, "storing", self.stores.valid & ~store.logits)
        turn = named(m, "logits_turn", chosen.ready & ~storing & ~self.reads.valid)
        destinations, row_address = queue(m, "destinations", record(address=len(store.address)), 2)
        offer(m, destinations, self.stores.valid & store.logits, address=store.address)
        writing, address, words = self._logits(m, row_address, turn)
        m.d.comb += [
            self.stores.ready.eq(Mux(store.logits, destinations.ready, chosen.ready)),
            self.reads.ready.eq(chosen.ready & ~storing),
            self.has_logits.eq(row_address.valid),
        ]

        def written(at: Value, words: Value) -> Value:
            count = len(words) // FIXED_BITS
            mask = Const((1 << count) - 1) << at[2:4]
            return Cat(at, words.replicate(len(chosen.payload.mask) // count), mask[: len(chosen.payload.mask)])

        request = Mux(self.reads.valid, self.reads.payload.address, written(address, words))
        m.d.comb += [
            chosen.valid.eq(storing | self.reads.valid | writing),
            chosen.payload.eq(Mux(storing, written(store.address, store.word), request)),
            waiting.ready.eq(self.requests.ready),
        ]
        sent, bits = waiting.payload, ceil_log2(params.port_bytes)
        strobes = named(m, "strobes", Cat(bit.replicate(WORD_BYTES) for bit in sent.mask))
        offer(
            m,
            self.requests,
            waiting.valid,
            write=sent.mask.any(),
            addr=Cat(Const(0, bits), sent.address[bits:]),
            wdata=sent.data.replicate(params.port_bytes // WRITE_BYTES),
            wstrb=strobes << Cat(Const(0, 4), sent.address[4:bits]) if bits > 4 else strobes,
        )
        return m

    def _logits(self, m: Module, row_address: Any, turn: Value) -> tuple[Value, Value, Value]:
        """Whether some logits wait, their address and their words."""
        machine = self.machine
        inlet, rows = queue(m, "logit_rows", self.logits.payload.shape(), logit_queue_rows(machine), in_macro=True)
        link(m, self.logits, inlet)
        together = math.gcd(machine.logits, WRITE_BYTES // WORD_BYTES)
        writing = named(m, "writing", rows.valid & row_address.valid)
        index, last = counter(m, "logit_write", machine.logits // together, writing & turn)
        parts = split(rows.payload.fixed, together * FIXED_BITS)
        part = named(m, "part", index, range(len(parts)))
        m.d.comb += [
            rows.ready.eq(row_address.valid & turn & (last | (part == len(parts) - 1))),
            row_address.ready.eq(moves(rows) & last),
        ]
        address = row_address.payload.address + index.shift_left(ceil_log2(together * WORD_BYTES))
        address = named(m, "logit_address", address, row_address.payload.address.shape())
        return writing, address, named(m, "logit_words", select(parts, part))
