"""The AttnRes engine, which runs `Blend` commands on the AttnRes unit."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream
from amaranth.lib.wiring import Out

from ...hw.core.encoding import FieldWidths
from ...hw.core.instructions import ROW, Blend
from ...hw.core.latencies import Latencies
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ...hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ...hw.units.attnres import AttnResParams
from ..attnres.engine import AttnResEngine
from ..common.block import Block, counter, flag, named, place, register
from ..common.records import moves, offer, queue, record, tally
from ..common.sram import Sram
from .activity import activity_of
from .loops import loop, stride
from .ports import ReadPort, engine_ports, scratch_read, scratch_write
from .results import as_elements, zero_element
from .rounder import RowRounder

# From a beat's read to the unit. One more entry than that lets reads go on without looking at the unit's ready.
_READ_LATENCY = Latencies().blend_read


class BlendEngine(Block):
    """Runs `Blend` commands, a beat in each cycle, with no gap between sources, tokens or commands.

    A beat is one read, so a unit of fewer than `ROW` lanes reads a row several times and needs no room for it. A
    command that opens first reads the query, which stays until the next that does. Its first read is in the cycle in
    which it is valid, and it is taken with its last, after `(opens + y * sources) * attnres.beats` cycles. If a mix's
    last beat is read in cycle t, its result is written in `attnres.beats` cycles from `t + 2 + attnres.latency` on,
    and `finished` comes with the last token's last write. A command that does not close finishes in cycle t + 2, or
    just after the one before it; it may have no sources if it opens.

    The engine is working in the cycles in which it reads or writes. With `reports_saturations`, `saturates` comes with
    the last write of each mix in which a score did.
    """

    commands: stream.Interface
    finished: Signal
    activity: Signal
    saturates: Signal
    reads: ReadPort
    writes: stream.Interface

    def __init__(
        self, attnres: AttnResParams, floats: FloatFormat, widths: FieldWidths, *, reports_saturations: bool = True
    ) -> None:
        if ROW % attnres.lanes and not attnres.lanes == attnres.width < ROW:
            raise ValueError(f"attnres.lanes={attnres.lanes} would split a beat between two rows of {ROW}")
        self.params, self.floats, self.address_bits = attnres, floats, widths.address
        self.part_bits = ceil_log2(ROW // attnres.lanes) if attnres.beats > 1 else 0
        ports = engine_ports(Blend, widths, tokens=0)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        ports |= {"saturates": Out(1)} if reports_saturations else {}
        super().__init__("blend_engine", (attnres, floats, widths, reports_saturations), ports)

    def build(self) -> Module:
        m, params, bits = Module(), self.params, self.address_bits
        unit = place(m, "unit", AttnResEngine(params))
        beat = record(mantissas=params.lanes * params.vector_bits, exponent=signed(EXPONENT_BITS), is_query=1, last=1)
        rounded, beats = queue(m, "beats", beat, _READ_LATENCY + 1)
        in_flight = ceil_div(_READ_LATENCY + params.latency, params.beats) + 2
        mix = record(address=bits, row_step=bits, closes=1, ends_command=1)
        begun, mixes = queue(m, "mixes", mix, in_flight, in_macro=True)

        on_the_way = tally(m, "on_the_way", _READ_LATENCY + 1, moves(self.reads), moves(beats))
        m.d.comb += self.reads.valid.eq(self.commands.valid & (on_the_way <= _READ_LATENCY) & begun.ready)
        self._read(m, rounded, begun)
        self._feed(m, beats, unit)
        self._write(m, unit.results, mixes)
        working = moves(self.reads) | moves(self.writes)
        m.d.comb += self.activity.eq(activity_of(working=working, blocked=self.commands.valid | self.writes.valid))
        return m

    def _place_in_row(self, beat: Value, is_last: Value) -> tuple[Value, Value]:
        """Which part of its row a beat is, and whether it is the row's last."""
        part = beat[: self.part_bits]
        return part, is_last | part.all() if len(part) == self.part_bits else is_last

    def _read(self, m: Module, rounded: Any, begun: Any) -> None:
        params, bits, read = self.params, self.address_bits, named(m, "read", moves(self.reads))
        command: Any = self.commands.payload
        beat, last_beat = counter(m, "read_beat", params.beats, read)
        part, ends_row = self._place_in_row(beat, last_beat)
        has_query = flag(m, "has_query", ~self.commands.ready, read & last_beat)
        is_query = named(m, "is_query", command.opens & ~has_query)
        is_source = named(m, "is_source", ~is_query | ~command.sources.any())
        sources = loop(m, "sources", command.sources, read & last_beat & is_source)
        tokens = loop(m, "tokens", command.y, sources.ends)
        offset = stride(m, "source_offset", bits, command.row_step, read & ends_row & is_source, sources.ends)
        row = beat[self.part_bits :]
        m.d.comb += [
            self.reads.address.eq(Mux(is_query, command.query + row, command.first + offset + tokens.index)),
            self.commands.ready.eq(tokens.ends),
        ]
        fields = {"row_step": command.row_step, "closes": command.closes, "ends_command": tokens.is_last}
        offer(m, begun, sources.ends, address=command.result + tokens.index, **fields)

        rounder = place(
            m,
            "rounder",
            RowRounder(self.floats, params.width, params.lanes, params.vector_bits),
            row=self.reads.data,
            part=register(m, "landed_part", part, read),
            is_last=register(m, "landed_last_row", row == (params.width - 1) // ROW, read),
            earlier_top=FLOAT_EXPONENT_MIN,
        )
        mantissas: Value = rounder.mantissas
        if live_bits := params.width % params.lanes * params.vector_bits:
            is_short = register(m, "landed_last_beat", last_beat, read)
            mantissas = Cat(mantissas[:live_bits], Mux(is_short, 0, mantissas[live_bits:]))
        offer(
            m,
            rounded,
            flag(m, "landed", read, 1),
            mantissas=mantissas,
            exponent=rounder.exponent,
            is_query=register(m, "landed_query", is_query, read),
            last=register(m, "landed_last", sources.is_last & command.closes, read),
        )

    def _feed(self, m: Module, beats: Any, unit: AttnResEngine) -> None:
        """A query is kept only once it leaves the queue, since the sources ahead of it still need the old one."""
        params, beat = self.params, beats.payload
        takes = named(m, "takes", moves(beats))
        word, keeps = Cat(beat.mantissas, beat.exponent), takes & beat.is_query
        if params.beats == 1:
            query = register(m, "query", word, keeps)
        else:
            index, is_last = counter(m, "fed_beat", params.beats, takes)
            ports = {"we": keeps, "waddr": index, "wdata": word, "re": takes, "raddr": Mux(is_last, 0, index + 1)}
            query = place(m, "query", Sram(params.beats, len(word)), **ports).rdata
        is_source = named(m, "has_source", beats.valid & ~beat.is_query)
        offer(m, unit.sources, is_source, mantissas=beat.mantissas, exponent=beat.exponent, last=beat.last)
        m.d.comb += [
            unit.queries.valid.eq(is_source),
            unit.queries.payload.eq(query[: len(word)]),
            beats.ready.eq(beat.is_query | unit.sources.ready),
        ]

    def _write(self, m: Module, results: Any, mixes: Any) -> None:
        """The last beat also writes the zeros that fill its row."""
        params, mix, written = self.params, mixes.payload, named(m, "written", moves(self.writes))
        beat, last_beat = counter(m, "written_beat", params.beats, written)
        part, ends_row = self._place_in_row(beat, last_beat)
        offset = stride(m, "result_offset", self.address_bits, mix.row_step, written & ends_row, written & last_beat)
        mantissas, exponent = Value.cast(results.payload.mantissas), results.payload.exponent
        elements = as_elements(m, self.floats, mantissas, exponent, params.vector_bits)

        live = (params.width - 1) % ROW + 1
        row = named(m, "row", Cat(elements[at % params.lanes] for at in range(ROW)))
        strobes = Cat(part == at // params.lanes for at in range(ROW))
        if live < ROW:
            zeros = zero_element(self.floats).replicate(ROW - live)
            row = Cat(row[: -len(zeros)], Mux(last_beat, zeros, row[-len(zeros) :]))
            strobes = Cat(strobes[:live], strobes[live:] | last_beat.replicate(ROW - live))
        closes = named(m, "closes", mixes.valid & mix.closes)
        offer(m, self.writes, results.valid & closes, address=mix.address + offset, strobes=strobes, data=row)
        m.d.comb += [
            results.ready.eq(self.writes.ready & closes),
            mixes.ready.eq(~mix.closes | written & last_beat),
            self.finished.eq(moves(mixes) & mix.ends_command),
        ]
        if hasattr(self, "saturates"):
            m.d.comb += self.saturates.eq(written & last_beat & results.payload.overflow)
