"""Cuts a matrix into panels: a few columns from top to bottom, which the array can finish without any others."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In

from ...hw.core.chip_sizes import store_address_bits
from ...hw.core.isa import Space
from ...hw.core.machine import Machine, word_bytes
from ...hw.formats.blocks import ceil_log2
from ...hw.units.mac import SEGMENT_ROWS
from ..common.block import Block, named, select
from ..common.records import moves, offer, record, stream_in, stream_out, tally
from .pieces import GROUP_BITS, copy_layout

# The longest copy goes last, so that it covers the cycle that the next instruction takes to start.
PARTS = (Space.ZEROS, Space.SCALES, Space.CODES)


def _shared_fields(machine: Machine) -> dict[str, int]:
    widths = dict(machine.fetch_widths)
    fields = {"word": store_address_bits(machine), "activation": widths["activation"], "point": widths["point"]}
    return (
        fields | dict.fromkeys(("loads", "ring", "waits"), 1) | ({"format": widths["format"]} if machine.tiled else {})
    )


def matrix_layout(machine: Machine) -> data.StructLayout:
    """`codes`, `scales` and `zeros` are the arrays' addresses, and `first` is the column to start from."""
    widths, address = dict(machine.fetch_widths), machine.params.port_address_bits
    sizes = {"first": widths["stride"], "outputs": widths["width"], "pairs": widths["runs"], "stride": widths["stride"]}
    return record(codes=address, scales=address, zeros=address, multiplies=1, **sizes, **_shared_fields(machine))


def panel_layout(machine: Machine) -> data.StructLayout:
    """If a panel `loads`, its codes are still on their way; if it `waits`, its inputs may be."""
    segments = dict(machine.fetch_widths)["runs"]
    return record(columns=machine.params.panel_columns.bit_length(), segments=segments, **_shared_fields(machine))


class PanelCutter(Block):
    """For each panel, asks for its three copies and then for its product. The ring's words come back one by one."""

    matrices: Any
    group: Signal
    frees_word: Signal
    copies: Any
    panels: Any

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {
            "matrices": stream_in(matrix_layout(machine)),
            "group": In(GROUP_BITS),
            "frees_word": In(1),
            "copies": stream_out(copy_layout(machine)),
            "panels": stream_out(panel_layout(machine)),
        }
        super().__init__("panel_cutter", machine, ports)

    def build(self) -> Module:
        m, machine, params, matrix = Module(), self.machine, self.machine.params, self.matrices.payload
        width = params.panel_columns
        column, words_before, part = Signal(len(matrix.outputs)), Signal(len(matrix.word)), Signal(range(len(PARTS)))
        left = named(m, "left", matrix.outputs - column)
        last_panel = named(m, "last_panel", left <= width)
        columns = named(m, "columns", Mux(last_panel, left, width), unsigned(width.bit_length()))
        last_pair = named(m, "last_pair", matrix.pairs - 1, matrix.pairs.shape())
        last_segment = last_pair.shift_right(ceil_log2(SEGMENT_ROWS // 2))
        tiles = named(m, "tiles", self._words(last_pair.shift_right(ceil_log2(params.mac_rows // 2)) + 1))
        kind = self._part(m, part)

        last_part = named(m, "last_part", ~matrix.loads | (kind == len(PARTS) - 1))
        hands_on, word, has_room = last_part & matrix.multiplies, matrix.word + words_before, 1
        panel_ends = named(m, "panel_ends", Mux(matrix.loads, moves(self.copies) & last_part, moves(self.panels)))
        if ring := machine.depths.ring:
            head = Signal(range(ring))
            taken = tally(m, "ring_words", ring, Mux(panel_ends & matrix.ring, tiles, 0), self.frees_word)
            word, has_room = Mux(matrix.ring, head, word), ~matrix.ring | (taken + tiles <= ring)
            with m.If(panel_ends & matrix.ring):
                m.d.sync += head.eq(head + tiles)
        word = named(m, "word", word, matrix.word.shape())

        offer(
            m,
            self.copies,
            self.matrices.valid & matrix.loads & has_room & (~hands_on | self.panels.ready),
            **self._runs(m, kind, column, columns, last_segment, tiles),
            space=select(PARTS, kind),
            place=select([word.shift_left(ceil_log2(word_bytes(params, space))) for space in PARTS], kind),
            ring=matrix.ring,
            notifies=hands_on,
        )
        offer(
            m,
            self.panels,
            self.matrices.valid & hands_on & (~matrix.loads | has_room & self.copies.ready),
            columns=columns,
            segments=last_segment + 1,
            word=word,
            waits=matrix.waits & (column == 0),
            **{name: matrix[name] for name in _shared_fields(machine) if name not in ("word", "waits")},
        )
        m.d.comb += self.matrices.ready.eq(panel_ends & last_panel)
        with m.If(moves(self.copies)):
            m.d.sync += part.eq(Mux(last_part, 0, part + 1))
        with m.If(panel_ends):
            m.d.sync += column.eq(Mux(last_panel, 0, column + width))
            m.d.sync += words_before.eq(Mux(last_panel, 0, words_before + tiles))
        return m

    def _words(self, tiles: Value) -> Value:
        """The words of the store that a panel takes."""
        return tiles

    def _part(self, m: Module, count: Signal) -> Value:
        """Which of `PARTS` comes after `count` others."""
        return count

    def _runs(
        self, m: Module, part: Value, column: Value, columns: Value, last_segment: Value, words: Value
    ) -> dict[str, Any]:
        """Where a part lies in a nano image: a run in each line of its array."""
        matrix, width = self.matrices.payload, self.machine.params.panel_columns

        def by_part(zeros: Any, codes: Any) -> Any:
            """A scale takes two bytes where a zero point takes one."""
            return select([zeros, zeros.shift_left(1), codes], part)

        offset = named(m, "offset", matrix.first + column)
        groups = named(m, "groups", (last_segment >> self.group) + 1)
        return {
            "source": select([matrix.zeros, matrix.scales, matrix.codes], part) + by_part(offset, offset),
            "width": by_part(columns, columns),
            "runs": select([groups, groups, matrix.pairs], part),
            "stride": by_part(matrix.stride, matrix.stride),
            "pitch": by_part(width << self.group, width),
        }
