"""The KDA core, through which a head's state streams."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream

from ...hw.units.kda import KdaParams
from ..common.block import Block, counter, flag, named, place, register, select, split, stream_ports
from ..common.fifo import RegisterFifo
from .collector import Collector
from .column import Column


class KdaCore(Block):
    """Updates one head per token, one state word per cycle, with no gap between heads.

    A token is read in place, and taken together with its head's last state word. A new word follows the old
    by `params.state_latency` cycles. To leave an update uncommitted, discard `state_out`.
    """

    tokens: stream.Interface
    state_in: stream.Interface
    state_out: stream.Interface
    outputs: stream.Interface

    def __init__(self, params: KdaParams) -> None:
        self.params, self.arithmetic = params.replace(state="stream"), params.arithmetic
        super().__init__("core", self.params, stream_ports(self.params.streams))

    def build(self) -> Module:
        m, params = Module(), self.params
        token: Any = self.tokens.payload
        columns = [place(m, f"column{index}", Column(params)) for index in range(params.columns)]
        # Decayed words wait here, with their part of k and q, until their column's correction is known.
        vector_bits = params.key_lanes * params.vector_bits
        queue = RegisterFifo(params.lanes * params.decayed_bits + 2 * vector_bits, params.words_per_column + 1)
        place(m, "queue", queue)

        decay, correct, update = Signal(), Signal(), Signal()
        word, column_ends = counter(m, "decay_word", params.words_per_column, decay)
        group, last_group = counter(m, "decay_group", params.column_groups, decay & column_ends)
        update_word, update_ends = counter(m, "update_word", params.words_per_column, update)
        predicted = flag(m, "predicted", decay & column_ends, decay | correct)
        corrected = flag(m, "corrected", correct, correct | update & update_ends)
        can_decay = named(m, "can_decay", queue.inlet.ready & (~predicted | correct))
        m.d.comb += [
            decay.eq(can_decay & self.tokens.valid & self.state_in.valid),
            correct.eq(predicted & (~corrected | update & update_ends)),
            update.eq(corrected & self._send(m, columns, update, update_ends)),
            self.state_in.ready.eq(can_decay & self.tokens.valid),
            self.tokens.ready.eq(can_decay & self.state_in.valid & column_ends & last_group),
        ]

        def part(name: str, bits: int, index: Value) -> Signal:
            return named(m, f"{name}_part", select(split(token[name], bits), index))

        alpha = part("alpha", params.key_lanes * params.state_bits, word)
        k, q = part("k", vector_bits, word), part("q", vector_bits, word)
        v = split(part("v", params.columns * params.vector_bits, group), params.vector_bits)
        m.d.comb += [
            queue.inlet.valid.eq(decay),
            queue.inlet.payload.eq(Cat(k, q, *(column.decayed for column in columns))),
            queue.outlet.ready.eq(update),
        ]

        queued = Value.cast(queue.outlet.payload)
        read_exponent = token.q_exponent
        for stage, enable in (("predicted", decay), ("corrected", correct), ("updated", update)):
            read_exponent = register(m, f"{stage}_q_exponent", read_exponent, enable)
        shared = {
            "decay": decay,
            "decay_first": word == 0,
            "alpha": alpha,
            "k": k,
            "correct": correct,
            **{
                name: register(m, f"predicted_{name}", token[name], decay)
                for name in ("v_exponent", "k_exponent", "beta")
            },
            "update": update,
            "update_first": update_word == 0,
            "queued_k": queued[:vector_bits],
            "queued_q": queued[vector_bits : 2 * vector_bits],
            "read_exponent": read_exponent,
        }
        for index, column in enumerate(columns):
            own = {
                "old_word": self.state_in.payload.mantissas[index],
                "old_exponent": self.state_in.payload.exponents[index],
                "v": v[index],
                "queued_decayed": split(queued[2 * vector_bits :], len(column.decayed))[index],
            }
            m.d.comb += [getattr(column, port).eq(value) for port, value in (shared | own).items()]
        return m

    def _send(self, m: Module, columns: list[Column], update: Value, update_ends: Value) -> Value:
        """Drives both output streams. Returns whether they have room for another word."""
        collect = Signal()
        read_done = flag(m, "read_done", update & update_ends, update | collect)
        collector = place(
            m,
            "collector",
            Collector(self.params),
            store=collect,
            halves=Cat(column.read_halves for column in columns),
            tops=Cat(column.read_top for column in columns),
            state_overflow=Cat(column.overflow for column in columns).any(),
        )
        word_room = named(m, "word_room", ~self.state_out.valid | self.state_out.ready)
        output_room = named(m, "output_room", ~self.outputs.valid | self.outputs.ready)
        m.d.comb += [
            collect.eq(read_done & output_room),
            self.state_out.valid.eq(flag(m, "word_valid", update, word_room)),
            self.state_out.payload.mantissas.eq(Cat(column.new_word for column in columns)),
            self.state_out.payload.exponents.eq(Cat(column.new_exponent for column in columns)),
            self.outputs.valid.eq(flag(m, "output_valid", collect & collector.last, output_room)),
            self.outputs.payload.eq(Cat(collector.mantissas, collector.exponent, collector.overflow)),
        ]
        return word_room & (~read_done | output_room)
