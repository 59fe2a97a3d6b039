"""The sequencer: it follows a program's branches, and leaves each command to its caller."""

from collections.abc import Callable, Iterator, MutableSequence
from operator import eq, ge, lt, ne
from typing import NamedTuple

import numpy as np

from ....hw.core.instructions import (
    FACTOR_BITS,
    FIRST_INSTRUCTION,
    NO_EXPERT,
    REGISTERS,
    Instruction,
    Op,
    Scalar,
)
from .storage import WORD_MASK, Storage, Values

# No instruction has this place.
ENDED = FIRST_INSTRUCTION - 1
_FACTOR_MASK = (1 << FACTOR_BITS) - 1


class Issued(NamedTuple):
    place: int
    instruction: Instruction
    values: Values


def follow(storage: Storage, fetch: Callable[[int], Instruction]) -> Iterator[Issued]:
    """Every instruction up to `Op.END`, in order. The caller carries out a command before it asks for the next."""
    registers, place = [0] * REGISTERS, FIRST_INSTRUCTION
    while place != ENDED:
        each = fetch(place)
        yield Issued(place, each, values_of(each, registers))
        place = scalar_step(storage, registers, each, place)() if isinstance(each, Scalar) else place + 1


def values_of(each: Instruction, registers: MutableSequence[int]) -> Values:
    return Values(registers[each.x], registers[each.y], registers[each.z], registers[each.w])


def scalar_step(storage: Storage, registers: MutableSequence[int], each: Scalar, place: int) -> Callable[[], int]:
    """A function that runs the instruction, and returns the place of the next one or `ENDED`."""
    x, y, immediate, mask = each.x, each.y, each.immediate, (1 << storage.build.widths.wide) - 1
    result, compare = _RESULTS.get(each.op), _COMPARISONS.get(each.op)

    def compute() -> int:
        assert result
        registers[each.result] = result(storage, registers[x], registers[y], immediate, mask) & mask
        registers[0] = 0
        return place + 1

    def write() -> int:
        storage.table[registers[x] + immediate & mask] = registers[y] & WORD_MASK
        return place + 1

    if compare:
        return lambda: each.target if compare(registers[x], registers[y] + immediate & mask) else place + 1
    return compute if result else write if each.op == Op.WRITE else lambda: ENDED


def is_taken(branch: Scalar, values: Values, register_bits: int) -> bool:
    return _COMPARISONS[branch.op](values.x, (values.y + branch.immediate) % (1 << register_bits))


def _next_expert(storage: Storage, lowest: int, tokens: int, ranks: int) -> int:
    picks = storage.picks[:tokens, :ranks]
    expert = int(picks.min(where=picks >= lowest, initial=NO_EXPERT))
    storage.routed = np.flatnonzero((picks == expert).any(axis=1))
    return expert


_COMPARISONS = {Op.BRANCH_EQUAL: eq, Op.BRANCH_UNEQUAL: ne, Op.BRANCH_BELOW: lt, Op.BRANCH_NOT_BELOW: ge}
_RESULTS: dict[Op, Callable[[Storage, int, int, int, int], int]] = {
    Op.ADD: lambda storage, x, y, immediate, mask: x + y + immediate,
    Op.SUBTRACT: lambda storage, x, y, immediate, mask: x - y,
    Op.MULTIPLY: lambda storage, x, y, immediate, mask: (x & _FACTOR_MASK) * immediate + y,
    Op.MINIMUM: lambda storage, x, y, immediate, mask: min(x, immediate),
    Op.READ: lambda storage, x, y, immediate, mask: storage.table.item(x + immediate & mask),
    Op.PICK: lambda storage, x, y, immediate, mask: storage.picks.item(x, immediate),
    Op.NEXT_EXPERT: lambda storage, x, y, immediate, mask: _next_expert(storage, x, y, immediate),
    Op.ROUTED: lambda storage, x, y, immediate, mask: len(storage.routed),
    Op.SATURATIONS: lambda storage, x, y, immediate, mask: storage.saturations & WORD_MASK,
}
