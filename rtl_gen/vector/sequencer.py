"""The vector thread."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value

from ...hw.core.chip_sizes import row_address_bits
from ...hw.core.isa import PARAMETER_ROWS_PER_WORD, REDUCTIONS, Grows, Packing, Source, Start, Target
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_log2
from ..common.block import Block, is_any, named, place
from ..common.records import drive, moves, offer, stream_out
from ..common.rom import Program, Rom
from .beats import beat_layout, goes_to_array, program_inlets


class VectorSequencer(Block):
    """Unrolls each instruction into a beat per row, and starts the program again for each position.

    A streaming chip's instructions come from the fetch thread, which also says how many positions each window has.
    A beat per cycle, with no gap between instructions that are there.
    """

    beats: Any
    instructions: Any
    windows: Any

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {"beats": stream_out(beat_layout(machine)), **program_inlets(machine)}
        super().__init__("vector_sequencer", machine, ports)

    def build(self) -> Module:
        m, machine, beat = Module(), self.machine, self.beats.payload
        lane_bits = ceil_log2(machine.lanes)
        done = Signal()
        i, valid, step, position = (self._streamed if machine.streams else self._stored)(m, done)
        row, repeat = Signal(len(beat.row)), Signal(len(i.repeats))
        length = Mux(i.grows == Grows.LENGTH, position + 1, i.length)
        remaining = named(m, "remaining", length - row.shift_left(lane_bits))
        last_row = named(m, "last_row", remaining <= machine.lanes)
        last_repeat = named(m, "last_repeat", repeat == Mux(i.grows == Grows.REPEATS, position, i.repeats - 1))
        repeat_ends = named(m, "repeat_ends", moves(self.beats) & last_row)
        m.d.comb += done.eq(repeat_ends & last_repeat)
        with m.If(moves(self.beats)):
            m.d.sync += row.eq(Mux(last_row, 0, row + 1))

        def strode(name: str, stride: Value, offset: Signal | None = None) -> Signal:
            """The strides of the repeats so far."""
            offset = Signal(row_address_bits(machine) + lane_bits, name=name) if offset is None else offset
            with m.If(repeat_ends):
                m.d.sync += offset.eq(Mux(last_repeat, 0, offset + stride))
            return offset

        strode("repeat", Const(1), repeat)
        cache_rows = machine.depths.cache_per_position
        starting = (i.start == Start.FIRST_REPEAT) & (repeat == 0) | (i.start == Start.FIRST_POSITION) & (position == 0)
        for name in "abc":
            source = named(
                m, f"{name}_from", Mux(starting, Source.ZERO, i.c_source) if name == "c" else i[f"{name}_source"]
            )
            stride = Mux(source == Source.CACHE, cache_rows, i.a_stride) if name == "a" else i[f"{name}_stride"]
            start = named(m, f"{name}_start", i[f"{name}_address"] + strode(f"{name}_offset", stride))
            woven = (source == Source.PARAMETER) & (i.packing == Packing.INTERLEAVED)
            fields = {
                "source": source,
                "address": Mux(
                    i[f"{name}_scalar"], start[lane_bits:], start + Mux(woven, row * PARAMETER_ROWS_PER_WORD, row)
                ),
                "lane": start[:lane_bits],
                "scalar": i[f"{name}_scalar"] | (source == Source.ZERO),
            }
            drive(m, beat, **{f"{name}_{field}": value for field, value in fields.items()})

        rows_per_word = ceil_log2(machine.params.mac_rows // machine.lanes)
        within = Mux(goes_to_array(machine, i.target), row.shift_right(rows_per_word), row)
        if machine.streams:
            constants = i.b_address, i.c_address
            within += strode("offset", Mux(i.target == Target.CACHE, cache_rows, i.stride))
        else:
            pool = Rom("constants", [machine.floats.pack(*each) for each in machine.constants], machine.floats.width)
            place(m, "constants", pool, raddr1=i.b_address, raddr2=i.c_address)
            constants = pool.rdata1, pool.rdata2
            within += Mux(i.target == Target.CACHE, position * cache_rows, strode("offset", i.stride))
        offer(
            m,
            self.beats,
            valid,
            step=step,
            row=row,
            live=Mux(last_row, remaining, machine.lanes),
            last_row=last_row,
            address=i.address + Mux(is_any(i.finish, REDUCTIONS), repeat.shift_right(lane_bits), within),
            lane=repeat,
            b_constant=constants[0],
            c_constant=constants[1],
            waits=i.waits & (row == 0) & (repeat == 0),
            **{
                name: i[name]
                for name in ("finish", "target", "point", "subtract", "packing", "parameter_point", "slide")
            },
        )
        return m

    def _stored(self, m: Module, done: Value) -> tuple[Any, Value, Value, Value]:
        """The instruction, whether it is there, its number, and the last position that it may read."""
        machine = self.machine
        program = place(m, "instructions", Program("vector_program", machine.vector_code), destination=0, done=done)
        i, position = program.instruction, Signal(range(machine.positions + 1))
        m.d.comb += program.jumps.eq(i.ends_position)
        with m.If(done & i.ends_position):
            m.d.sync += position.eq(position + 1)
        return i, program.valid, program.step, position

    def _streamed(self, m: Module, done: Value) -> tuple[Any, Value, Value, Value]:
        i, windows = self.instructions.payload, self.windows
        in_window = (i.grows != Grows.NEITHER) | i.ends_position
        m.d.comb += [self.instructions.ready.eq(done), windows.ready.eq(done & i.ends_position)]
        position = named(m, "last_position", windows.payload.positions - 1, range(max(2, self.machine.positions)))
        return i, self.instructions.valid & (windows.valid | ~in_window), i.step, position
