"""The AttnRes engine with its query."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import Out

from ...hw.core.chip_sizes import MIX_QUEUE_ROWS
from ...hw.core.isa import Source, Target
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div, ceil_log2
from ...hw.formats.floats import FIXED_BITS
from ..attnres.engine import AttnResEngine
from ..common.block import counter, is_any, named, place, select, split
from ..common.records import moves, offer, queue, record, tally
from ..common.sram import Sram
from .gearboxes import block_layout, rounded_block
from .links import UnitLink


class MixLink(UnitLink):
    """Cuts each source's rows into beats, and pairs them with the query, which is sent once for a whole mix."""

    is_full: Signal

    def __init__(self, machine: Machine) -> None:
        super().__init__("mix_link", machine, {"is_full": Out(1)})

    def build(self) -> Module:
        m, machine, params, sent = Module(), self.machine, self.machine.attnres, self.sent
        assert params
        engine, layout = place(m, "engine", AttnResEngine(params)), block_layout(machine.lanes, params.vector_bits)
        block = rounded_block(m, "input", machine, split(sent.fixed, FIXED_BITS), sent.top, params.vector_bits)
        block = named(m, "block", block)
        inlet, rows = queue(m, "source_rows", record(block=layout.size, last=1), MIX_QUEUE_ROWS)
        # The queue's own ready follows the engine's results, which follow the vector engine: that would be a loop.
        queued = tally(m, "queued", MIX_QUEUE_ROWS, moves(inlet), moves(rows))
        is_source = named(m, "is_source", is_any(sent.target, (Target.MIX_SOURCE, Target.MIX_LAST_SOURCE)))
        offer(m, inlet, self.sends & is_source, block=block, last=sent.target == Target.MIX_LAST_SOURCE)

        takes = named(m, "takes", moves(engine.sources))
        beat, last_beat = counter(m, "beat", params.beats, takes)
        per_row = machine.lanes // params.lanes
        part = named(m, "part", beat, range(per_row)) if per_row > 1 else Value.cast(0)
        next_beat = Mux(takes, Mux(last_beat, 0, beat + 1), beat)
        query = place(
            m,
            "query",
            Sram(ceil_div(params.width, machine.lanes), layout.size),
            we=self.sends & (sent.target == Target.MIX_QUERY),
            waddr=sent.row,
            wdata=block,
            re=1,
            raddr=next_beat.shift_right(ceil_log2(per_row)),
        )

        def this_beat(word: Value) -> dict[str, Value]:
            row: Any = data.View(layout, word[: layout.size])
            return {
                "mantissas": select(split(row.mantissas, params.lanes * params.vector_bits), part),
                "exponent": row.exponent,
            }

        offer(m, engine.sources, rows.valid, last=rows.payload.last, **this_beat(rows.payload.block))
        offer(m, engine.queries, rows.valid, **this_beat(query.rdata))
        beats, result = self.answer(m, Source.MIX, params.lanes, params.vector_bits), engine.results.payload
        offer(m, beats, engine.results.valid, mantissas=Value.cast(result.mantissas), exponent=result.exponent)
        m.d.comb += [
            rows.ready.eq(takes & (last_beat | (part == per_row - 1))),
            engine.results.ready.eq(beats.ready),
            self.is_full.eq(is_source & (queued == MIX_QUEUE_ROWS)),
            self.busy.eq(takes | moves(engine.results)),
        ]
        return m
