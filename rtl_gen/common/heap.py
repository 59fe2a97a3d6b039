"""Sums of many words as a tree of full adders with one carry chain at the end."""

from collections.abc import Callable
from itertools import groupby
from operator import add
from typing import NamedTuple

from amaranth import Cat, Const, Module, Shape, Signal, Value

from .arithmetic import is_plain
from .block import named, resized


class _Bit(NamedTuple):
    word: Value
    position: int


class BitHeap:
    """Bits waiting to be added, by column. The sum is taken modulo 2^`width`.

    Each adder row works on whole words, because a net per bit would make elaboration and simulation slow.
    With plain arithmetic there is no tree: the words wait whole, and are added with `+`.
    """

    def __init__(self, m: Module, name: str, width: int) -> None:
        self._m = m
        self.name = name
        self._columns: list[list[_Bit]] = [[] for _ in range(width)]
        self._words = 0
        self._is_plain = is_plain()
        self._plain_terms: list[Value] = []
        self.width = width
        self.constant = 0

    def add(self, value: Value, column: int = 0) -> None:
        if self._is_plain:
            self._plain_terms.append(resized(value.shift_left(column), self.width))
            return
        if value.shape().signed:
            # Flipping the sign bit adds a known constant, and saves extending it.
            self.constant -= 1 << (column + len(value) - 1)
            value = Cat(value[:-1], ~value[-1])
        self._drop_in(self._columns, self._word("term", value), column)

    def carry_save(self) -> tuple[Value, Value]:
        """Two words whose sum, plus `constant`, is the heap's."""
        if self._is_plain:
            return self._word("sum", self._plain_sum()), Const(0, self.width)
        self.to_two_words()
        return self._row(self._columns, 0), self._row(self._columns, 1)

    def compress(self, levels: int) -> None:
        """Builds some levels of the tree, but never the last, which `carry_save` needs for itself."""
        for _ in range(levels):
            if max(map(len, self._columns)) > 3:
                self._compress()

    def to_two_words(self) -> None:
        """Builds the rest of the tree, so that only its two words wait."""
        if not self._is_plain:
            while max(map(len, self._columns)) > 3:
                self._compress()
            if max(map(len, self._columns)) == 3:
                total, carry = self._full_adders(*(self._row(self._columns, depth) for depth in range(3)))
                self._columns = [[] for _ in self._columns]
                self._drop_in(self._columns, total, 0)
                self._drop_in(self._columns, carry, 1)

    def pass_through(self, stage: Callable[[Value], Value]) -> None:
        """Replaces the waiting bits, a word at a time, with what `stage` makes of them."""
        if self._is_plain:
            self._plain_terms = [stage(self._plain_sum())]
            return
        columns, self._columns = self._columns, [[] for _ in self._columns]
        for depth in range(max(map(len, columns))):
            for span in self._spans(columns, depth + 1):
                self._drop_in(self._columns, stage(self._row(columns[span], depth)), span.start)

    def place_constant(self) -> None:
        if not self._is_plain:
            for place, column in enumerate(self._columns):
                if self.constant >> place & 1:
                    column.append(_Bit(Const(1, 1), 0))
        elif self.constant:
            self.add(Const(self.constant % (1 << self.width), self.width))
        self.constant = 0

    def total(self, *, is_signed: bool = True) -> Signal:
        self.place_constant()
        total = self._plain_sum() if self._is_plain else add(*self.carry_save())
        return named(self._m, self.name, total, Shape(self.width, is_signed))

    def _plain_sum(self) -> Value:
        level = self._plain_terms or [Const(0, self.width)]
        while len(level) > 1:
            sums = [(a + b)[: self.width] for a, b in zip(level[0::2], level[1::2], strict=False)]
            level = sums + level[2 * len(sums) :]
        return level[0]

    def _compress(self) -> None:
        # Longest words first keeps each word in one adder row across its columns.
        columns = [sorted(column, key=lambda bit: -len(bit.word)) for column in self._columns]
        result = [column[len(column) - len(column) % 3 :] for column in columns]
        for depth in range(0, max(map(len, columns)) - 2, 3):
            for span in self._spans(columns, depth + 3):
                total, carry = self._full_adders(*(self._row(columns[span], depth + offset) for offset in range(3)))
                self._drop_in(result, total, span.start)
                self._drop_in(result, carry, span.start + 1)
        self._columns = result

    def _full_adders(self, a: Value, b: Value, c: Value) -> tuple[Signal, Signal]:
        half = self._word("half", a ^ b)
        return self._word("sum", half ^ c), self._word("carry", a & b | half & c)

    def _word(self, role: str, value: Value) -> Signal:
        self._words += 1
        return named(self._m, f"{self.name}_{role}{self._words}", value)

    @staticmethod
    def _spans(columns: list[list[_Bit]], height: int) -> list[slice]:
        """The runs of columns that are at least so high."""
        runs = groupby(range(len(columns)), key=lambda at: len(columns[at]) >= height)
        return [slice(span[0], span[-1] + 1) for span in (list(run) for filled, run in runs if filled)]

    @staticmethod
    def _drop_in(columns: list[list[_Bit]], word: Value, first: int) -> None:
        for position, column in enumerate(columns[first : first + len(word)]):
            column.append(_Bit(word, position))

    @staticmethod
    def _row(columns: list[list[_Bit]], depth: int) -> Value:
        runs: list[tuple[Value, int, int]] = []
        for column in columns:
            word, position = column[depth] if depth < len(column) else (Const(0, 1), 0)
            if runs and runs[-1][0] is word and runs[-1][2] == position:
                runs[-1] = (word, runs[-1][1], position + 1)
            else:
                runs.append((word, position, position + 1))
        return Cat(word[start:stop] for word, start, stop in runs)
