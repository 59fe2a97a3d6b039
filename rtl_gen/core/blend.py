"""The AttnRes engine, which runs `Blend` commands on the AttnRes unit."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out

from ...hw.core.encoding import FieldWidths
from ...hw.core.instructions import ROW, Blend
from ...hw.core.latencies import is_pipelined, latencies_at
from ...hw.core.rounding_stages import rounding_schedule
from ...hw.core.sizes import ROUNDED_BEATS, mixes_in_flight
from ...hw.formats.blocks import EXPONENT_BITS, ceil_log2
from ...hw.formats.floats import FloatFormat
from ...hw.units.attnres import AttnResParams
from ..attnres.engine import AttnResEngine
from ..common.banked import delay_line
from ..common.block import Block, counter, flag, named, place
from ..common.fifo import ShiftFifo, SkidBuffer
from ..common.records import drive, moves, offer, place_queue, queue, record
from .activity import activity_of
from .leading import ahead, permitted
from .loops import loop, stride
from .ports import ReadPort, engine_ports, scratch_read, scratch_write
from .results import as_elements, buffered, zero_element
from .rounder import RowRounder, follow_reads


class BlendEngine(Block):
    """Runs `Blend` commands, a beat in each cycle, with no gap between sources, tokens or commands.

    A beat is one read, so a unit of fewer than `ROW` lanes reads a row several times and needs no room for it. A
    command that opens first reads the query, which stays until the next that does. Its first read is in the cycle in
    which it is valid, and it is taken with its last, after `(opens + y * sources) * attnres.beats` cycles. If a mix's
    last beat is read in cycle t, its result is written in `attnres.beats` cycles from `blend_read + attnres.latency`
    after t, and `finished` comes with the last token's last write. A command that does not close finishes
    `blend_finish` after t, or just after the one before it; it may have no sources if it opens. With a pipelined unit
    the engine leads by a cycle, and all this holds for its permits.

    The engine is working in the cycles in which it reads or writes. With `reports_saturations`, `saturates` comes with
    the last write of each mix in which a score did.
    """

    commands: stream.Interface
    permits: stream.Interface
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
        self.is_pipelined = is_pipelined(attnres.pipeline)
        self.mix = record(address=widths.address, row_step=widths.address, closes=1, ends_command=1)
        ports = engine_ports(Blend, widths, tokens=0, leads=self.is_pipelined)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        ports |= {"saturates": Out(1)} if reports_saturations else {}
        super().__init__("blend_engine", (attnres, floats, widths, reports_saturations), ports)

    def build(self) -> Module:
        m, params = Module(), self.params
        unit = place(m, "unit", AttnResEngine(params))
        beat = record(mantissas=params.lanes * params.vector_bits, exponent=signed(EXPONENT_BITS), is_query=1, last=1)
        rounded, beats, has_room = self._beats(m, beat)
        begun, mixes = queue(m, "mixes", self.mix, mixes_in_flight(params), in_macro=True)

        steps = self._steps(m)
        step = steps.payload
        may_start = named(m, "may_start", permitted(m, self, steps, step.ends_mix & step.mix.ends_command))
        m.d.comb += [
            self.reads.valid.eq(may_start & has_room & begun.ready),
            self.reads.address.eq(step.address),
            steps.ready.eq(moves(self.reads)),
            begun.valid.eq(steps.ready & step.ends_mix),
            begun.payload.eq(step.mix),
        ]
        self._round(m, steps, has_room, rounded)
        self._feed(m, beats, unit)
        self._write(m, unit.results, self._written_beats(m, mixes))
        working = steps.ready | moves(self.writes)
        m.d.comb += self.activity.eq(activity_of(working=working, blocked=may_start | self.writes.valid))
        return m

    def _beats(self, m: Module, beat: data.StructLayout) -> tuple[stream.Interface, stream.Interface, Value]:
        """The ends of the way into the unit, and whether it will have room for a beat that the next cycle brings."""
        if latencies_at(self.params.pipeline).blend_read == 1:
            rounded, beats = place_queue(m, "beats", SkidBuffer(beat.size), beat)
            return rounded, beats, named(m, "has_room", ~beats.valid | beats.ready)
        waiting = ShiftFifo(beat.size, ROUNDED_BEATS)
        rounded, beats = place_queue(m, "beats", waiting, beat)
        return rounded, beats, named(m, "has_room", ~waiting.filled[-1] & ~(waiting.filled[-2] & rounded.valid))

    def _place_in_row(self, beat: Value, is_last: Value) -> tuple[Value, Value]:
        """Which part of its row a beat is, and whether it is the row's last."""
        part = beat[: self.part_bits]
        return part, is_last | part.all() if len(part) == self.part_bits else is_last

    def _steps(self, m: Module) -> stream.Interface:
        """The stream of the commands' reads. The last of a mix says where its result goes."""
        params, bits = self.params, self.address_bits
        tags = record(part=self.part_bits, last_row=1, last_beat=1, is_query=1, last=1)
        layout = record(address=bits, tags=tags, ends_mix=1, mix=self.mix)
        inlet, steps = ahead(m, "steps", layout, pipelined=self.is_pipelined)
        command = self.commands.payload
        read = named(m, "read", moves(inlet))
        beat, last_beat = counter(m, "read_beat", params.beats, read)
        part, ends_row = self._place_in_row(beat, last_beat)
        has_query = flag(m, "has_query", ~self.commands.ready, read & last_beat)
        is_query = named(m, "is_query", command.opens & ~has_query)
        is_source = named(m, "is_source", ~is_query | ~command.sources.any())
        sources = loop(m, "sources", command.sources, read & last_beat & is_source)
        tokens = loop(m, "tokens", command.y, sources.ends)
        offset = stride(m, "source_offset", bits, command.row_step, read & ends_row & is_source, sources.ends)
        row = beat[self.part_bits :]
        address = Mux(is_query, command.query + row, command.first + offset + tokens.index)
        offer(m, inlet, self.commands.valid, address=address, ends_mix=last_beat & is_source & sources.is_last)
        drive(
            m,
            inlet.payload.tags,
            part=part,
            last_row=row == (params.width - 1) // ROW,
            last_beat=last_beat,
            is_query=is_query,
            last=sources.is_last & command.closes,
        )
        fields = {"row_step": command.row_step, "closes": command.closes, "ends_command": tokens.is_last}
        drive(m, inlet.payload.mix, address=command.result + tokens.index, **fields)
        m.d.comb += self.commands.ready.eq(tokens.ends)
        return steps

    def _round(self, m: Module, steps: stream.Interface, has_room: Value, rounded: stream.Interface) -> None:
        params, schedule = self.params, rounding_schedule(self.params.pipeline)
        stages = follow_reads(m, schedule, steps.ready, steps.payload.tags, has_room)
        rounder = RowRounder(schedule, self.floats, params.width, params.lanes, params.vector_bits)
        stages.place("rounder", rounder, row=self.reads.data, part=stages["part"], is_last=stages["last_row"])
        stages.enter("round")
        mantissas: Value = rounder.mantissas
        if live_bits := params.width % params.lanes * params.vector_bits:
            mantissas = Cat(mantissas[:live_bits], Mux(stages["last_beat"], 0, mantissas[live_bits:]))
        tags = {name: stages[name] for name in ("is_query", "last")}
        offer(m, rounded, stages.enable(), mantissas=mantissas, exponent=rounder.exponent, **tags)

    def _feed(self, m: Module, beats: stream.Interface, unit: AttnResEngine) -> None:
        """A query goes round once for each source. It enters only after the sources that need the old one."""
        params, beat = self.params, beats.payload
        query = Signal(len(beat.mantissas) + EXPONENT_BITS)
        word = named(m, "next_query", Mux(beat.is_query, Cat(beat.mantissas, beat.exponent), query))
        options = {"ports": params.memories_ports, "ends_in_register": self.is_pipelined}
        is_source = named(m, "has_source", beats.valid & ~beat.is_query)
        offer(m, unit.sources, is_source, mantissas=beat.mantissas, exponent=beat.exponent, last=beat.last)
        m.d.comb += [
            query.eq(delay_line(m, "queries", word, params.beats, named(m, "takes", moves(beats)), **options)),
            unit.queries.valid.eq(is_source),
            unit.queries.payload.eq(query),
            beats.ready.eq(beat.is_query | unit.sources.ready),
        ]

    def _written_beats(self, m: Module, mixes: stream.Interface) -> stream.Interface:
        """The stream of where each mix's beats go. A mix that is left open has one, which is not written."""
        layout = record(address=self.address_bits, part=self.part_bits, is_last=1, is_written=1, ends_command=1)
        inlet, places = ahead(m, "places", layout, pipelined=self.is_pipelined)
        mix = mixes.payload
        step = named(m, "places_beat", moves(inlet) & mix.closes)
        beat, last_beat = counter(m, "written_beat", self.params.beats, step)
        part, ends_row = self._place_in_row(beat, last_beat)
        offset = stride(m, "result_offset", self.address_bits, mix.row_step, step & ends_row, step & last_beat)
        ends_mix = named(m, "ends_mix", ~mix.closes | last_beat)
        fields = {"is_last": last_beat, "is_written": mix.closes, "ends_command": ends_mix & mix.ends_command}
        offer(m, inlet, mixes.valid, address=mix.address + offset, part=part, **fields)
        m.d.comb += mixes.ready.eq(inlet.ready & ends_mix)
        return places

    def _write(self, m: Module, results: stream.Interface, places: stream.Interface) -> None:
        """The last beat also writes the zeros that fill its row."""
        params, to = self.params, places.payload
        if self.is_pipelined:
            # The scratchpad answers too late to stop the unit in the same cycle.
            results = buffered(m, "held", SkidBuffer(len(Value.cast(results.payload))), results)
        mantissas, exponent = Value.cast(results.payload.mantissas), results.payload.exponent
        elements = as_elements(m, self.floats, mantissas, exponent, params.vector_bits)

        live = (params.width - 1) % ROW + 1
        row = named(m, "row", Cat(elements[at % params.lanes] for at in range(ROW)))
        strobes = Cat(to.part == at // params.lanes for at in range(ROW))
        if live < ROW:
            zeros = zero_element(self.floats).replicate(ROW - live)
            row = Cat(row[: -len(zeros)], Mux(to.is_last, zeros, row[-len(zeros) :]))
            strobes = Cat(strobes[:live], strobes[live:] | to.is_last.replicate(ROW - live))
        closes = named(m, "closes", places.valid & to.is_written)
        offer(m, self.writes, results.valid & closes, address=to.address, strobes=strobes, data=row)
        m.d.comb += [
            results.ready.eq(self.writes.ready & closes),
            places.ready.eq(~to.is_written | moves(self.writes)),
            self.finished.eq(moves(places) & to.ends_command),
        ]
        if hasattr(self, "saturates"):
            m.d.comb += self.saturates.eq(moves(self.writes) & to.is_last & results.payload.overflow)
