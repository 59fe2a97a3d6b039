"""Packs pieces of any size into whole beats."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....hw.formats.blocks import ceil_div, ceil_log2
from ...common.block import Block, named, resized, select, split
from .lanes import below, rotated


def packing_layout(port_bytes: int, piece_bytes: int) -> data.StructLayout:
    """One step of packing. The piece starts at byte `fill` of a beat, and the step makes beat `index` from there."""
    most_beats = ceil_div(port_bytes - 1 + piece_bytes, port_bytes)
    return data.StructLayout({"valid": 1, "fill": ceil_log2(port_bytes), "index": ceil_log2(most_beats), "emits": 1})


class Packer(Block):
    """Gives a `beat` in the cycle of its step. It holds what the next beat will have, or this one unless it `emits`."""

    step: data.View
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
        m, step, bits = Module(), self.step, 8 * self.port_bytes
        parts = [resized(part, bits) for part in split(self.piece, bits)]

        def turned(name: str, options: list[Value]) -> list[Value]:
            return split(rotated(m, name, named(m, name, select(options, step.index)), step.fill, -8), 8)

        # A part's bytes that go round the end belong to the next beat, as do the first of the following part.
        own = turned("own", parts)
        following = turned("following", parts[1:]) if len(parts) > 1 else None
        went_round, lanes = named(m, "went_round", below(step.fill, self.port_bytes)), []
        for at, octet in enumerate(own):
            held = Signal(8, name=f"held{at}", reset_less=True)
            with m.If(step.valid & (step.emits | ~went_round[at])):
                m.d.sync += held.eq(Mux(step.emits & ~went_round[at], following[at], octet) if following else octet)
            lanes.append(Mux(went_round[at], held, octet))
        m.d.comb += self.beat.eq(Cat(lanes))
        return m
