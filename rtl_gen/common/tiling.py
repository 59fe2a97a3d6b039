"""What takes a memory's place when a design may use only a given set of macros."""

from amaranth import Cat, Const, Module, Mux, Value

from ...hw.formats.blocks import ceil_div, ceil_log2
from ...hw.technology.tiling import MacroSet, MacroSize, Strip
from .block import Block, named, place, register, select, split
from .sram import Macro, SinglePortSram, Sram


class GivenMacro(Macro):
    """A macro of the user's, whose size is not rounded."""

    def resize(self, depth: int, width: int) -> None:
        self.depth, self.width = depth, width


class _GivenSram(GivenMacro, Sram):
    """One write port and one read port, in one of the given sizes."""


class _GivenSinglePortSram(GivenMacro, SinglePortSram):
    """One port, for a read or a write in each cycle, in one of the given sizes."""


class Substitute(Block):
    """It has the ports and the behaviour of the memory that it replaces."""

    def __init__(self, memory: Macro, form: str) -> None:
        self.memory = memory
        super().__init__(f"{memory.label}_in_{form}", memory.key, memory.signature.members)

    def port(self, name: str) -> Value:
        """A single port's address is both `waddr` and `raddr`."""
        return getattr(self, name if name in self.signature.members else "addr")


def substitute(block: Block, macros: MacroSet | None) -> Block:
    if not macros or not isinstance(block, Macro) or isinstance(block, GivenMacro):
        return block
    assert isinstance(block, Sram | SinglePortSram)
    if block.depth * block.width < macros.flip_flops_below:
        return _FlipFlopMemory(block)
    size = MacroSize(block.depth, block.width, 2 if isinstance(block, Sram) else 1, block.has_strobes)
    return _TiledMemory(block, macros.strips(size))


class _FlipFlopMemory(Substitute):
    """A small memory, in flip-flops."""

    def __init__(self, memory: Sram | SinglePortSram) -> None:
        self._has_strobes = memory.has_strobes
        super().__init__(memory, "flip_flops")

    def build(self) -> Module:
        m, words = Module(), []
        for at in range(self.memory.depth):
            writes = named(m, f"writes{at}", self.port("we") & (self.port("waddr") == at))
            if self._has_strobes:
                lanes = enumerate(zip(split(self.port("wdata"), 8), self.port("wstrb"), strict=True))
                words.append(
                    Cat(register(m, f"word{at}_byte{lane}", byte, writes & marked) for lane, (byte, marked) in lanes)
                )
            else:
                words.append(register(m, f"word{at}", self.port("wdata"), writes))
        m.d.comb += self.port("rdata").eq(register(m, "read_word", select(words, self.port("raddr")), self.port("re")))
        return m


class _TiledMemory(Substitute):
    """A memory, tiled onto macros of the given sizes: strips side by side, each of as many rows as the depth takes."""

    def __init__(self, memory: Sram | SinglePortSram, strips: list[Strip]) -> None:
        self._strips, self._has_strobes = strips, memory.has_strobes
        super().__init__(memory, "tiles")

    def build(self) -> Module:
        m, read_parts = Module(), {}
        # Strips whose macros are equally deep share their decoders.
        for depth in sorted({strip.size.depth for strip in self._strips}):
            write_row, write_places = self._decode(m, "waddr", depth)
            read_row, read_places = (
                self._decode(m, "raddr", depth) if isinstance(self.memory, Sram) else (write_row, write_places)
            )
            shown_row = register(m, f"shown_row_of_{depth}", read_row, self.port("re")) if len(read_row) else read_row
            for number, strip in ((at, strip) for at, strip in enumerate(self._strips) if strip.size.depth == depth):
                words = []
                for row, (write_at, read_at) in enumerate(zip(write_places, read_places, strict=True)):
                    pins = {"we": self.port("we") & (write_row == row), "re": self.port("re") & (read_row == row)}
                    pins |= {"waddr": write_at, "raddr": read_at} if strip.size.ports == 2 else {"addr": write_at}
                    words.append(self._place_macro(m, f"strip{number}_row{row}", strip, pins)[: strip.bits])
                read_parts[number] = select(words, shown_row)
        m.d.comb += self.port("rdata").eq(Cat(part for _, part in sorted(read_parts.items())))
        return m

    def _decode(self, m: Module, port: str, depth: int) -> tuple[Value, list[Value]]:
        """Which macro of a strip an address is in, and the address within each."""
        address, rows, bits = self.port(port), ceil_div(self.memory.depth, depth), ceil_log2(depth)
        if rows == 1:
            return Const(0, 0), [address]
        if depth == 1 << bits:
            return address[bits:], [address[:bits]] * rows
        row: Value = Const(0)
        for later in range(1, rows):
            row = Mux(address >= later * depth, later, row)
        places = [named(m, f"{port}_in_row{at}_of_{depth}", address - at * depth, range(depth)) for at in range(rows)]
        return named(m, f"{port}_row_of_{depth}", row, range(rows)), [*places]

    def _place_macro(self, m: Module, name: str, strip: Strip, pins: dict[str, Value]) -> Value:
        """Returns its read data."""
        size, high = strip.size, strip.low + strip.bits
        strobes = self.port("wstrb")[strip.low // 8 : high // 8] if self._has_strobes else Const(-1)
        if size.has_strobes:
            pins = pins | {"wstrb": strobes}
        elif self._has_strobes:
            pins = pins | {"we": pins["we"] & strobes}
        macro = (_GivenSram if size.ports == 2 else _GivenSinglePortSram)(
            size.depth, size.width, strobes=size.has_strobes
        )
        return place(m, name, macro, wdata=self.port("wdata")[strip.low : high], **pins).rdata
