"""The window of the attention cache, which the array reads by position or by channel."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from ....hw.core.encoding import FieldWidths
from ....hw.core.instructions import ROW
from ....hw.core.latencies import latencies_at
from ....hw.core.sizes import window_spread
from ....hw.core.weight_words import CENTRE
from ....hw.formats.blocks import ceil_div, ceil_log2
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import MacParams
from ...common.block import Block, named, place, register, select, split
from ...common.records import record
from ...common.sram import Sram, bypassed
from ..ports import window_write


def window_read(mac: MacParams, widths: FieldWidths) -> data.StructLayout:
    """One nibble of a tile. `positions` and `channels` count those that exist, from `line` to the tile's end.

    Positions are the array's columns, or its rows if `turned`. An array of fewer than `ROW` columns takes one `part`.
    """
    extent = max(mac.rows, mac.cols, ROW).bit_length()
    return record(
        line=widths.address,
        line_step=widths.address,
        part=(ceil_div(ROW, mac.cols) - 1).bit_length(),
        positions=extent,
        channels=extent,
        turned=1,
        nibble=2,
    )


def _exchanged(m: Module, name: str, blocks: Sequence[Value], key: Value) -> Sequence[Value]:
    """Entry i of the result is `blocks[i ^ key]`."""
    for bit in range(len(key)):
        blocks = [
            named(m, f"{name}{bit}_{at}", Mux(key[bit], blocks[at ^ 1 << bit], block))
            for at, block in enumerate(blocks)
        ]
    return blocks


class WindowBanks(Block):
    """`ROW` banks that take one position's row of channels in a cycle, and give one nibble of a `ROW` × `cols` tile.

    A line is cut into squares of `cols` positions by `cols` channels. Square (p, c) lies in group `p ^ c` of the banks,
    so both a row and a column of squares have one square in each group, and no more bits are read than are needed.
    Within a group that has the banks for it, nibble n of position i lies in bank `i ^ n`, for the same reason.
    The `codes` come in the cycle after `read`, and hold. They are centred, and stand for zero from position `live` on.
    If it `bypasses`, a read sees the row of the same cycle.
    """

    writes: stream.Interface
    read: Signal
    line: Signal
    part: Signal
    live: Signal
    turned: Signal
    nibble: Signal
    codes: Signal

    def __init__(self, cols: int, lines: int, passes: int, address_bits: int, *, bypasses: bool) -> None:
        self.bypasses = bypasses
        self.cols, self.lines, self.passes, self.spread = cols, lines, passes, window_spread(cols, passes)
        ports = {
            "writes": In(window_write(address_bits, passes)),
            "read": In(1),
            "line": In(address_bits),
            "part": In(range(ROW // cols)),
            "live": In(range(ROW + 1)),
            "turned": In(1),
            "nibble": In(range(passes)),
            "codes": Out(cols * ROW * CODE_BITS),
        }
        super().__init__("window_banks", (cols, lines, passes, address_bits, bypasses), ports)

    def build(self) -> Module:
        m, cols = Module(), self.cols
        request = {name: getattr(self, name) for name in ("part", "live", "turned", "nibble")}
        part, live, turned, nibble = (register(m, f"read_{name}", each, self.read) for name, each in request.items())
        width = cols * CODE_BITS
        squares = []
        for at, group in enumerate(self._banks(m)):
            words = [select(split(word, width)[: self.passes // self.spread], nibble) for word in group]
            in_order = _exchanged(m, f"square{at}_sorted", words, nibble[: ceil_log2(self.spread)])
            squares.append(named(m, f"square{at}", Cat(in_order)))
        zero = named(m, "zero", Mux(nibble == self.passes - 1, CENTRE, 0), range(1 << CODE_BITS)).replicate(cols)
        is_live = named(m, "is_live", ~(Const(-1, ROW) << live)[:ROW])
        in_part = named(m, "part_is_live", select(split(is_live, cols), part))
        # Run i is a square's channels of position i % cols, in the array's rows from i - i % cols on.
        runs = [
            split(named(m, f"run{at}", Mux(Mux(turned, is_live[at], in_part[at % cols]), run, zero)), CODE_BITS)
            for at, run in enumerate(split(Cat(_exchanged(m, "sorted", squares, part)), width))
        ]
        keys = Cat(runs[row - row % cols + column][row % cols] for column in range(cols) for row in range(ROW))
        values = Cat(runs[row][column] for column in range(cols) for row in range(ROW))
        m.d.comb += self.codes.eq(Mux(turned, values, keys))
        return m

    def _banks(self, m: Module) -> list[list[Value]]:
        """The word that each bank of each group has read. In a word, the same nibble of all channels lies together."""
        cols, passes, spread, spread_bits = self.cols, self.passes, self.spread, ceil_log2(self.spread)
        row = self.writes.payload
        centred = [split(Cat(each[:-1], ~each[-1]), CODE_BITS) for each in split(row.channels, passes * CODE_BITS)]
        blocks = [
            Cat(channel[nibble] for nibble in range(passes) for channel in centred[first : first + cols])
            for first in range(0, ROW, cols)
        ]
        within, square = row.bank[: cols.bit_length() - 1], row.bank[cols.bit_length() - 1 :]
        enables = [named(m, f"writes{at}", self.writes.valid & ((within ^ at) < spread)) for at in range(cols)]

        def address(name: str, place: Value, nibble: Value) -> Signal:
            low = nibble[:spread_bits]
            return named(m, name, Cat(low, place) if spread == 1 << spread_bits else place * spread + low)

        write_at = [address(f"write_at{at}", Cat(square, row.line), within ^ at) for at in range(1 << spread_bits)]
        groups = []
        for group, word in enumerate(_exchanged(m, "skewed", blocks, square)):
            read_square = (self.part ^ Mux(self.turned, group, 0))[: len(self.part)]
            read = {"re": self.read, "raddr": address(f"address{group}", Cat(read_square, self.line), self.nibble)}
            # Of three nibbles, the last also stands in for a fourth, which is never written.
            parts = split(named(m, f"word{group}", word), len(word) // spread)
            parts = _exchanged(m, f"word{group}_spread", [*parts, parts[-1]][: len(write_at)], within[:spread_bits])
            written = [
                register(m, f"written{group}_{at}", each, self.read) for at, each in enumerate(parts) if self.bypasses
            ]
            banks = []
            for at, enable in enumerate(enables):
                write = {"we": enable, "waddr": write_at[at % len(parts)], "wdata": parts[at % len(parts)]}
                name, sram = f"bank{group * cols + at}", Sram(self.lines * len(blocks) * spread, len(parts[0]))
                place(m, name, sram, **write, **read)
                banks.append(bypassed(m, name, sram, written[at % len(parts)]) if written else sram.rdata)
            groups.append(banks)
        m.d.comb += self.writes.ready.eq(1)
        return groups


class Window(Block):
    """Takes a row in every cycle, and gives a word's `codes` in the cycle after `read`. They hold until the next.

    A tile of more than `ROW` rows or columns spans lines at any distance, so each line of it has its own copy.
    """

    writes: stream.Interface
    read: Signal
    request: data.View
    codes: data.View

    def __init__(self, mac: MacParams, widths: FieldWidths, lines: int, passes: int) -> None:
        self.mac, self.widths, self.lines, self.passes = mac, widths, lines, passes
        ports = {
            "writes": In(window_write(widths.address, passes)),
            "read": In(1),
            "request": In(window_read(mac, widths)),
            "codes": Out(data.ArrayLayout(mac.rows * CODE_BITS, mac.cols)),
        }
        self.bypasses = latencies_at(mac.pipeline).bypasses
        super().__init__("window", (mac.rows, mac.cols, widths, lines, passes, self.bypasses), ports)

    def build(self) -> Module:
        m, segments = Module(), range(len(self.mac.segments))
        for block, first in enumerate(range(0, self.mac.cols, ROW)):
            copies = [split(self._copy(m, block, segment), ROW * CODE_BITS) for segment in segments]
            m.d.comb += [self.codes[first + at].eq(Cat(column)) for at, column in enumerate(zip(*copies, strict=True))]
        m.d.comb += self.writes.ready.eq(1)
        return m

    def _copy(self, m: Module, block: int, segment: int) -> Signal:
        request, name = self.request, f"{block}_{segment}"

        def reach(positions_on: int, channels_on: int) -> tuple[Value, Value]:
            """The line that is so many rows of positions and of channels on, and how many of its positions count."""
            left = request.positions - positions_on * ROW
            live = Mux((left > 0) & (request.channels > channels_on * ROW), Mux(left > ROW, ROW, left), 0)
            return request.line + request.line_step * positions_on + channels_on, live

        line, live = reach(block, segment)
        if block != segment:
            turned_line, turned_live = reach(segment, block)
            line, live = Mux(request.turned, turned_line, line), Mux(request.turned, turned_live, live)
        banks = WindowBanks(
            min(self.mac.cols, ROW), self.lines, self.passes, self.widths.address, bypasses=self.bypasses
        )
        own = {field: request[field] for field in ("part", "turned", "nibble")}
        place(m, f"copy{name}", banks, read=self.read, line=line, live=live, **own)
        m.d.comb += [banks.writes.valid.eq(self.writes.valid), banks.writes.payload.eq(self.writes.payload)]
        return banks.codes
