"""The KDA unit with its input queues."""

from typing import Any

from amaranth import Cat, Module, Mux, Value

from ...hw.core.isa import KDA_TARGETS, Source, Target
from ...hw.core.machine import Machine
from ...hw.formats.floats import FIXED_BITS, FRACTION_POINT
from ...hw.units.kda import KdaOp
from ..common.block import counter, named, place, split
from ..common.records import link, moves, offer, queue, record, stream_in, stream_out
from ..fetch.word_queues import state_layout
from ..kda.core import KdaCore
from ..kda.unit import KdaUnit
from .gearboxes import RowJoiner, block_layout, rounded_block
from .links import UnitLink


class KdaLink(UnitLink):
    """Steps the next head as soon as its five inputs are there. Heads take turns in a fixed order.

    Each queue holds a whole layer's heads, so the vector engine never has to wait for room. On a streaming chip it
    holds the heads that are prepared together, and their state passes through from `states` to `new_states`.
    """

    states: Any
    new_states: Any

    def __init__(self, machine: Machine) -> None:
        word = state_layout(machine)
        ports = {"states": stream_in(word), "new_states": stream_out(word)} if machine.streams else {}
        super().__init__("kda_link", machine, ports)

    def build(self) -> Module:
        m, machine, params = Module(), self.machine, self.machine.kda
        assert params
        unit, size = place(m, "unit", KdaCore(params) if machine.streams else KdaUnit(params)), params.key_dim
        commands = unit.tokens if isinstance(unit, KdaCore) else unit.commands
        fraction_bits = params.state_bits + FIXED_BITS - FRACTION_POINT
        bits = max(params.vector_bits + 1, fraction_bits)
        joiner = place(m, "joiner", RowJoiner(machine, size, size, bits), enable=self.sends, sent=self.sent)
        integers = split(joiner.integers, bits)
        block = named(
            m, "block", rounded_block(m, "input", machine, integers, joiner.tops.as_signed(), params.vector_bits)
        )

        def fraction(integer: Value) -> Value:
            """One itself becomes the largest code."""
            kept = integer[-fraction_bits:]
            return Mux(kept[-1], 0, kept[:-2] | kept[-2].replicate(params.state_bits))

        alpha = named(m, "fractions", Cat(map(fraction, integers)))
        inputs = {Target.KDA_ALPHA: alpha, Target.KDA_BETA: alpha[: params.state_bits]}
        outlets = []
        for target in KDA_TARGETS:
            word = inputs.get(target, block)
            inlet, outlet = queue(m, target.name.lower(), record(word=len(word)), machine.kda_queue, in_macro=True)
            offer(m, inlet, self.sends & (self.sent.target == target) & self.sent.last_row, word=word)
            m.d.comb += outlet.ready.eq(moves(commands))
            outlets.append(outlet)

        has_inputs = Cat(each.valid for each in outlets).all()
        if machine.streams:
            m.d.comb += commands.valid.eq(has_inputs)
            link(m, self.states, unit.state_in)
            link(m, unit.state_out, self.new_states)
        else:
            head = counter(m, "head", params.heads, moves(commands))[0]
            offer(m, commands, has_inputs, op=KdaOp.STEP, head=head, commit=1)
        token = Cat(commands.payload[field.name] for field in params.token_fields)
        beats = self.answer(m, Source.KDA, max(size, machine.lanes), params.vector_bits)
        # The unit rounds its output after its last register, which would lengthen the vector engine's first stage.
        finished, outputs = queue(m, "read_out", block_layout(size, params.vector_bits), 1)
        result = unit.outputs.payload
        offer(m, finished, unit.outputs.valid, mantissas=Value.cast(result.mantissas), exponent=result.exponent)
        offer(m, beats, outputs.valid, mantissas=outputs.payload.mantissas, exponent=outputs.payload.exponent)
        m.d.comb += [
            token.eq(Cat(each.payload for each in outlets)),
            unit.outputs.ready.eq(finished.ready),
            outputs.ready.eq(beats.ready),
            self.busy.eq(commands.valid),
        ]
        return m
