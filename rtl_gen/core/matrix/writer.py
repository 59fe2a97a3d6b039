"""Writes the array's results to the scratchpad."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out, flipped

from ....hw.core.instructions import ROW
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ....hw.formats.floats import FloatFormat
from ....hw.units.mac import MacParams
from ...common.block import Block, named, place, select, split
from ...common.records import join, moves, offer, queue, record, stream_in
from ..ports import scratch_write
from ..results import SkidBuffer, as_elements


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
    its result, and there is room for those of all that the array holds.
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
        inlet, places = queue(m, "places", destination_layout(mac, self.address_bits), mac.latency + 2, in_macro=True)
        join(m, flipped(self.destinations), flipped(inlet))
        skid = place(m, "held", SkidBuffer(len(self.results.payload)))
        join(m, flipped(self.results), skid.inlet)
        to: Any = places.payload

        vector, row = Signal(range(mac.batch)), Signal(range(mac.cols // cols))
        vector_offset, row_offset = Signal.like(to.vector_step), Signal.like(to.row_step)
        last_vector, last_row = (
            named(m, "last_vector", vector + 1 == to.vectors),
            named(m, "last_row", row + 1 == to.rows),
        )
        with m.If(moves(self.writes)):
            m.d.sync += [row.eq(Mux(last_row, 0, row + 1)), row_offset.eq(Mux(last_row, 0, row_offset + to.row_step))]
        with m.If(moves(self.writes) & last_row):
            m.d.sync += [
                vector.eq(Mux(last_vector, 0, vector + 1)),
                vector_offset.eq(Mux(last_vector, 0, vector_offset + to.vector_step)),
            ]

        result = skid.outlet.payload
        mantissas = select(split(result[: self.mantissa_bits], cols * mac.output_bits), Cat(row, vector))
        exponent = select(split(result[self.mantissa_bits :], EXPONENT_BITS), vector)
        elements = as_elements(m, self.form, named(m, "mantissas", mantissas), exponent, mac.output_bits)
        offer(
            m,
            self.writes,
            skid.outlet.valid & to.vectors.any(),
            address=to.address + vector_offset + row_offset,
            strobes=Cat((to.part == part).replicate(cols) for part in range(ROW // cols)),
            data=named(m, "elements", Cat(elements)).replicate(ROW // cols),
        )
        m.d.comb += [
            skid.outlet.ready.eq(~to.vectors.any() | self.writes.ready & last_vector & last_row),
            places.ready.eq(moves(skid.outlet)),
            self.finished.eq(places.ready & to.ends_command),
        ]
        return m
