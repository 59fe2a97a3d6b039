"""The steps in which a store's pieces are packed into beats."""

from collections.abc import Mapping

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import Space
from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, named
from ...common.records import moves, offer, stream_in, stream_out
from .packer import packing_layout
from .pieces import part_bits, pieces, record_members


class StoreWalker(Block):
    """A piece lies from byte `fill` of a beat on, and a step makes beat `index` from there.

    If the step `emits`, that beat is written from byte `start` to byte `stop`. It `follows` another, or else is the
    command's first. The piece is `part` of a `row`, if it comes from the scratchpad.
    """

    jobs: stream.Interface
    steps: stream.Interface

    def __init__(self, sizes: Mapping[Space, int], widths: FieldWidths, port_bytes: int) -> None:
        self.sizes, self.port_bytes, low_bits = sizes, port_bytes, ceil_log2(port_bytes)
        job = record_members(widths, port_bytes) | dict.fromkeys(("row", "step"), widths.address)
        step = {"fill": low_bits, "index": packing_layout(port_bytes, max(sizes.values()))["index"].width}
        step |= {"start": low_bits, "stop": low_bits + 1, "row": widths.address, "part": part_bits(port_bytes)}
        step |= dict.fromkeys(("emits", "follows", "ends_piece", "finishes"), 1)
        ports = {"jobs": stream_in(data.StructLayout(job)), "steps": stream_out(data.StructLayout(step))}
        super().__init__("store_walker", (tuple(sizes.items()), widths, port_bytes), ports)

    def build(self) -> Module:
        m, job, low_bits = Module(), self.jobs.payload, ceil_log2(self.port_bytes)
        steps, piece_ends = named(m, "steps", moves(self.steps)), Signal()
        piece = pieces(m, self.sizes, job, piece_ends)

        is_first, has_emitted, stepped = Signal(init=1), Signal(), Signal(len(job.row))
        carried, index = Signal(low_bits, reset_less=True), Signal(len(self.steps.payload.index))
        fill = named(m, "fill", Mux(is_first, job.start, carried))
        end = named(m, "end", fill + piece.size)
        is_partial = named(m, "is_partial", index == end[low_bits:])
        emits = named(m, "emits", ~is_partial | piece.is_last)
        has_tail = piece.is_last & end[:low_bits].any()
        is_done = named(m, "is_done", is_partial | (index + 1 == end[low_bits:]) & ~has_tail)
        finishes = named(m, "finishes", is_done & piece.is_last)
        m.d.comb += [piece_ends.eq(steps & is_done), self.jobs.ready.eq(steps & finishes)]
        with m.If(steps):
            m.d.sync += [index.eq(Mux(is_done, 0, index + 1)), has_emitted.eq((has_emitted | emits) & ~finishes)]
        with m.If(piece_ends):
            m.d.sync += [is_first.eq(piece.is_last), carried.eq(end)]
        with m.If(piece_ends & piece.ends_word):
            m.d.sync += stepped.eq(Mux(piece.is_last, 0, stepped + job.step))
        offer(
            m,
            self.steps,
            self.jobs.valid,
            fill=fill,
            index=index,
            start=Mux(has_emitted, 0, job.start),
            stop=Mux(is_partial, end[:low_bits], self.port_bytes),
            row=job.row + stepped,
            part=piece.part,
            emits=emits,
            follows=has_emitted,
            ends_piece=is_done,
            finishes=finishes,
        )
        return m
