"""Copies, and the pieces that they are cut into: bytes that lie in one beat of memory and one word on the chip."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from ...hw.core.chip_sizes import place_bits
from ...hw.core.isa import Space, code_bits
from ...hw.core.machine import Machine, word_bytes
from ...hw.formats.blocks import ceil_log2
from ..common.block import named, place
from ..common.records import record
from ..common.sram import Sram

SPACE_BITS = code_bits(Space)
GROUP_BITS = 2


def chunk_bytes(machine: Machine, space: Space) -> int:
    """A piece does not cross a multiple of this."""
    return min(machine.params.port_bytes, machine.word_bytes(space))


def copy_layout(machine: Machine) -> data.StructLayout:
    """`runs` runs of `width` bytes. In the `ring`, a place past its end wraps round."""
    widths, scale_run = dict(machine.fetch_widths), 2 * machine.params.panel_columns
    if machine.tiled:
        longest = max(word_bytes(machine.params, Space.CODES), 16 * scale_run).bit_length()
        widths |= {name: max(widths[name], longest) for name in ("width", "stride", "pitch")}
    return record(
        source=machine.params.port_address_bits,
        width=max(widths["width"], scale_run.bit_length()),
        runs=widths["runs"],
        stride=widths["stride"] + 1,
        space=SPACE_BITS,
        place=place_bits(machine),
        pitch=max(widths["pitch"], (4 * scale_run).bit_length()),
        ring=1,
        notifies=1,
    )


def piece_layout(machine: Machine) -> data.StructLayout:
    """`data` and `mask` start at the chunk that holds `place`."""
    size = machine.params.port_bytes
    return record(valid=1, space=SPACE_BITS, place=place_bits(machine), ring=1, data=8 * size, mask=size)


def store_word(machine: Machine, word: Value, ring: Value) -> Value:
    return Mux(ring, word & (machine.depths.ring - 1), word) if machine.depths.ring else word


def word_write(m: Module, name: str, machine: Machine, piece: Any, space: Space) -> tuple[Value, Value, Value, Signal]:
    """A piece as a write of a whole word: its enable, address, data and strobes."""
    size, chunk = machine.word_bytes(space), chunk_bytes(machine, space)
    index = piece.place[ceil_log2(chunk) : ceil_log2(size)]
    masks = (
        [Mux(index == at, piece.mask[:chunk], 0) for at in range(size // chunk)] if len(index) else [piece.mask[:chunk]]
    )
    return (
        piece.valid & (piece.space == space),
        piece.place[ceil_log2(size) :],
        piece.data[: 8 * chunk].replicate(size // chunk),
        named(m, f"{name}_strobes", Cat(masks)),
    )


def filled_sram(m: Module, name: str, machine: Machine, piece: Any, space: Space, depth: int) -> Sram:
    """A macro that takes its space's pieces. The read port is left to the caller."""
    enable, address, word, strobes = word_write(m, name, machine, piece, space)
    address = address if space in (Space.PARAMETERS, Space.FETCH_CODE) else store_word(machine, address, piece.ring)
    return place(m, name, Sram(depth, len(word), strobes=True), we=enable, waddr=address, wdata=word, wstrb=strobes)
