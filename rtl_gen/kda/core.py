"""The KDA core, through which a head's state streams."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream

from ...hw.units.kda import KdaParams
from ..common.block import Block, counter, flag, named, place, select, split, stream_ports
from ..common.fifo import RegisterFifo
from ..common.pacing import PacedStages
from ..common.port_registers import inner_streams
from .collector import Collector
from .column import SHARED_INPUTS, Column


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
        tokens, state_in, state_out, outputs = inner_streams(
            m, self, params.streams, registered=params.registered_ports
        )
        stages, decayed_bits = PacedStages(m, params.schedule), params.key_lanes * params.decayed_bits
        v, head_ends = self._take(stages, tokens.payload)
        operands = self._queue_operands(stages)
        # Decayed words wait here until their column's correction is known.
        words = place(m, "decayed_words", RegisterFifo(params.columns * decayed_bits, params.decayed_queue_depth))

        shared, columns = {name: stages.at(step, name) for name, step in SHARED_INPUTS.items()}, []
        for index, queued in enumerate(split(words.outlet.payload, decayed_bits)):
            old = {"old_word": state_in.payload.mantissas[index], "old_exponent": state_in.payload.exponents[index]}
            columns.append(
                stages.place(f"column{index}", Column(params), **shared, **old, v=v[index], queued_decayed=queued)
            )
        collector = stages.place(
            "collector",
            Collector(params),
            halves=Cat(column.read_halves for column in columns),
            tops=Cat(column.read_top for column in columns),
            state_overflow=Cat(column.overflow for column in columns).any(),
        )

        word_room = named(m, "word_room", ~state_out.valid | state_out.ready)
        ready, has_output = stages.pace(
            tokens.valid & state_in.valid,
            outputs.ready,
            needs={"take": operands, "predict_rows": words.inlet.ready, "round": word_room},
            passes={
                "predict_sum_total": stages.at("predict_sum_total", "decay_ends"),
                "read_sum_total": stages.at("read_sum_total", "update_ends"),
                "store": collector.last,
            },
            finishes={"dequeue": stages.at("dequeue", "update_ends")},
        )
        m.d.comb += [
            state_in.ready.eq(ready & tokens.valid),
            tokens.ready.eq(ready & state_in.valid & head_ends),
            words.inlet.valid.eq(stages.enable("predict_rows")),
            words.inlet.payload.eq(Cat(column.decayed for column in columns)),
            words.outlet.ready.eq(stages.enable("dequeue")),
            state_out.valid.eq(flag(m, "word_valid", stages.enable("round"), word_room)),
            state_out.payload.mantissas.eq(Cat(column.new_word for column in columns)),
            state_out.payload.exponents.eq(Cat(column.new_exponent for column in columns)),
            outputs.valid.eq(has_output),
            outputs.payload.eq(Cat(collector.mantissas, collector.exponent, collector.overflow)),
        ]
        return m

    def _take(self, stages: PacedStages, token: data.View) -> tuple[list[Value], Value]:
        """Picks the token's part for the next word. Returns each column's v, and whether the word ends its head."""
        m, params, take = stages.m, self.params, stages.enable("take")
        word, column_ends = counter(m, "decay_word", params.words_per_column, take)
        group, last_group = counter(m, "decay_group", params.column_groups, take & column_ends)

        def part(name: str, bits: int, index: Value) -> Signal:
            return named(m, f"{name}_part", select(split(token[name], bits), index))

        stages.make(
            alpha=part("alpha", params.key_lanes * params.state_bits, word),
            **{name: part(name, params.key_lanes * params.vector_bits, word) for name in "kq"},
            **{name: token[name] for name in ("v_exponent", "k_exponent", "q_exponent", "beta")},
            decay_first=word == 0,
            decay_ends=column_ends,
            first_group=group == 0,
        )
        v = part("v", params.columns * params.vector_bits, group)
        return split(v, params.vector_bits), column_ends & last_group

    def _queue_operands(self, stages: PacedStages) -> Value:
        """Keeps k and q from `take` until `dequeue`. Returns whether there is room for the next word's."""
        m, params, update = stages.m, self.params, stages.enable("dequeue")
        operands = Cat(stages["k"], stages["q"])
        is_new = is_spent = Value.cast(1)
        if params.words_per_column == 1:
            # All words of a head then share one entry.
            is_new, is_spent = stages["first_group"], counter(m, "update_group", params.column_groups, update)[1]
        queue = place(m, "operands", RegisterFifo(len(operands), params.operand_queue_depth))
        m.d.comb += [
            queue.inlet.valid.eq(stages.enable("take") & is_new),
            queue.inlet.payload.eq(operands),
            queue.outlet.ready.eq(update & is_spent),
        ]
        stages.enter("dequeue")
        word, column_ends = counter(m, "update_word", params.words_per_column, update)
        k, q = split(queue.outlet.payload, len(operands) // 2)
        stages.make(queued_k=k, queued_q=q, update_first=word == 0, update_ends=column_ends)
        return queue.inlet.ready | ~is_new
