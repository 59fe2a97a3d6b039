"""The queues in which a streaming chip's rows, instructions and state wait to be used."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import Space
from ...hw.core.machine import Machine
from ...hw.core.streaming import QUEUE_WORDS, state_word_bits
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..common.block import Block, named, register
from ..common.records import drive, link, moves, queue, record, stream_out, tally
from .pieces import chunk_bytes, piece_layout

QUEUED_SPACES = {"rows": Space.PARAMETERS, "instructions": Space.VECTOR_CODE, "states": Space.STATE}


def state_layout(machine: Machine) -> data.StructLayout:
    kda = machine.kda
    return record(word=state_word_bits(kda) if kda else 1)


def queued_layouts(machine: Machine) -> dict[str, data.StructLayout]:
    instruction = record(**dict(machine.vector_widths))
    return {
        "rows": record(word=machine.lanes * FIXED_BITS),
        "instructions": instruction,
        "states": state_layout(machine),
    }


class WordQueue(Block):
    """Joins a space's pieces into words. Copies to it start on a word and bring whole words."""

    piece: Any
    room: Signal
    outlet: Any

    def __init__(self, machine: Machine, space: Space, layout: data.StructLayout) -> None:
        self.machine, self.space, self.layout = machine, space, layout
        ports = {"piece": In(piece_layout(machine)), "room": Out(1), "outlet": stream_out(layout)}
        super().__init__(f"{space.name.lower()}_queue", (machine, space), ports)

    def build(self) -> Module:
        m, piece, depth = Module(), self.piece, QUEUE_WORDS[self.space]
        size, chunk = self.machine.word_bytes(self.space), chunk_bytes(self.machine, self.space)
        arrives, newest = named(m, "arrives", piece.valid & (piece.space == self.space)), piece.data[: 8 * chunk]
        index = piece.place[ceil_log2(chunk) : ceil_log2(size)] if size > chunk else Const(0)
        earlier = [register(m, f"chunk{at}", newest, arrives & (index == at)) for at in range(size // chunk - 1)]
        inlet, outlet = queue(m, "words", self.layout, depth)
        drive(m, inlet, valid=arrives & (index == len(earlier)), payload=Cat(*earlier, newest))
        link(m, outlet, self.outlet)
        # A piece arrives a cycle after it was given room.
        m.d.comb += self.room.eq(tally(m, "held", depth, inlet.valid, moves(outlet)) < depth - 1)
        return m
