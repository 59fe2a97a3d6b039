"""The vector engine's memories other than its scratch rows. Both show a row a cycle after its address."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import cache_rows, row_address_bits
from ...hw.core.isa import NIBBLE_POINT, NIBBLES_PER_PARAMETER, PARAMETER_ROWS_PER_WORD, Packing, Space, code_bits
from ...hw.core.machine import Machine
from ...hw.formats.floats import FLOAT_EXPONENT_BITS, PARAMETER_BITS, STORED_FLOAT_BYTES
from ..common.block import Block, is_any, named, place, register, select, split
from ..common.scaling import round_last_bit
from ..common.sram import Sram
from ..fetch.pieces import filled_sram, piece_layout
from .numbers import EXPONENT, elements, parts


class Parameters(Block):
    """Small tensors, as the image has them, read as rows. A nano image's integers are not normalized.

    A row per cycle, which shows a cycle after `read`.
    """

    piece: Any
    read: Signal
    address: Signal
    packing: Signal
    point: Signal
    row: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        ports = {"piece": In(piece_layout(machine)), "read": In(1), "address": In(row_address_bits(machine))}
        ports |= {"packing": In(code_bits(Packing)), "point": In(FLOAT_EXPONENT_BITS - 2), "row": Out(machine.row_bits)}
        super().__init__("parameters", machine, ports)

    def build(self) -> Module:
        m, machine = Module(), self.machine
        sram = filled_sram(m, "tensors", machine, self.piece, Space.PARAMETERS, machine.depths.parameters)
        if machine.tiled:
            m.d.comb += [sram.re.eq(self.read), sram.raddr.eq(self.address[1:])]
            half = select(split(sram.rdata, sram.width // 2), register(m, "read_half", self.address[0], self.read))
            stored = split(named(m, "stored", half), 8 * STORED_FLOAT_BYTES)
            m.d.comb += self.row.eq(Cat(each[: machine.floats.width] for each in stored))
            return m
        row = named(m, "row_address", Mux(self.packing == Packing.NIBBLES, self.address[2:], self.address))
        m.d.comb += [sram.re.eq(self.read), sram.raddr.eq(row[2:])]
        wanted = {"packing": self.packing, "row": row[:2], "quarter": self.address[:2], "point": self.point}
        packing, row, quarter, point = (register(m, f"read_{name}", each, self.read) for name, each in wanted.items())

        integers, count = split(sram.rdata, 16), PARAMETER_ROWS_PER_WORD
        plain = named(m, "plain", select(split(sram.rdata, sram.width // count), row))
        woven = select([Cat(integers[first::count]) for first in range(count)], row)
        nibbles = named(m, "nibbles", select(split(plain, len(plain) // NIBBLES_PER_PARAMETER), quarter))
        spread = Cat(Cat(Const(0, NIBBLE_POINT), nibble) for nibble in split(nibbles, 4))
        words = named(
            m, "integers", Mux(packing == Packing.NIBBLES, spread, Mux(packing == Packing.INTERLEAVED, woven, plain))
        )
        spare, has_sign = (
            machine.floats.bits - PARAMETER_BITS,
            named(m, "has_sign", is_any(packing, (Packing.SIGNED, Packing.INTERLEAVED))),
        )
        exponent = named(m, "exponent", -spare - point, EXPONENT)
        m.d.comb += self.row.eq(Cat(Cat(Const(0, spare), x, x[-1] & has_sign, exponent) for x in split(words, 16)))
        return m


class Cache(Block):
    """The attention cache: rows with shorter mantissas, position after position.

    A write and a read per cycle. A row shows a cycle after `read`.
    """

    write: Signal
    write_address: Signal
    written: Signal
    read: Signal
    address: Signal
    row: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        address = In(row_address_bits(machine))
        ports = {"write": In(1), "write_address": address, "written": In(machine.row_bits)}
        super().__init__("cache", machine, ports | {"read": In(1), "address": address, "row": Out(machine.row_bits)})

    def build(self) -> Module:
        m, machine, form = Module(), self.machine, self.machine.floats
        dropped, shortened = form.bits - machine.params.cache_bits, []
        for lane, element in enumerate(elements(form, self.written)):
            mantissa, exponent = parts(form, element)
            kept = round_last_bit(m, f"short{lane}", mantissa[dropped - 1 :].as_signed()) if dropped else mantissa
            shortened.append(Cat(kept, exponent))
        width = form.width - dropped
        sram = Sram(cache_rows(machine), machine.lanes * width)
        place(m, "rows", sram, we=self.write, waddr=self.write_address, wdata=Cat(shortened))
        m.d.comb += [sram.re.eq(self.read), sram.raddr.eq(self.address)]
        stored = split(sram.rdata[: machine.lanes * width], width)
        m.d.comb += self.row.eq(Cat(Cat(Const(0, dropped), element) for element in stored))
        return m
