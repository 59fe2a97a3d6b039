"""The order in which a matrix that lies by rows is read."""

from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....hw.core.instructions import ROW
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_log2
from ...common.block import Block, is_any, named, resized, select
from ...common.records import moves, offer, stream_in, stream_out
from .lanes import below
from .weight_buffer import BufferShape

# A row of the codes' array holds two inputs.
SEGMENT_ROWS = ROW // 2
STRIP_BITS, SEGMENT_BITS = ceil_log2(STRIP_COLUMNS), ceil_log2(SEGMENT_ROWS)


class Array(IntEnum):
    SCALES = 0
    ZEROS = 1
    CODES = 2


class RowWalker(Block):
    """Takes a strip of 16 columns at a time, and in it a segment at a time, after any scales and zero points for it.

    A step is the bytes of a row that lie in one 16-byte block, which is number `block` of those that the row touches.
    The row starts at byte `offset` of its first. Rows that fill the last segment are `blank`. A step `leaves` its block
    unless the next uses it too. With `skips`, one step stands for all the rows of codes that fill a block exactly.

    A sheaf is the `words` that are filled together: those of a strip, or of a panel if that is wider.
    """

    jobs: stream.Interface
    steps: stream.Interface

    def __init__(self, shape: BufferShape, count_bits: int, address_bits: int, *, skips: bool) -> None:
        self.shape, self.skips = shape, skips
        job: dict[str, int] = dict.fromkeys(("inputs", "columns", "first", "outputs", "group_order"), count_bits)
        job |= dict.fromkeys(("scales", "zeros", "codes"), address_bits)
        step = dict.fromkeys(("blank", "leaves", "ends_row", "starts_sheaf", "ends_sheaf", "is_last"), 1)
        step |= {"address": address_bits, "array": 2, "offset": STRIP_BITS, "block": 2, "width": STRIP_BITS + 1}
        step |= {"strip": ceil_log2(shape.strips), "row": ceil_log2(shape.mac.rows // 2)}
        step |= dict.fromkeys(("tile", "tiles", "words"), shape.bits)
        ports = {"jobs": stream_in(data.StructLayout(job)), "steps": stream_out(data.StructLayout(step))}
        super().__init__("row_walker", (shape, count_bits, address_bits, skips), ports)

    def build(self) -> Module:
        m, shape, job, step = Module(), self.shape, self.jobs.payload, self.steps.payload
        array, block = Signal(2), Signal(2)
        strip, row = Signal(max(1, len(job.outputs) - STRIP_BITS)), Signal(max(SEGMENT_BITS, len(job.inputs) - 1))
        # Where the present row starts in the codes' array, and in that of the zero points.
        place_bits = min(len(job.codes), 2 * len(job.inputs))
        code_place, group_place = Signal(place_bits), Signal(place_bits)
        is_codes, is_scales = array[1], named(m, "is_scales", array == Array.SCALES)

        column = strip.shift_left(STRIP_BITS)
        last_column = named(m, "last_column", job.outputs - 1, job.outputs.shape())
        is_last_strip = named(m, "is_last_strip", strip == last_column.shift_right(STRIP_BITS))
        last_lane = named(m, "last_lane", Mux(is_last_strip, resized(last_column, STRIP_BITS), STRIP_COLUMNS - 1))
        place = named(m, "place", Mux(is_codes, code_place, group_place) + (job.first + column), code_place.shape())
        start = named(m, "start", Mux(is_scales, place.shift_left(1), place))
        offset = start[:STRIP_BITS]
        last_block = (offset + Mux(is_scales, Cat(1, last_lane), last_lane)).shift_right(STRIP_BITS)

        last_row = named(m, "last_row", job.inputs[1:] - 1, row.shape())
        blank = named(m, "blank", row > last_row)
        ends_row = named(m, "ends_row", blank | (block == last_block))
        skipped = self._rows_skipped(m)
        shares_block = (offset + job.columns).shift_right(STRIP_BITS) == block
        leaves = ~blank & ~(is_codes & ends_row & shares_block & (row != last_row) & ~skipped.any())
        own_last_row = named(m, "own_last_row", row | skipped)
        ends_segment = named(m, "ends_segment", is_codes & ends_row & own_last_row[:SEGMENT_BITS].all())
        segment = row[SEGMENT_BITS:]
        ends_group = (segment | ~below(job.group_order, len(segment))).all() if len(segment) else Const(1)
        ends_strip = named(m, "ends_strip", ends_segment & (segment == last_row[SEGMENT_BITS:]))

        with m.If(moves(self.steps)):
            m.d.sync += block.eq(Mux(ends_row, 0, block + 1))
            with m.If(ends_strip):
                m.d.sync += [each.eq(0) for each in (array, row, code_place, group_place)]
                m.d.sync += strip.eq(Mux(is_last_strip, 0, strip + 1))
            with m.Elif(ends_row & is_codes):
                m.d.sync += row.eq(own_last_row + 1)
                m.d.sync += code_place.eq(code_place + Mux(skipped.any(), STRIP_COLUMNS, job.columns))
                m.d.sync += array.eq(Mux(ends_segment & ends_group, Array.SCALES, Array.CODES))
            with m.Elif(ends_row):
                m.d.sync += [array.eq(array + 1), group_place.eq(group_place + Mux(is_scales, 0, job.columns))]

        in_panel, tile_bits = strip[: len(step.strip)], len(step.row)
        tiles = named(m, "tiles", last_row.shift_right(tile_bits) + 1, step.tiles.shape())
        last_panel = last_lane[ceil_log2(shape.strip_columns) :]
        offer(
            m,
            self.steps,
            self.jobs.valid,
            address=select([job.scales, job.zeros, job.codes], array) + (start + block.shift_left(STRIP_BITS)),
            array=array,
            offset=offset,
            block=block,
            width=last_lane + 1,
            blank=blank,
            leaves=leaves,
            ends_row=ends_row,
            strip=in_panel,
            row=row,
            tile=row.shift_right(tile_bits),
            tiles=tiles,
            words=tiles * last_panel + tiles if len(last_panel) else tiles,
            starts_sheaf=is_scales & (block == 0) & (row == 0) & (in_panel == 0),
            ends_sheaf=ends_strip & (is_last_strip | (in_panel == shape.strips - 1)),
            is_last=ends_strip & is_last_strip,
        )
        m.d.comb += self.jobs.ready.eq(self.steps.ready & step.is_last)
        return m

    def _rows_skipped(self, m: Module) -> Value:
        """How many more rows of codes a step stands for: one less than a power of two."""
        if not self.skips:
            return Const(0)
        columns = self.jobs.payload.columns
        narrow = [[1 << order for order in range(STRIP_BITS - bit)] for bit in range(STRIP_BITS)]
        return named(m, "rows_skipped", Cat(is_any(columns, widths) for widths in narrow))
