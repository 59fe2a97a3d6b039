"""Writes the array's results to the scratchpad."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out, flipped

from ....hw.core.instructions import ROW
from ....hw.core.latencies import is_pipelined
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ....hw.formats.floats import FloatFormat
from ....hw.units.mac import MacParams
from ...common.block import Block, named, place, select, split
from ...common.fifo import SkidBuffer
from ...common.records import join, moves, offer, queue, record, stream_in
from ..leading import ahead
from ..ports import scratch_write
from ..results import as_elements


def destination_layout(mac: MacParams, address_bits: int) -> data.StructLayout:
    """Where one result of the array goes: to one `part` of `rows` rows for each of `vectors`."""
    return record(
        address=address_bits,
        vector_step=address_bits * (mac.batch > 1),
        row_step=address_bits * (mac.cols > ROW),
        vectors=mac.batch.bit_length(),
        rows=ceil_div(mac.cols, ROW).bit_length(),
        part=ceil_log2(ceil_div(ROW, mac.cols)),
        ends_command=1,
    )


class ResultWriter(Block):
    """Writes a row of one vector in each cycle, the first in the cycle in which its result comes.

    It takes that result at once, and the next after this one's last write. A destination must come two cycles before
    its result, or three if the array is pipelined. There is always room for those of all that the array holds.
    """

    destinations: stream.Interface
    results: stream.Interface
    writes: stream.Interface
    finished: Signal

    def __init__(self, mac: MacParams, form: FloatFormat, address_bits: int) -> None:
        self.mac, self.form, self.address_bits = mac, form, address_bits
        self.mantissa_bits = mac.batch * mac.cols * mac.output_bits
        ports = {
            "destinations": stream_in(destination_layout(mac, address_bits)),
            "results": stream_in(self.mantissa_bits + mac.batch * EXPONENT_BITS),
            "writes": Out(scratch_write(address_bits)),
            "finished": Out(1),
        }
        super().__init__("result_writer", (mac, form, address_bits), ports)

    def build(self) -> Module:
        m, mac, cols = Module(), self.mac, min(self.mac.cols, ROW)
        rows = self._rows(m)
        skid = place(m, "held", SkidBuffer(len(self.results.payload)))
        join(m, flipped(self.results), skid.inlet)
        to, result = rows.payload, skid.outlet.payload
        mantissas = select(split(result[: self.mantissa_bits], cols * mac.output_bits), Cat(to.row, to.vector))
        exponent = select(split(result[self.mantissa_bits :], EXPONENT_BITS), to.vector)
        elements = as_elements(m, self.form, named(m, "mantissas", mantissas), exponent, mac.output_bits)
        offer(
            m,
            self.writes,
            skid.outlet.valid & to.is_written,
            address=to.address,
            strobes=Cat((to.part == part).replicate(cols) for part in range(ROW // cols)),
            data=named(m, "elements", Cat(elements)).replicate(ROW // cols),
        )
        m.d.comb += [
            rows.ready.eq(skid.outlet.valid & (~to.is_written | self.writes.ready)),
            skid.outlet.ready.eq(rows.ready & to.ends_result),
            self.finished.eq(rows.ready & to.ends_command),
        ]
        return m

    def _rows(self, m: Module) -> stream.Interface:
        """The stream of each destination's rows. One with no vectors has one, which is not written."""
        mac, layout = self.mac, destination_layout(self.mac, self.address_bits)
        inlet, places = queue(m, "places", layout, mac.latency + 2, in_macro=True)
        join(m, flipped(self.destinations), flipped(inlet))
        to = places.payload
        vector, row = Signal(range(mac.batch)), Signal(range(ceil_div(mac.cols, ROW)))
        indices = {"vector": len(vector), "row": len(row), "part": len(to.part)}
        one_row = record(address=self.address_bits, **indices, is_written=1, ends_result=1, ends_command=1)
        walked, rows = ahead(m, "rows", one_row, pipelined=is_pipelined(mac.pipeline))

        vector_offset, row_offset = Signal.like(to.vector_step), Signal.like(to.row_step)
        last_vector, last_row = (
            named(m, "last_vector", vector + 1 == to.vectors),
            named(m, "last_row", row + 1 == to.rows),
        )
        step = named(m, "step", moves(walked) & to.vectors.any())
        with m.If(step):
            m.d.sync += [row.eq(Mux(last_row, 0, row + 1)), row_offset.eq(Mux(last_row, 0, row_offset + to.row_step))]
        with m.If(step & last_row):
            m.d.sync += [
                vector.eq(Mux(last_vector, 0, vector + 1)),
                vector_offset.eq(Mux(last_vector, 0, vector_offset + to.vector_step)),
            ]
        ends_result = named(m, "ends_result", ~to.vectors.any() | last_vector & last_row)
        offer(
            m,
            walked,
            places.valid,
            address=to.address + vector_offset + row_offset,
            vector=vector,
            row=row,
            part=to.part,
            is_written=to.vectors.any(),
            ends_result=ends_result,
            ends_command=ends_result & to.ends_command,
        )
        m.d.comb += places.ready.eq(walked.ready & ends_result)
        return rows
