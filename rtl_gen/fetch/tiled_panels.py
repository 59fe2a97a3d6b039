"""The panels of a tiled image, which lie one after another as `hw.tiles` describes."""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from ...hw.core.isa import Format, Space
from ...hw.core.machine import word_bytes
from ...hw.core.tiles import TILED_FORMATS, TiledFormat
from ...hw.formats.blocks import ceil_log2
from ...hw.units.mac import SEGMENT_ROWS
from ..common.block import named, select
from ..common.records import moves
from .panels import PARTS, PanelCutter


def by_format(form: Value, value_of: Any) -> Value:
    """`value_of` each `TiledFormat`, chosen by a `Format`."""
    return select([value_of(TILED_FORMATS.get(each, TILED_FORMATS[Format.INT4])) for each in Format], form)


def group_order(form: TiledFormat) -> int:
    return ceil_log2(form.group // SEGMENT_ROWS)


class TiledCutter(PanelCutter):
    """For each panel, asks for the parts that its format has and then for its product."""

    def _words(self, tiles: Value) -> Value:
        return by_format(self.matrices.payload.format, lambda form: tiles * form.passes)

    def _part(self, m: Module, count: Signal) -> Value:
        def parts(form: TiledFormat) -> Value:
            return select([PARTS.index(part) for part in form.parts], count)

        return named(m, "part_kind", by_format(self.matrices.payload.format, parts))

    def _runs(
        self, m: Module, part: Value, column: Value, columns: Value, last_segment: Value, words: Value
    ) -> dict[str, Any]:
        params, matrix = self.machine.params, self.matrices.payload
        groups = named(
            m, "groups", by_format(matrix.format, lambda form: last_segment.shift_right(group_order(form))) + 1
        )
        sizes = (params.panel_columns, 2 * params.panel_columns, word_bytes(params, Space.CODES))
        runs = named(m, "runs", select([groups, groups, words], part))
        run_bytes = select([groups * sizes[0], groups * sizes[1], words * sizes[2]], part)
        beats = (run_bytes + (params.port_bytes - 1)).shift_right(ceil_log2(params.port_bytes))
        passed = Signal(params.port_address_bits)
        with m.If(moves(self.copies)):
            m.d.sync += passed.eq(Mux(self.matrices.ready, 0, passed + beats * params.port_bytes))
        # A group's scales lie with the first of its words.
        apart = by_format(matrix.format, lambda form: (params.panel_columns << group_order(form)) * form.passes)
        pitch = select([apart, apart.shift_left(1), sizes[2]], part)
        width = select(sizes, part)
        return {"source": matrix.codes + passed, "width": width, "runs": runs, "stride": width, "pitch": pitch}
