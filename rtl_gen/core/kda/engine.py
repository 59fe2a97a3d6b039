"""The KDA engine."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, flipped

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW, Recur
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div
from ....hw.formats.floats import FloatFormat
from ....hw.units.kda import KdaParams
from ...common.block import Block, counter, named, place, select, split
from ...common.records import drive, join, moves, offer, queue
from ...kda.core import KdaCore
from ..activity import activity_of
from ..loops import stride
from ..ports import ELEMENT_BITS, ReadPort, engine_ports, scratch_read, scratch_write, state_words
from ..results import SkidBuffer, as_elements, zero_element
from .gatherer import Gatherer
from .passes import ending_layout
from .states import StateMover


class KdaEngine(Block):
    """Runs `Recur` commands of up to `tokens` tokens. It has `states_in` and `states_out` only with `has_queues`.

    It gathers a token while the unit works on the one before, across heads and commands. `hw.core.kda_tokens` has the
    figures. If the engine is idle and a command is valid in cycle 0, the unit takes the first state word in cycle
    `gathering_cycles + 1`, and each further token of each head `cycles_per_token` later. A token's result is written,
    a row in each cycle, from `kda.latency` cycles after its first word. `finished` comes with the last write, after
    the state has gone to its sink. The command is taken with its last read.

    With no tokens, the first word moves in cycle 2, once the unit is empty, and then one in each cycle, or in every
    other if a head is one word. `finished` follows the last by a cycle.

    The engine is working in the cycles in which it reads a row or takes a state word.
    """

    commands: stream.Interface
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
    ) -> None:
        if kda.key_dim != kda.value_dim:
            raise ValueError(f"the core's KDA unit is square, not {kda.size_label}")
        self.kda, self.floats, self.widths = kda.replace(state="stream"), floats, widths
        self.tokens, self.kept_words, self.has_queues = tokens, kept_words, has_queues
        ports = engine_ports(Recur, widths, tokens)
        ports |= {"reads": Out(scratch_read(widths.address)), "writes": Out(scratch_write(widths.address))}
        ports |= {"states_in": In(state_words(kda)), "states_out": Out(state_words(kda))} if has_queues else {}
        super().__init__("kda_engine", (kda, floats, widths, tokens, kept_words, has_queues), ports)

    def build(self) -> Module:
        m, kda = Module(), self.kda
        unit = place(m, "unit", KdaCore(kda))
        gatherer = place(m, "gatherer", Gatherer(kda, self.floats, self.widths, self.tokens, self.kept_words))
        options = {"has_working_head": self.tokens > 1, "has_queues": self.has_queues}
        mover = place(m, "mover", StateMover(kda, self.widths.address, self.kept_words, **options))
        join(m, flipped(self.commands), gatherer.commands)
        join(m, gatherer.reads, flipped(self.reads))
        join(m, gatherer.passes, mover.passes)
        join(m, gatherer.tokens, unit.tokens)
        join(m, mover.old_words, unit.state_in)
        join(m, unit.state_out, mover.new_words)
        if self.has_queues:
            join(m, flipped(self.states_in), mover.states_in)
            join(m, mover.states_out, flipped(self.states_out))
        self._write(m, unit.outputs, mover.endings)
        m.d.comb += self.activity.eq(
            activity_of(
                working=mover.working | moves(self.reads),
                awaiting_memory=mover.awaiting_memory,
                blocked=self.reads.valid | self.writes.valid & ~self.writes.ready,
            )
        )
        return m

    def _write(self, m: Module, outputs: Any, ended: Any) -> None:
        kda, rows = self.kda, ceil_div(self.kda.value_dim, ROW)
        inlet, endings = queue(m, "endings", ending_layout(self.widths.address), 2)
        join(m, ended, flipped(inlet))
        block = Cat(outputs.payload.mantissas, outputs.payload.exponent)
        if rows > kda.words_per_column:
            # The unit would stop if its output waited for longer than the next head's first column takes.
            skid = place(m, "held", SkidBuffer(len(block)))
            drive(m, skid.inlet, valid=outputs.valid, payload=block)
            m.d.comb += outputs.ready.eq(skid.inlet.ready)
            outputs, block = skid.outlet, skid.outlet.payload

        to, written = endings.payload, named(m, "written", moves(self.writes))
        row, last_row = counter(m, "row", rows, written)
        offset = (
            stride(m, "row_offset", self.widths.address, to.row_step, written, written & last_row) if rows > 1 else 0
        )
        mantissas = named(m, "mantissas", select(split(block[:-EXPONENT_BITS], ROW * kda.vector_bits), row))
        elements = Cat(as_elements(m, self.floats, mantissas, block[-EXPONENT_BITS:], kda.vector_bits))
        if dead := -kda.value_dim % ROW:
            live_bits = (ROW - dead) * ELEMENT_BITS
            zeros = zero_element(self.floats).replicate(dead)
            elements = Cat(elements[:live_bits], Mux(last_row, zeros, elements[live_bits:]))
        steps = named(m, "steps", endings.valid & to.steps)
        offer(m, self.writes, outputs.valid & steps, address=to.result + offset, strobes=-1, data=elements)
        m.d.comb += [
            outputs.ready.eq(steps & self.writes.ready & last_row),
            endings.ready.eq(~to.steps | written & last_row),
            self.finished.eq(moves(endings) & to.ends_command),
        ]
