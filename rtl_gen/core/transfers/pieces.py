"""Cuts the records of a `Load` or a `Store` into pieces.

A piece is what one step moves: a word of the transfer's `Space`, or as much of a scratchpad row as fits a beat.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.build import word_bytes
from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Space
from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, is_any, named
from ...common.records import moves, offer, stream_in, stream_out
from .reading import cut, cut_members

ROW_BYTES = word_bytes(Space.SCRATCH, 0, None)


def is_in(space: Value, present: Mapping[Space, int], *wanted: Space) -> Value:
    """Whether a space is one of those wanted. It is a constant if the spaces that are present settle that."""
    found = [each for each in present if each in wanted]
    return is_any(space, found) if 0 < len(found) < len(present) else Const(bool(found))


def part_bits(port_bytes: int) -> int:
    """The width of `part`, which counts the beats in a row of the scratchpad."""
    return ceil_log2(ROW_BYTES // min(ROW_BYTES, port_bytes))


def record_members(widths: FieldWidths, port_bytes: int) -> dict[str, int]:
    """A transfer's job, whose first record is at byte `start` of a beat."""
    members = {"start": ceil_log2(port_bytes), "space": max(Space).bit_length()}
    return members | {"records": widths.count + 1, "record_bytes": widths.count}


class Piece(NamedTuple):
    """The piece has `size` bytes and the next has `next_size`. It is `part` of a row, if it is for `SCRATCH`."""

    size: Value
    next_size: Value
    part: Value
    record: Value
    ends_word: Value
    ends_record: Value
    is_last: Value


def pieces(m: Module, sizes: Mapping[Space, int], job: data.View, ends: Value) -> Piece:
    """Goes on to the next piece when one `ends`. Of a `SCALAR` record, only the first word is a piece."""
    shape = range(max(sizes.values()) + 1)
    whole: Any = 0
    for space, size in sizes.items():
        whole = Mux(is_in(job.space, sizes, space), size, whole)
    whole = named(m, "whole", whole, shape)

    starts_record, rest = Signal(init=1), Signal(len(job.record_bytes), reset_less=True)
    left = named(m, "left", Mux(starts_record, job.record_bytes, rest))
    is_short = named(m, "is_short", left <= whole)
    ends_record = named(m, "ends_record", is_short | is_in(job.space, sizes, Space.SCALAR))
    next_left = named(m, "next_left", Mux(ends_record, job.record_bytes, left - whole), left.shape())
    record, part = Signal(len(job.records)), Signal(ceil_log2(ROW_BYTES // sizes.get(Space.SCRATCH, ROW_BYTES)))
    next_record = named(m, "next_record", record + 1, record.shape())
    is_last = named(m, "is_last", ends_record & (next_record == job.records))
    ends_word = named(m, "ends_word", ends_record | part.all() | ~is_in(job.space, sizes, Space.SCRATCH))
    with m.If(ends):
        m.d.sync += [starts_record.eq(ends_record), rest.eq(next_left), part.eq(Mux(ends_word, 0, part + 1))]
        with m.If(ends_record):
            m.d.sync += record.eq(Mux(is_last, 0, next_record))
    size = named(m, "size", Mux(is_short, left, whole), shape)
    next_size = named(m, "next_size", Mux(next_left < whole, next_left, whole), shape)
    return Piece(size, next_size, part, record, ends_word, ends_record, is_last)


class RecordWalker(Block):
    """Follows a load's pieces through its beats. Each step ends a piece, a beat or both."""

    jobs: stream.Interface
    steps: stream.Interface

    def __init__(self, sizes: Mapping[Space, int], widths: FieldWidths, port_bytes: int) -> None:
        self.sizes, job = sizes, record_members(widths, port_bytes)
        step = cut_members(port_bytes) | dict.fromkeys(("ends_word", "ends_record", "is_last"), 1)
        step |= {"size": max(sizes.values()).bit_length(), "record": widths.lane, "part": part_bits(port_bytes)}
        ports = {"jobs": stream_in(data.StructLayout(job)), "steps": stream_out(data.StructLayout(step))}
        super().__init__("record_walker", (tuple(sizes.items()), widths, port_bytes), ports)

    def build(self) -> Module:
        m, job = Module(), self.jobs.payload
        ends = named(m, "piece_ends", moves(self.steps) & self.steps.payload.emits)
        piece = pieces(m, self.sizes, job, ends)
        reach = piece.next_size
        if Space.SCALAR in self.sizes:
            reach = named(m, "reach", Mux(is_in(job.space, self.sizes, Space.SCALAR), job.record_bytes, reach))
        where = cut(m, job.start, piece.size, reach, is_last=piece.is_last, steps=moves(self.steps))
        fields = {name: value for name, value in piece._asdict().items() if name != "next_size"}
        offer(m, self.steps, self.jobs.valid, **where._asdict(), **fields)
        m.d.comb += self.jobs.ready.eq(ends & piece.is_last)
        return m
