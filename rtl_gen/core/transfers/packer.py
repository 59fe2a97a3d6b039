"""Packs pieces of any size into whole beats."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.formats.blocks import ceil_div, ceil_log2
from ...common.block import Block, named, select, split
from .lanes import below, bytes_moved_up


def packing_layout(port_bytes: int, piece_bytes: int) -> data.StructLayout:
    """One step of packing. The piece starts at byte `fill` of a beat, and the step makes beat `index` from there."""
    most_beats = ceil_div(port_bytes - 1 + piece_bytes, port_bytes)
    return data.StructLayout({"valid": 1, "fill": ceil_log2(port_bytes), "index": ceil_log2(most_beats), "emits": 1})


class Packer(Block):
    """Gives a `beat` in the cycle of its step. What is left of the piece, or a beat that is not full, is held."""

    step: Any
    piece: Signal
    beat: Signal

    def __init__(self, port_bytes: int, piece_bytes: int) -> None:
        self.port_bytes, self.piece_bytes = port_bytes, piece_bytes
        ports = {
            "step": In(packing_layout(port_bytes, piece_bytes)),
            "piece": In(8 * piece_bytes),
            "beat": Out(8 * port_bytes),
        }
        super().__init__("packer", (port_bytes, piece_bytes), ports)

    def build(self) -> Module:
        m, step, size = Module(), self.step, self.port_bytes
        count = ceil_div(size - 1 + self.piece_bytes, size)
        beats = split(bytes_moved_up(m, "moved", self.piece, step.fill, count * size), 8 * size)
        held, own = Signal(8 * size, reset_less=True), named(m, "own", select(beats, step.index))
        is_held = named(m, "is_held", Mux(step.index == 0, below(step.fill, size), 0))
        lanes = enumerate(zip(split(held, 8), split(own, 8), strict=True))
        m.d.comb += self.beat.eq(Cat(Mux(is_held[at], old, new) for at, (old, new) in lanes))
        with m.If(step.valid):
            m.d.sync += held.eq(Mux(step.emits, select(beats[1:], step.index), self.beat))
        return m
