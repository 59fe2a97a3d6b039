"""Changes of width and format between the vector engine's rows and the units' beats."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...hw.core.isa import Source
from ...hw.core.machine import Machine
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ...hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN
from ..common.block import Block, named, register, select, split
from ..common.records import drive, record, stream_in
from ..common.scaling import largest, round_last_bit, shift_amount
from ..vector.beats import sent_layout
from ..vector.engine import request_layout
from ..vector.numbers import EXPONENT


def block_layout(count: int, bits: int) -> data.StructLayout:
    return record(mantissas=count * bits, exponent=signed(EXPONENT_BITS))


def rounded_block(m: Module, name: str, machine: Machine, values: list[Value], top: Value, bits: int) -> Value:
    """A `block_layout`, from the tops of fixed-point integers."""
    mantissas = (round_last_bit(m, f"{name}{at}", value[-bits - 1 :].as_signed()) for at, value in enumerate(values))
    return Cat(*mantissas, named(m, f"{name}_exponent", top + (machine.floats.bits - bits), signed(EXPONENT_BITS)))


class RowJoiner(Block):
    """Gathers rows into a word of `count` integers, cut to their top `bits`, with one `top` for each `block` of them.

    The word shows in the cycle of the row that `fills` it or ends its vector. Rows that it lacks are zero.
    """

    enable: Signal
    sent: Any
    fills: Signal
    integers: Signal
    tops: Signal

    def __init__(self, machine: Machine, count: int, block: int, bits: int) -> None:
        self.machine, self.count, self.bits = machine, count, bits
        self.slots, self.slots_per_block = ceil_div(count, machine.lanes), ceil_div(block, machine.lanes)
        ports = {"enable": In(1), "sent": In(sent_layout(machine)), "fills": Out(1), "integers": Out(count * bits)}
        ports["tops"] = Out(self.slots // self.slots_per_block * EXPONENT.width)
        super().__init__("row_joiner", (machine, count, block, bits), ports)

    def build(self) -> Module:
        m, bits = Module(), self.bits
        row = named(m, "row", Cat(*(value[-bits:] for value in split(self.sent.fixed, FIXED_BITS)), self.sent.top))
        rows: list[Value] = [row]
        m.d.comb += self.fills.eq(1)
        if self.slots > 1:
            slot = named(m, "slot", self.sent.row, range(self.slots))
            m.d.comb += self.fills.eq(self.sent.last_row | (slot == self.slots - 1))
            empty = Cat(Const(0, len(row) - EXPONENT.width), Const(FLOAT_EXPONENT_MIN, EXPONENT))
            rows = []
            for at in range(self.slots):
                other = empty
                if at < self.slots - 1:
                    other = Mux(slot > at, register(m, f"kept{at}", row, self.enable & (slot == at)), empty)
                rows.append(named(m, f"row{at}", Mux(slot == at, row, other)))

        integers, tops = [], []
        for first in range(0, self.slots, self.slots_per_block):
            block = rows[first : first + self.slots_per_block]
            own_tops = [each[-EXPONENT.width :].as_signed() for each in block]
            tops.append(largest(m, f"top{first}", own_tops))
            for at, (each, top) in enumerate(zip(block, own_tops, strict=True), start=first):
                values = split(each[: -EXPONENT.width], bits, is_signed=True)
                if len(block) > 1:
                    amount = shift_amount(m, f"amount{at}", tops[-1] - top, bits, 0)
                    values = [value >> amount for value in values]
                integers += values
        m.d.comb += [self.integers.eq(Cat(integers[: self.count])), self.tops.eq(Cat(tops))]
        return m


class RowMaker(Block):
    """Answers the vector engine's requests for one unit's results, from beats of `count` mantissas.

    A wide beat is used a row at a time. Narrow ones are gathered while the request waits.
    """

    request: Any
    beats: Any
    valid: Signal
    row: Signal

    def __init__(self, machine: Machine, source: Source, count: int, bits: int) -> None:
        self.machine, self.source, self.count, self.bits = machine, source, count, bits
        ports = {"request": In(request_layout(machine)), "beats": stream_in(block_layout(count, bits))}
        ports |= {"valid": Out(1), "row": Out(machine.row_bits)}
        super().__init__(f"{source.name.lower()}_rows", (machine, source, count, bits), ports)

    def build(self) -> Module:
        m, lanes, request, beat = Module(), self.machine.lanes, self.request, self.beats.payload
        spare, asked = self.machine.floats.bits - self.bits, named(m, "asked", request.source == self.source)
        exponent = named(m, "own_exponent", beat.exponent - spare)
        exponent = Mux(
            exponent > FLOAT_EXPONENT_MAX,
            FLOAT_EXPONENT_MAX,
            Mux(exponent < FLOAT_EXPONENT_MIN, FLOAT_EXPONENT_MIN, exponent),
        )
        exponent = named(m, "exponent", exponent, EXPONENT)

        def as_elements(mantissas: Value, exponent: Value) -> Value:
            return Cat(Cat(Const(0, spare), each, exponent) for each in split(mantissas, self.bits))

        if self.count >= lanes:
            parts = split(beat.mantissas, lanes * self.bits)
            part = named(m, "part", request.row, range(len(parts))) if len(parts) > 1 else Const(0)
            drive(
                m, self, valid=self.beats.valid, row=as_elements(named(m, "mantissas", select(parts, part)), exponent)
            )
            m.d.comb += self.beats.ready.eq(asked & request.taken & (request.last_row | (part == len(parts) - 1)))
            return m

        slot, offered = Signal(range(lanes // self.count)), Cat(beat.mantissas, exponent)
        is_last = named(m, "is_last", slot == (request.live - 1).shift_right(ceil_log2(self.count)))
        m.d.comb += self.beats.ready.eq(asked & (~is_last | request.taken))
        with m.If(self.beats.valid & self.beats.ready):
            m.d.sync += slot.eq(Mux(is_last, 0, slot + 1))
        pieces = [
            named(m, f"piece{at}", Mux(slot == at, offered, register(m, f"kept{at}", offered, slot == at)))
            for at in range(lanes // self.count - 1)
        ]
        row = Cat(as_elements(each[: -EXPONENT.width], each[-EXPONENT.width :]) for each in (*pieces, offered))
        drive(m, self, valid=self.beats.valid & is_last, row=row)
        return m
