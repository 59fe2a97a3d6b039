"""Takes repeated, foregone and unread work out of a module."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from .dataflow import LOW_BITS_FIRST, SHIFTS, Bit, Dataflow, Operation, Word, is_constant, number, renamed, word_of

_ORDERINGS = {"$lt": operator.lt, "$le": operator.le, "$gt": operator.gt, "$ge": operator.ge}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "$not": operator.invert,
    "$neg": operator.neg,
    "$add": operator.add,
    "$sub": operator.sub,
    "$mul": operator.mul,
    "$xor": operator.xor,
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$reduce_xor": lambda value: value.bit_count() % 2,
}
# For each operator on bits: the constant that changes nothing, and the one that decides the result.
_BITWISE = {"$and": ("1", "0"), "$or": ("0", "1"), "$xor": ("0", None)}
_REDUCTIONS = {"$reduce_and": ("1", "0"), "$reduce_or": ("0", "1"), "$reduce_bool": ("0", "1")}


def simplify(flow: Dataflow) -> None:
    """Amaranth builds an expression anew wherever it is used, and works out none of its constants."""
    _fold(flow)
    drop_unread(flow)


def _fold(flow: Dataflow) -> None:
    same: dict[Bit, Bit] = {}
    seen: dict[tuple[object, ...], Word] = {}
    for operation in flow.operations:
        operation.operands = [renamed(word, same) for word in operation.operands]
        _reduce_strength(operation)
        first = _foregone(operation)
        if first is None:
            first = seen.setdefault((operation.kind, operation.is_signed, *operation.operands), operation.result)
        if first is not operation.result:
            same.update(zip(operation.result, first + ("0",) * len(operation.result), strict=False))
    flow.rename_ends(same)


def _reduce_strength(operation: Operation) -> None:
    """Rewrites an operation whose constants leave a simpler one."""
    kind, operands = operation.kind, operation.operands
    if kind in _REDUCTIONS:
        neutral = _REDUCTIONS[kind][0]
        operation.operands = [tuple(dict.fromkeys(bit for bit in operands[0] if bit != neutral)) or (neutral,)]
    elif kind == "$mux" and operands[:2] == [("1",), ("0",)]:
        operation.kind, operation.operands = "$not", operands[2:]
    elif kind == "$sub" and set(operands[0]) == {"0"}:
        operation.kind, operation.operands = "$neg", operands[1:]
    elif kind == "$xor":
        for ones, other in (operands, operands[::-1]):
            if set(ones) == {"1"}:
                operation.kind, operation.operands = "$not", [other]


def _foregone(operation: Operation) -> Word | None:
    """The result, if it needs no gate."""
    kind, operands, width = operation.kind, operation.operands, len(operation.result)
    if kind in _ON_NUMBERS and all(map(is_constant, operands)):
        return word_of(_ON_NUMBERS[kind](*map(number, operands)), width)
    if kind in _REDUCTIONS:
        decisive = _REDUCTIONS[kind][1]
        return (decisive,) if decisive in operands[0] else operands[0] if len(operands[0]) == 1 else None
    if kind in _BITWISE:
        return _foregone_bits(operands[0], operands[1], *_BITWISE[kind])
    if kind in _ORDERINGS:
        return _foregone_order(operation)
    if kind in SHIFTS:
        return _foregone_shift(operation)
    if kind == "$mux":
        low, high, choice = operands
        if is_constant(choice) or low == high:
            return high if choice == ("1",) else low
        return choice if is_constant(low + high) and (number(low), number(high)) == (0, 1) else None
    return _foregone_pair(kind, *operands) if len(operands) == 2 else None


def _foregone_pair(kind: str, a: Word, b: Word) -> Word | None:
    if kind in ("$eq", "$ne"):
        differs = any({x, y} == {"0", "1"} for x, y in zip(a, b, strict=True))
        return word_of(differs == (kind == "$ne"), 1) if differs or a == b else None
    for value, constant in ((a, b), (b, a))[: 1 if kind == "$sub" else 2]:
        if is_constant(constant):
            if kind in ("$add", "$sub") and not number(constant):
                return value
            if kind == "$mul" and number(constant).bit_count() <= 1:
                return (("0",) * (*constant, "1").index("1") + value)[: len(value)]
    return None


def _foregone_bits(a: Word, b: Word, neutral: Bit, decisive: Bit | None) -> Word | None:
    bits: list[Bit] = []
    for x, y in zip(a, b, strict=True):
        if decisive is not None and decisive in (x, y):
            bits.append(decisive)
        elif x == y:
            bits.append("0" if decisive is None else x)
        elif neutral in (x, y):
            bits.append(y if x == neutral else x)
        else:
            return None
    return tuple(bits)


def _foregone_shift(operation: Operation) -> Word | None:
    value, amount = operation.operands
    if set(value) == {"0"}:
        return value
    if not is_constant(amount):
        return None
    places = min(number(amount), len(value))
    if operation.kind == "$shl":
        return (("0",) * places + value)[: len(value)]
    return value[places:] + (value[-1] if operation.kind == "$sshr" and operation.is_signed else "0",) * places


def _foregone_order(operation: Operation) -> Word | None:
    """A comparison that its operands' ranges decide. Lint refuses those, and odd sizes make them."""

    def bounds(word: Word) -> list[int]:
        worths = [1 << place for place in range(len(word))]
        worths[-1] *= -1 if operation.is_signed else 1
        known = sum(worth for worth, bit in zip(worths, word, strict=True) if bit == "1")
        free = [worth for worth, bit in zip(worths, word, strict=True) if bit not in ("0", "1")]
        return [known + sum(pick(worth, 0) for worth in free) for pick in (min, max)]

    verdicts = {_ORDERINGS[operation.kind](*pair) for pair in product(*map(bounds, operation.operands))}
    return word_of(verdicts.pop(), 1) if len(verdicts) == 1 else None


def drop_unread(flow: Dataflow) -> None:
    """Keeps what reaches an output or a child, and of an operation only the bits up to the highest that is read."""
    while _narrow(flow):
        _fold(flow)


def _narrow(flow: Dataflow) -> bool:
    """Drops unread operations and top bits, and says whether an operation now needs no gate."""
    _drop_unread_registers(flow)
    operations, flow.operations = flow.operations, []
    read, is_foldable = flow.bits_read(), False
    for operation in reversed(operations):
        if read.isdisjoint(operation.result):
            continue
        if operation.kind in LOW_BITS_FIRST and operation.result[-1] not in read:
            width = max(place + 1 for place, bit in enumerate(operation.result) if bit in read)
            operation.result = operation.result[:width]
            cut = 1 if operation.kind == "$shl" else 2
            operation.operands[:cut] = [word[:width] for word in operation.operands[:cut]]
            is_foldable |= _foregone(operation) is not None
        read.update(*operation.operands)
        flow.operations.append(operation)
    flow.operations.reverse()
    return is_foldable


def _drop_unread_registers(flow: Dataflow) -> None:
    if flow.is_probed or not flow.registers:
        return
    cells = [(each.value, [each.next_value]) for each in flow.registers]
    cells += [(each.result, each.operands) for each in flow.operations]
    source = {bit: index for index, (result, _) in enumerate(cells) for bit in result}
    waiting = [*flow.outputs.values(), *(word for child in flow.children for word in child.inputs.values())]
    needed: set[int] = set()
    while waiting:
        for index in {source[bit] for bit in waiting.pop() if bit in source} - needed:
            needed.add(index)
            waiting += cells[index][1]
    flow.registers = [register for index, register in enumerate(flow.registers) if index in needed]
