"""Constant words as gates. A program's are sparse and much alike, so they take a fraction of a macro's area."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from ...common.block import Block, place, select


class LogicRom(Block):
    """Gives the `columns` of the word at `address`: its bits but those that never change or repeat another's.

    Combinational. An address past the last word gives some word.
    """

    address: Signal
    columns: Signal

    def __init__(self, label: str, words: Sequence[int], width: int) -> None:
        self._bits = [tuple(word >> bit & 1 for word in words) for bit in range(width)]
        self._varying = [column for column in dict.fromkeys(self._bits) if len(set(column)) > 1]
        ports = {"address": In(range(len(words))), "columns": Out(len(self._varying))}
        super().__init__(f"{label}_rom", (label, tuple(words), width), ports)

    def widened(self, columns: Value) -> Value:
        """The whole word that has these columns."""
        places = {column: at for at, column in enumerate(self._varying)}
        return Cat(columns[places[column]] if column in places else Const(column[0], 1) for column in self._bits)

    def build(self) -> Module:
        m = Module()
        words = [sum(bit << at for at, bit in enumerate(row)) for row in zip(*self._varying, strict=True)]
        m.d.comb += self.columns.eq(select([Const(word, len(self.columns)) for word in words], self.address))
        return m


def look_up(m: Module, label: str, words: Sequence[int], width: int, address: Value) -> Value:
    """`words[address]`."""
    if len(words) == 1:
        return Const(words[0], width)
    rom = place(m, f"{label}_rom", LogicRom(label, words, width), address=address)
    return rom.widened(rom.columns)
