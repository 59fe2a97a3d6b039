"""The weight store: the ring that matrices stream through, and then those that are kept."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...hw.core.chip_sizes import store_address_bits
from ...hw.core.isa import Space
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_log2
from ...hw.formats.weights import CODE_BITS, INT_SCALE_BITS
from ..common.block import Block, named, register, select, split
from ..fetch.pieces import GROUP_BITS, filled_sram, piece_layout


class WeightStore(Block):
    """Panels as the image lays them out, read as the array's tiles a cycle after `read`.

    A group's scales are stored with its first tile only; the macros hold them through the tiles that follow.
    Columns and segments past the matrix's edge get a scale of zero. `group` and `mxfp4` go with the tile that shows.
    """

    piece: Any
    group: Signal
    mxfp4: Signal
    read: Signal
    word: Signal
    starts_group: Signal
    column_tile: Signal
    live_columns: Signal
    live_segments: Signal
    codes: Signal
    scales: Signal
    zeros: Signal

    def __init__(self, machine: Machine) -> None:
        self.machine, mac = machine, machine.mac
        segments = len(mac.segments)
        ports = {
            "piece": In(piece_layout(machine)),
            "group": In(GROUP_BITS),
            **({"mxfp4": In(1)} if mac.has_mxfp4 else {}),
            "read": In(1),
            "word": In(store_address_bits(machine)),
            "starts_group": In(1),
            "column_tile": In(max(1, ceil_log2(machine.params.panel_columns // mac.cols))),
            "live_columns": In(mac.cols),
            "live_segments": In(segments),
            "codes": Out(mac.cols * mac.rows * CODE_BITS),
            "scales": Out(mac.cols * segments * INT_SCALE_BITS),
            "zeros": Out(mac.cols * segments * CODE_BITS),
        }
        super().__init__("weight_store", machine, ports)

    def build(self) -> Module:
        m, machine, mac = Module(), self.machine, self.machine.mac
        column_tile, columns, segments = (
            register(m, f"read_{name}", getattr(self, name), self.read)
            for name in ("column_tile", "live_columns", "live_segments")
        )

        def stored(space: Space, bits: int, read: Value) -> list[Value]:
            """This tile's columns of each pair of rows, or of each segment."""
            name = space.name.lower()
            sram = filled_sram(m, f"{name}_store", machine, self.piece, space, machine.depths.store)
            m.d.comb += [sram.re.eq(read), sram.raddr.eq(self.word)]
            lines = split(sram.rdata, machine.params.panel_columns * bits)
            return [
                named(m, f"{name}{at}", select(split(line, mac.cols * bits), column_tile))
                for at, line in enumerate(lines)
            ]

        def of_groups(space: Space, bits: int) -> list[list[Value]]:
            lines = stored(space, bits, self.read & self.starts_group)
            firsts = ([lines[at >> group << group] for group in range(3)] for at in range(len(lines)))
            return [
                split(named(m, f"group_{space.name.lower()}{at}", select(each, self.group) if at else lines[0]), bits)
                for at, each in enumerate(firsts)
            ]

        pairs = [split(line, 8) for line in stored(Space.CODES, 8, self.read)]
        scales, zeros = of_groups(Space.SCALES, INT_SCALE_BITS), of_groups(Space.ZEROS, 8)
        if mac.has_mxfp4:
            both = zip(scales, zeros, strict=True)
            scales = [[Mux(self.mxfp4, byte, scale) for scale, byte in zip(*lines, strict=True)] for lines in both]
        cells = [(column, segment) for column in range(mac.cols) for segment in range(len(mac.segments))]
        m.d.comb += [
            self.codes.eq(Cat(pair[column] for column in range(mac.cols) for pair in pairs)),
            self.scales.eq(Cat(Mux(columns[c] & segments[s], scales[s][c], 0) for c, s in cells)),
            self.zeros.eq(Cat(zeros[s][c][:CODE_BITS] for c, s in cells)),
        ]
        return m
