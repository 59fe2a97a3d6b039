"""Where a finished beat goes."""

from dataclasses import replace
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import REDUCTIONS, ROW, Target
from ....hw.formats.blocks import EXPONENT_BITS
from ....hw.formats.floats import FIXED_BITS
from ....hw.formats.weights import CODE_BITS
from ...common.block import flag, is_any, named, place, resized, split
from ...common.records import offer
from ...common.scaling import round_last_bit
from ...common.stages import StagedBlock, Stages
from ..numbers import EXPONENT, constant
from ..ports import ELEMENT_BITS, activation_write, scratch_write, window_write
from .beats import ARRAY_TARGETS, finish_layout, spread
from .finisher import INTEGER_FINISHES
from .fp8_rounder import Fp8Rounder
from .params import VectorParams


def write_ports(params: VectorParams) -> dict[str, wiring.Member]:
    address = params.widths.address
    ports = {"write": Out(scratch_write(address)), "activations": Out(activation_write(address, params.mac))}
    return ports | ({"window": Out(window_write(address, params.cache_passes))} if params.writes_window else {})


class Writer(StagedBlock):
    """Writes a beat's `words` to the scratchpad, or gathers its `unfinished` integers into a row for the matrix engine.

    A beat per cycle, whose `words` come in the last step and all else in the first. Only rounding to MXFP8 needs stages
    between those. Each write is made with its last beat, and must be taken.
    """

    valid: Signal
    beat: data.View
    words: Signal
    unfinished: Signal
    top: Signal
    write: stream.Interface
    activations: stream.Interface
    window: stream.Interface

    def __init__(self, params: VectorParams) -> None:
        self.params, schedule = params, params.schedules.fp8
        ports = {"valid": In(1), "beat": In(finish_layout(params)), "top": In(EXPONENT)}
        ports |= dict.fromkeys(("words", "unfinished"), In(params.lanes * FIXED_BITS)) | write_ports(params)
        cuts = tuple(cut for cut in schedule.cuts if cut != "start" and params.mxfp8)
        super().__init__("vector_writer", params, replace(schedule, cuts=cuts), ports)

    def build(self) -> Module:
        m, params, valid = Module(), self.params, self.valid
        stages = self.stages(m, "round")
        stages["beat"] = Value.cast(self.beat)
        self._round(stages)
        for cut in self.schedule.cuts:
            valid = flag(m, f"valid_after_{cut}", valid, 1)
        stages.enter("write")
        beat = data.View(self.beat.shape(), stages["beat"])
        self._write_scratchpad(m, valid, beat)

        closes = named(m, "closes", valid & beat.closes_row)
        if params.writes_window:
            to_window = closes & (beat.target == Target.WINDOW)
            offer(m, self.window, to_window, line=beat.address, bank=beat.lane, channels=stages["channels"])
        block = {"mantissas": stages["mantissas"], "exponent": stages["exponent"]}
        if params.mxfp8:
            block = {name: Mux(beat.mxfp8, stages[f"fp8_{name}"], value) for name, value in block.items()}
        where = {"line": beat.address, "lane": beat.batch_lane, "segment": beat.segment}
        offer(m, self.activations, closes & is_any(beat.target, ARRAY_TARGETS), **block, **where)
        return m

    def _round(self, stages: Stages) -> None:
        """Makes the row's `channels` for the window, and its `mantissas` and `exponent` for the array."""
        m, params = stages.m, self.params
        bits, channel_bits = params.mac.activation_bits, params.cache_passes * CODE_BITS
        fixed = split(self.unfinished, FIXED_BITS)
        mantissas = [round_last_bit(m, f"mantissa{at}", x[-bits - 1 :].as_signed()) for at, x in enumerate(fixed)]
        channels = [x[:channel_bits] for x in fixed]
        if params.parts > 1:
            to_window = named(m, "to_window", self.beat.target == Target.WINDOW)
            both = [Mux(to_window, x, y.as_unsigned()) for x, y in zip(channels, mantissas, strict=True)]
            mantissas = channels = self._gathered(m, both if params.writes_window else mantissas)
        stages.make(channels=Cat(x[:channel_bits] for x in channels), mantissas=Cat(x[:bits] for x in mantissas))
        stages["exponent"] = resized(self.top + (params.floats.bits - bits), EXPONENT_BITS)
        if params.mxfp8:
            stages.enter("size")
            rounder = Fp8Rounder(bits, self.schedule)
            place(m, "fp8_rounder", rounder, mantissas=stages["mantissas"], exponent=stages["exponent"])
            stages.enter("sign")
            stages.make(fp8_mantissas=rounder.rounded, fp8_exponent=rounder.new_exponent)

    def _write_scratchpad(self, m: Module, valid: Value, beat: data.View) -> None:
        params = self.params
        reduces = named(m, "reduces", is_any(beat.finish, REDUCTIONS))
        zero = resized(Mux(is_any(beat.finish, INTEGER_FINISHES), 0, constant(params.floats, 0)), ELEMENT_BITS)
        later = (
            Mux(reduces | (beat.part == at), self.words, zero.replicate(params.lanes)) for at in range(1, params.parts)
        )
        strobes = Mux(reduces, (1 << beat.lane)[:ROW], spread(beat.written_parts, params.lanes))
        writes = valid & beat.written_parts.any()
        offer(m, self.write, writes, address=beat.address, strobes=strobes, data=Cat(self.words, *later))

    def _gathered(self, m: Module, lanes: list[Any]) -> list[Value]:
        """The row's earlier parts, then this beat's, then zeros."""
        part, row = self.beat.part, []
        current = named(m, "current_part", Cat(lanes))
        for at in range(self.params.parts):
            value = Mux(part == at, current, 0)
            if at < self.params.parts - 1:
                held = Signal(len(current), name=f"held_part{at}", reset_less=True)
                value = named(m, f"part{at}", Mux(~self.valid | (part > at), held, value))
                m.d.sync += held.eq(value)
            row += split(value, len(lanes[0]))
        return row
