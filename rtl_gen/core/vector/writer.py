"""Where a finished beat goes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ....hw.core.instructions import REDUCTIONS, ROW, Target
from ....hw.formats.blocks import EXPONENT_BITS
from ....hw.formats.floats import FIXED_BITS
from ....hw.formats.weights import CODE_BITS
from ...common.block import Block, is_any, named, place, resized, split
from ...common.records import offer
from ...common.scaling import round_last_bit
from ..numbers import EXPONENT, constant
from ..ports import ELEMENT_BITS, activation_write, scratch_write, window_write
from .beats import finish_layout, spread
from .finisher import INTEGER_FINISHES
from .fp8_rounder import Fp8Rounder
from .params import VectorParams
from .walker import ARRAY_TARGETS


def write_ports(params: VectorParams) -> dict[str, wiring.Member]:
    address = params.widths.address
    ports = {"write": Out(scratch_write(address)), "activations": Out(activation_write(address, params.mac))}
    return ports | ({"window": Out(window_write(address, params.cache_passes))} if params.writes_window else {})


class Writer(Block):
    """Writes a beat's `words` to the scratchpad, or gathers its `fixed` values into a row for the matrix engine.

    A beat per cycle. Each write is made in the cycle of its last beat, and must be taken.
    """

    valid: Signal
    beat: data.View
    words: Signal
    fixed: Signal
    top: Signal
    write: stream.Interface
    activations: stream.Interface
    window: stream.Interface

    def __init__(self, params: VectorParams) -> None:
        self.params, lanes = params, In(params.lanes * FIXED_BITS)
        ports = {"valid": In(1), "beat": In(finish_layout(params)), "words": lanes, "fixed": lanes, "top": In(EXPONENT)}
        super().__init__("vector_writer", params, ports | write_ports(params))

    def build(self) -> Module:
        m, params, beat = Module(), self.params, self.beat
        self._write_scratchpad(m)

        bits, channel_bits = params.mac.activation_bits, params.cache_passes * CODE_BITS
        fixed, closes = split(self.fixed, FIXED_BITS), named(m, "closes", self.valid & beat.closes_row)
        mantissas = [round_last_bit(m, f"mantissa{at}", x[-bits - 1 :].as_signed()) for at, x in enumerate(fixed)]
        channels = [x[:channel_bits] for x in fixed]
        to_window = named(m, "to_window", beat.target == Target.WINDOW)
        if params.parts > 1:
            both = [Mux(to_window, x, y.as_unsigned()) for x, y in zip(channels, mantissas, strict=True)]
            mantissas = channels = self._gathered(m, both if params.writes_window else mantissas)
        if params.writes_window:
            row = Cat(x[:channel_bits] for x in channels)
            offer(m, self.window, closes & to_window, line=beat.address, bank=beat.lane, channels=row)

        block = named(m, "block_mantissas", Cat(x[:bits] for x in mantissas))
        exponent = named(m, "block_exponent", resized(self.top + (params.floats.bits - bits), EXPONENT_BITS))
        if params.mxfp8:
            rounder = place(m, "fp8_rounder", Fp8Rounder(bits), mantissas=block, exponent=exponent)
            block, exponent = Mux(beat.mxfp8, rounder.rounded, block), Mux(beat.mxfp8, rounder.new_exponent, exponent)
        where = {"line": beat.address, "lane": beat.batch_lane, "segment": beat.segment}
        offer(
            m,
            self.activations,
            closes & is_any(beat.target, ARRAY_TARGETS),
            mantissas=block,
            exponent=exponent,
            **where,
        )
        return m

    def _write_scratchpad(self, m: Module) -> None:
        params, beat = self.params, self.beat
        reduces = named(m, "reduces", is_any(beat.finish, REDUCTIONS))
        zero = resized(Mux(is_any(beat.finish, INTEGER_FINISHES), 0, constant(params.floats, 0)), ELEMENT_BITS)
        later = (
            Mux(reduces | (beat.part == at), self.words, zero.replicate(params.lanes)) for at in range(1, params.parts)
        )
        strobes = Mux(reduces, (1 << beat.lane)[:ROW], spread(beat.written_parts, params.lanes))
        writes = self.valid & beat.written_parts.any()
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
