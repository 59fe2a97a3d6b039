"""The KDA engine."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, flipped

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW, Recur
from ....hw.core.latencies import is_pipelined
from ....hw.formats.blocks import ceil_div, ceil_log2
from ....hw.formats.floats import FloatFormat
from ....hw.units.kda import KdaParams
from ...common.block import Block, counter, named, place, select, split
from ...common.fifo import ShiftFifo, SkidBuffer
from ...common.records import join, moves, offer, queue, record
from ...kda.core import KdaCore
from ..activity import activity_of
from ..leading import ahead
from ..loops import stride
from ..ports import ELEMENT_BITS, ReadPort, engine_ports, scratch_read, scratch_write, state_words
from ..results import as_elements, buffered, zero_element
from .gatherer import Gatherer
from .passes import ending_layout
from .states import StateMover


class KdaEngine(Block):
    """Runs `Recur` commands of up to `tokens` tokens. It has `states_in` and `states_out` only with `has_queues`.

    It gathers a token while the unit works on the one before, across heads and commands. `hw.core.kda_tokens` has the
    figures. If the engine is idle and a command is valid in cycle 0, the unit takes the first state word in cycle
    `gathering_cycles - 1 + kda_read`, and each further token of each head `cycles_per_token` later. A token's result
    is written, a row in each cycle, from `kda.latency + kda_write` cycles after its first word. `finished` comes with
    the last write, after the state has gone to its sink. The command is taken with its last read.

    With no tokens, the first word moves in cycle `kda_fetch`, once the unit is empty, and then one in each cycle, or
    in every other if a head is one word. `finished` follows the last by `1 + kda_write`.

    With a pipelined unit the engine leads by a cycle, and all this holds for its permits.

    The engine is working in the cycles in which it reads a row or takes a state word.
    """

    commands: stream.Interface
    permits: stream.Interface
    finished: Signal
    activity: Signal
    reads: ReadPort
    writes: stream.Interface
    states_in: stream.Interface
    states_out: stream.Interface

    def __init__(
        self,
        kda: KdaParams,
        floats: FloatFormat,
        widths: FieldWidths,
        *,
        tokens: int,
        kept_words: int,
        has_queues: bool,
        memory_ports: int = 2,
    ) -> None:
        if kda.key_dim != kda.value_dim:
            raise ValueError(f"the core's KDA unit is square, not {kda.size_label}")
        self.kda, self.floats, self.widths = kda.replace(state="stream"), floats, widths
        self.tokens, self.kept_words, self.has_queues = tokens, kept_words, has_queues
        self.memory_ports, self.is_pipelined = memory_ports, is_pipelined(kda.pipeline)
        ports = engine_ports(Recur, widths, tokens, leads=self.is_pipelined)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        ports |= {"states_in": In(state_words(kda)), "states_out": Out(state_words(kda))} if has_queues else {}
        super().__init__("kda_engine", (kda, floats, widths, tokens, kept_words, has_queues, memory_ports), ports)

    def build(self) -> Module:
        m, kda = Module(), self.kda
        unit = place(m, "unit", KdaCore(kda))
        gatherer = place(m, "gatherer", Gatherer(kda, self.floats, self.widths, self.tokens, self.kept_words))
        options = {"has_working_head": self.tokens > 1, "has_queues": self.has_queues}
        mover = place(m, "mover", StateMover(kda, self.widths.address, self.kept_words, self.memory_ports, **options))
        join(m, flipped(self.commands), gatherer.commands)
        if self.is_pipelined:
            join(m, flipped(self.permits), gatherer.permits)
        join(m, gatherer.reads, flipped(self.reads))
        join(m, gatherer.passes, mover.passes)
        join(m, gatherer.tokens, unit.tokens)
        join(m, mover.old_words, unit.state_in)
        join(m, unit.state_out, mover.new_words)
        if self.has_queues:
            join(m, flipped(self.states_in), mover.states_in)
            join(m, mover.states_out, flipped(self.states_out))
        self._write(m, unit.outputs, self._rows(m, mover.endings))
        m.d.comb += self.activity.eq(
            activity_of(
                working=mover.working | moves(self.reads),
                awaiting_memory=mover.awaiting_memory,
                blocked=self.reads.valid | self.writes.valid & ~self.writes.ready,
            )
        )
        return m

    def _rows(self, m: Module, ended: stream.Interface) -> stream.Interface:
        """The stream of each pass's rows of results. A pass with no token has one, which is not written."""
        bits, rows = self.widths.address, ceil_div(self.kda.value_dim, ROW)
        inlet, endings = queue(m, "endings", ending_layout(bits), 2)
        join(m, ended, flipped(inlet))
        layout = record(address=bits, row=ceil_log2(rows), is_last=1, is_written=1, ends_command=1)
        walked, places = ahead(m, "places", layout, pipelined=self.is_pipelined)
        to = endings.payload
        step = named(m, "places_row", moves(walked) & to.steps)
        row, last_row = counter(m, "row", rows, step)
        offset = stride(m, "row_offset", bits, to.row_step, step, step & last_row) if rows > 1 else 0
        ends_pass = named(m, "ends_pass", ~to.steps | last_row)
        fields = {"is_last": last_row, "is_written": to.steps, "ends_command": ends_pass & to.ends_command}
        offer(m, walked, endings.valid, address=to.result + offset, row=row, **fields)
        m.d.comb += endings.ready.eq(walked.ready & ends_pass)
        return places

    def _write(self, m: Module, outputs: stream.Interface, places: stream.Interface) -> None:
        kda, to, width = self.kda, places.payload, len(Value.cast(outputs.payload))
        if self.is_pipelined:
            # The unit's last stage fills its cycle.
            outputs = buffered(m, "held", ShiftFifo(width, 1), outputs)
        elif ceil_div(kda.value_dim, ROW) > kda.words_per_column:
            # The unit would stop if its output waited for longer than the next head's first column takes.
            outputs = buffered(m, "held", SkidBuffer(width), outputs)

        mantissas = named(m, "mantissas", select(split(outputs.payload.mantissas, ROW * kda.vector_bits), to.row))
        elements = Cat(as_elements(m, self.floats, mantissas, outputs.payload.exponent, kda.vector_bits))
        if dead := -kda.value_dim % ROW:
            live_bits = (ROW - dead) * ELEMENT_BITS
            zeros = zero_element(self.floats).replicate(dead)
            elements = Cat(elements[:live_bits], Mux(to.is_last, zeros, elements[live_bits:]))
        is_due = named(m, "is_due", places.valid & to.is_written)
        offer(m, self.writes, outputs.valid & is_due, address=to.address, strobes=-1, data=elements)
        m.d.comb += [
            outputs.ready.eq(is_due & self.writes.ready & to.is_last),
            places.ready.eq(~to.is_written | moves(self.writes)),
            self.finished.eq(moves(places) & to.ends_command),
        ]
