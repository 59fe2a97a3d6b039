"""Constant words as gates. A program's are sparse and much alike, so they take a fraction of a macro's area."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from ...common.block import Block, place, select


class RomWords:
    """`words` has only the `columns` of the given ones: their bits but those that never change or repeat another's."""

    def __init__(self, words: Sequence[int], width: int) -> None:
        self._bits = [tuple(word >> bit & 1 for word in words) for bit in range(width)]
        self._varying = [column for column in dict.fromkeys(self._bits) if len(set(column)) > 1]
        self.columns, self.address_bits = len(self._varying), (len(words) - 1).bit_length()
        self.words = tuple(sum(bit << at for at, bit in enumerate(row)) for row in zip(*self._varying, strict=True))

    def widened(self, columns: Value) -> Value:
        """The whole word that has these columns."""
        places = {column: at for at, column in enumerate(self._varying)}
        return Cat(columns[places[column]] if column in places else Const(column[0], 1) for column in self._bits)


class LogicRom(Block):
    """Gives the `columns` of the word at `address`. Combinational. An address past the last word gives some word."""

    address: Signal
    columns: Signal

    def __init__(self, label: str, contents: RomWords) -> None:
        self.words = contents.words
        ports = {"address": In(contents.address_bits), "columns": Out(contents.columns)}
        super().__init__(f"{label}_rom", (label, self.words), ports)

    def build(self) -> Module:
        m = Module()
        m.d.comb += self.columns.eq(select([Const(word, len(self.columns)) for word in self.words], self.address))
        return m


def look_up(m: Module, label: str, contents: RomWords, address: Value) -> Value:
    """The columns of the word at `address`."""
    return place(m, "rom", LogicRom(label, contents), address=address).columns if contents.columns else Cat()
