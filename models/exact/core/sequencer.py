"""The sequencer: it follows a program's branches, and leaves each command to its caller."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....hw.core.instructions import (
    BRANCHES,
    FACTOR_BITS,
    FIRST_INSTRUCTION,
    NO_EXPERT,
    REGISTERS,
    Instruction,
    Op,
    Scalar,
)
from .storage import WORD_MASK, Storage, Values

_FACTOR_MASK = (1 << FACTOR_BITS) - 1


class Issued(NamedTuple):
    place: int
    instruction: Instruction
    values: Values


def follow(storage: Storage, fetch: Callable[[int], Instruction]) -> Iterator[Issued]:
    """Every instruction up to `Op.END`, in order. The caller carries out a command before it asks for the next."""
    registers, mask, place = [0] * REGISTERS, (1 << storage.build.widths.wide) - 1, FIRST_INSTRUCTION
    while True:
        each = fetch(place)
        values = Values(registers[each.x], registers[each.y], registers[each.z], registers[each.w])
        yield Issued(place, each, values)
        place += 1
        if not isinstance(each, Scalar):
            continue
        if each.op == Op.END:
            return
        if each.op in BRANCHES:
            place = each.target if is_taken(each, values, storage.build.widths.wide) else place
        elif each.op == Op.WRITE:
            storage.table[values.x + each.immediate & mask] = values.y & WORD_MASK
        else:
            registers[each.result], registers[0] = _result(storage, each, values, mask) & mask, 0


def is_taken(branch: Scalar, values: Values, register_bits: int) -> bool:
    op, left, right = branch.op, values.x, (values.y + branch.immediate) % (1 << register_bits)
    if op in (Op.BRANCH_EQUAL, Op.BRANCH_UNEQUAL):
        return (left == right) == (op == Op.BRANCH_EQUAL)
    return (left < right) == (op == Op.BRANCH_BELOW)


def _result(storage: Storage, each: Scalar, values: Values, mask: int) -> int:
    x, y = values.x, values.y
    match each.op:
        case Op.ADD:
            return x + y + each.immediate
        case Op.SUBTRACT:
            return x - y
        case Op.MULTIPLY:
            return (x & _FACTOR_MASK) * each.immediate + y
        case Op.MINIMUM:
            return min(x, each.immediate)
        case Op.READ:
            return int(storage.table[x + each.immediate & mask])
        case Op.PICK:
            return int(storage.picks[x, each.immediate])
        case Op.SATURATIONS:
            return storage.saturations & WORD_MASK
        case Op.NEXT_EXPERT:
            picks = storage.picks[:y, : each.immediate]
            expert = int(picks.min(where=picks >= x, initial=NO_EXPERT))
            storage.routed = np.flatnonzero((picks == expert).any(axis=1))
            return expert
        case _:
            return len(storage.routed)
