"""One module as word-level operations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

Bit = int | str  # a net's number, or "0" or "1"
Word = tuple[Bit, ...]

# An output bit of these depends only on the same or lower bits of the operands, so unread top bits can go.
LOW_BITS_FIRST = {"$not", "$neg", "$and", "$or", "$xor", "$add", "$sub", "$mul", "$mux", "$shl"}
COMPARISONS = {"$eq": "==", "$ne": "!=", "$lt": "<", "$le": "<=", "$gt": ">", "$ge": ">="}
SHIFTS = {"$shl": "<<", "$shr": ">>", "$sshr": ">>>"}
_CONSTANTS = frozenset[Bit]("01")


@dataclass
class Operation:
    """`result = kind(*operands)`. Operands have been extended to the width that the operator works at."""

    kind: str
    operands: list[Word]
    result: Word
    is_signed: bool = False


@dataclass
class Register:
    value: Word
    next_value: Word


@dataclass
class Child:
    name: str
    module: str
    inputs: dict[str, Word]
    outputs: dict[str, Word]


@dataclass
class Dataflow:
    """Operations are in the order that data flows through them. `names` are the generator's own.

    `enums` has the members of each name that holds an enumeration. A module that `is_probed` keeps all its registers.
    """

    inputs: dict[str, Word]
    outputs: dict[str, Word]
    operations: list[Operation]
    registers: list[Register]
    children: list[Child]
    names: dict[str, Word]
    enums: dict[str, dict[int, str]]
    is_probed: bool = False

    def bits_read(self) -> set[Bit]:
        return set[Bit]().union(*self.words_read())

    def words_read(self) -> Iterator[Word]:
        yield from self.outputs.values()
        yield from (register.next_value for register in self.registers)
        yield from (word for child in self.children for word in child.inputs.values())
        yield from (word for operation in self.operations for word in operation.operands)

    def rename(self, others: Mapping[Bit, Bit]) -> None:
        """Puts other bits in the place of these, wherever they are read."""
        for operation in self.operations:
            operation.operands = [renamed(word, others) for word in operation.operands]
        self.rename_ends(others)

    def rename_ends(self, others: Mapping[Bit, Bit]) -> None:
        """Renames bits as `rename` does, everywhere except in the operations' operands."""
        for words in (self.outputs, self.names, *(child.inputs for child in self.children)):
            words.update({name: renamed(word, others) for name, word in words.items()})
        for register in self.registers:
            register.next_value = renamed(register.next_value, others)

    def ends_of(self, links: Mapping[Bit, Bit]) -> Mapping[Bit, Bit]:
        """Where each chain of links leads."""
        starts, ends = tuple(links), tuple(links.values())
        # Each round doubles the length of chain that has been followed.
        for _ in range(len(starts).bit_length() + 1):
            if links.keys().isdisjoint(ends):
                return links
            ends = renamed(ends, links)
            links = dict(zip(starts, ends, strict=True))
        raise self._loop_through(links.keys() & ends)

    def sort(self) -> None:
        """Keeps the order of the operations, but for moving each one's sources ahead of it."""
        source: dict[Bit, int] = {}
        for index, operation in enumerate(self.operations):
            source.update(dict.fromkeys(operation.result, index))
        placed: dict[int, Operation] = {}
        waiting, entered = list(reversed(range(len(self.operations)))), set[int]()
        while waiting:
            operation = self.operations[index := waiting[-1]]
            if index not in entered:
                entered.add(index)
                needs = set(map(source.get, chain(*operation.operands)))
                missing = sorted((each for each in needs if each is not None and each not in placed), reverse=True)
                if not entered.isdisjoint(missing):
                    raise self._loop_through(set(operation.result))
                waiting += missing
            else:
                placed.setdefault(waiting.pop(), operation)
        self.operations = [operation for operation in placed.values() if operation.result]

    def _loop_through(self, bits: set[Bit]) -> Exception:
        names = [name for name, word in self.names.items() if not bits.isdisjoint(word)]
        return ValueError(f"a word depends on itself with no register between: {', '.join(names) or 'unnamed'}")


def renamed(word: Word, others: Mapping[Bit, Bit]) -> Word:
    return tuple(map(others.get, word, word))


def is_constant(word: Word) -> bool:
    return _CONSTANTS.issuperset(word)


def number(word: Word) -> int:
    """A constant's unsigned value."""
    return int("0" + "".join(map(str, reversed(word))), 2)


def word_of(value: int, width: int) -> Word:
    return tuple(f"{value % (1 << width):0{width}b}"[::-1][:width])


def without_zeros(word: Word) -> Word:
    """The bits that an unsigned number needs."""
    width = len(word)
    while width and word[width - 1] == "0":
        width -= 1
    return word[:width]


def without_extension(word: Word) -> Word:
    """The bits that a signed number needs."""
    width = len(word)
    while width > 1 and word[width - 1] == word[width - 2]:
        width -= 1
    return word[:width]
