"""The KDA core with its heads' state in a macro."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream

from ...hw.formats.blocks import EXPONENT_BITS, EXPONENT_MIN
from ...hw.units.kda import KdaOp, KdaParams
from ..common.banked import BankedSram, can_read, sequential_sram
from ..common.block import Block, counter, flag, named, place, register, stream_ports
from ..common.fifo import RegisterFifo
from ..common.port_registers import inner_streams
from ..common.sram import Sram
from .core import KdaCore


class KdaUnit(Block):
    """Runs commands in order: step a head, clear it, save it to `state_out`, or load it from `state_in`.

    A command is read in place and taken when its last word has moved. Steps follow each other every
    `params.cycles_per_head` cycles. Reset clears every head. A head past the last reads as cleared and keeps nothing.
    """

    commands: stream.Interface
    state_in: stream.Interface
    state_out: stream.Interface
    outputs: stream.Interface

    def __init__(self, params: KdaParams) -> None:
        self.params, self.arithmetic = params.replace(state="sram"), params.arithmetic
        super().__init__("kda", self.params, stream_ports(self.params.streams))

    def build(self) -> Module:
        m, params = Module(), self.params
        commands, state_in, state_out, outputs = inner_streams(
            m, self, params.streams, registered=params.registered_ports
        )
        command = commands.payload
        words, word_bits = params.words_per_head, len(Value.cast(state_in.payload))
        core = place(m, "core", KdaCore(params.replace(registered_ports=False)))
        sram = place(m, "state", sequential_sram(params.heads * words, word_bits, params.memories_ports))
        wanted = named(m, "op", command.op, KdaOp)
        stepping, clearing, saving, loading = (
            named(m, f"is_{op.name.lower()}", commands.valid & (wanted == op)) for op in KdaOp
        )
        head_exists = named(m, "head_exists", command.head < params.heads)
        base = named(m, "base", Mux(head_exists, command.head * words, 0), sram.raddr.shape())

        # A word's last write is a whole head behind its next read, so fewer words than that may be in flight.
        in_flight = Signal(range(words + 1))
        read, load, all_read = sram.re, named(m, "load", state_in.valid & state_in.ready), Signal()
        word, last_word = counter(m, "word", words, read | load)
        fetched_room = Signal()
        fetched = flag(m, "fetched", read, fetched_room)
        done = named(m, "done", commands.valid & commands.ready)
        is_written = stepping & (in_flight != words) | saving & (in_flight == 0)
        may_read = named(m, "may_read", is_written & can_read(sram))
        m.d.sync += in_flight.eq(in_flight + (read & stepping) - core.state_out.valid)
        m.d.comb += [
            all_read.eq(flag(m, "reads_done", read & last_word, read | done)),
            fetched_room.eq(~fetched | Mux(saving, state_out.ready, core.state_in.ready)),
            read.eq(may_read & ~all_read & fetched_room),
            sram.raddr.eq(base + word),
            state_in.ready.eq(loading & (in_flight == 0)),
            commands.ready.eq(clearing | all_read & fetched_room | load & last_word),
        ]

        stored = self._stored_word(
            m, sram, command.head, done & (clearing | loading | stepping & command.commit), clearing
        )
        m.d.comb += [
            core.tokens.valid.eq(stepping),
            *(core.tokens.payload[field.name].eq(command[field.name]) for field in params.token_fields),
            core.state_in.valid.eq(fetched & stepping),
            core.state_in.payload.eq(stored),
            state_out.valid.eq(fetched & saving),
            state_out.payload.eq(stored),
            outputs.valid.eq(core.outputs.valid),
            outputs.payload.eq(core.outputs.payload),
            core.outputs.ready.eq(outputs.ready),
        ]

        # At most two steps are in flight, so this queue of their destinations is never found full.
        steps = place(m, "steps", RegisterFifo(len(base) + 1, depth=2))
        written, last_written = counter(m, "written", words, core.state_out.valid)
        destination = Value.cast(steps.outlet.payload)
        m.d.comb += [
            steps.inlet.valid.eq(read & stepping & (word == 0)),
            steps.inlet.payload.eq(Cat(base, command.commit & head_exists)),
            steps.outlet.ready.eq(core.state_out.valid & last_written),
            core.state_out.ready.eq(1),
            sram.we.eq(core.state_out.valid & destination[-1] | load & head_exists),
            sram.waddr.eq(Mux(core.state_out.valid, destination[:-1] + written, sram.raddr)),
            sram.wdata.eq(Mux(core.state_out.valid, core.state_out.payload, state_in.payload)),
        ]
        return m

    def _stored_word(self, m: Module, sram: Sram | BankedSram, head: Value, changed: Value, clearing: Value) -> Value:
        """The word just read. A flag per head stands for a cleared state, so clearing takes one cycle."""
        params = self.params
        holds_state = Signal(params.heads)
        this_head = named(m, "this_head", Const(1) << head, holds_state.shape())
        with m.If(changed):
            m.d.sync += holds_state.eq(Mux(clearing, holds_state & ~this_head, holds_state | this_head))
        is_real = register(m, "word_is_real", (holds_state & this_head).any(), sram.re)
        cleared = Cat(
            Const(0, params.lanes * params.state_bits),
            Const(EXPONENT_MIN, signed(EXPONENT_BITS)).replicate(params.columns),
        )
        return named(m, "stored", Mux(is_real, sram.rdata[: len(cleared)], cleared))
