"""Carries out copies from memory."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import place_bits
from ...hw.core.machine import READS_IN_FLIGHT, Machine
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, flag, named, register, select
from ..common.records import drive, link, moves, offer, queue, record, stream_in, stream_out, tally
from .pieces import SPACE_BITS, chunk_bytes, copy_layout, piece_layout


class Copier(Block):
    """Cuts copies into a piece per cycle, reads the beats that hold them, and lines each piece up with its place.

    Any address and size works. Pieces in a row that share a beat share one read. `notifies` comes with a copy's
    last piece. On a streaming chip a piece waits until its space has `room`, and holds up those behind it.
    """

    copies: Any
    reads: Any
    replies: Any
    piece: Any
    notifies: Signal
    idle: Signal
    room: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine, params = machine, machine.params
        self.offset_bits = ceil_log2(params.port_bytes)
        ports = {
            "copies": stream_in(copy_layout(machine)),
            "reads": stream_out(record(address=params.port_address_bits)),
            "replies": stream_in(record(rdata=params.port_bits)),
            "piece": Out(piece_layout(machine)),
            "notifies": Out(1),
            "idle": Out(1),
            **({"room": In(len(machine.spaces))} if machine.streams else {}),
        }
        super().__init__("copier", machine, ports)

    def build(self) -> Module:
        m, machine = Module(), self.machine
        waiting, copies = queue(m, "copy", copy_layout(machine), 1)
        link(m, self.copies, waiting)
        layout = record(
            space=SPACE_BITS,
            place=place_bits(machine),
            ring=1,
            rotation=self.offset_bits,
            size=self.offset_bits + 1,
            is_read=1,
            notifies=1,
        )
        cut, in_flight = queue(m, "in_flight", layout, READS_IN_FLIGHT)
        self._cut(m, copies, cut)
        self._deliver(m, in_flight)
        unwritten = tally(m, "unwritten", READS_IN_FLIGHT + 2, moves(cut), self.piece.valid)
        m.d.comb += self.idle.eq(~copies.valid & ~unwritten.any())
        return m

    def _in_chunk(self, space: Value, place: Value) -> Value:
        return place & select([chunk_bytes(self.machine, each) - 1 for each in self.machine.spaces], space)

    def _cut(self, m: Module, copies: Any, cut: Any) -> None:
        copy, bits = copies.payload, self.offset_bits
        done, run = Signal(len(copy.width)), Signal(len(copy.runs))
        source_offset, place_offset = Signal(len(copy.runs) + len(copy.stride)), Signal(len(copy.place))
        source = named(m, "source", copy.source + (source_offset + done), copy.source.shape())
        place = named(m, "place", copy.place + place_offset + done, copy.place.shape())

        in_chunk = named(m, "in_chunk", self._in_chunk(copy.space, place), unsigned(bits))
        chunk = select([chunk_bytes(self.machine, each) for each in self.machine.spaces], copy.space)
        in_beat, at_place = (
            named(m, name, room, unsigned(bits + 1))
            for name, room in (("beat_room", (1 << bits) - source[:bits]), ("chunk_room", chunk - in_chunk))
        )
        room = named(m, "room", Mux(in_beat < at_place, in_beat, at_place))
        left = named(m, "left", copy.width - done, copy.width.shape())
        run_ends = named(m, "run_ends", left <= room)
        copy_ends = named(m, "copy_ends", run_ends & (run + 1 == copy.runs))

        steps = named(m, "steps", moves(cut))
        same_beat = flag(m, "has_read", 1, steps) & (register(m, "last_beat", source[bits:], steps) == source[bits:])
        is_read = named(m, "is_read", ~same_beat)
        offer(m, self.reads, copies.valid & cut.ready & is_read, address=Cat(Const(0, bits), source[bits:]))
        offer(
            m,
            cut,
            copies.valid & (~is_read | self.reads.ready),
            space=copy.space,
            place=place,
            ring=copy.ring,
            rotation=source[:bits] - in_chunk,
            size=Mux(run_ends, left, room),
            is_read=is_read,
            notifies=copy.notifies & copy_ends,
        )
        m.d.comb += copies.ready.eq(steps & copy_ends)
        with m.If(steps):
            m.d.sync += done.eq(Mux(run_ends, 0, done + room))
        with m.If(steps & run_ends):
            for count, step in ((run, 1), (source_offset, copy.stride), (place_offset, copy.pitch)):
                m.d.sync += count.eq(Mux(copy_ends, 0, count + step))

    def _deliver(self, m: Module, in_flight: Any) -> None:
        size = self.machine.params.port_bytes
        listens, goes_on = in_flight.valid & in_flight.payload.is_read, ~in_flight.payload.is_read | self.replies.valid
        if self.machine.streams:
            has_room = named(m, "has_room", in_flight.valid & select(list(self.room), in_flight.payload.space))
            listens, goes_on = listens & has_room, goes_on & has_room
        m.d.comb += [self.replies.ready.eq(listens), in_flight.ready.eq(goes_on)]
        valid = flag(m, "arrived", moves(in_flight), 1)
        tag: Any = data.View(in_flight.payload.shape(), register(m, "tag", in_flight.payload, moves(in_flight)))
        beat = register(m, "beat", self.replies.payload.rdata, moves(self.replies))
        rotated = Cat(beat, beat) >> Cat(Const(0, 3), tag.rotation)
        mask = (
            named(m, "low_mask", ~(Const(-1, size) << tag.size)[:size])
            << self._in_chunk(tag.space, tag.place)[: self.offset_bits]
        )
        drive(m, self.piece, valid=valid, space=tag.space, place=tag.place, ring=tag.ring, data=rotated, mask=mask)
        m.d.comb += self.notifies.eq(valid & tag.notifies)
