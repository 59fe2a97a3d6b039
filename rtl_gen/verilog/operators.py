"""Amaranth's operators as operations on words."""

from typing import NamedTuple

from .dataflow import COMPARISONS, SHIFTS, Operation, Word, is_constant, without_extension, without_zeros

_UNARY = {"~": "$not", "-": "$neg", "b": "$reduce_bool", "r|": "$reduce_or", "r&": "$reduce_and", "r^": "$reduce_xor"}
_BINARY = {
    **{"&": "$and", "|": "$or", "^": "$xor", "+": "$add", "-": "$sub", "*": "$mul", "<<": "$shl", ">>": "$shr"},
    **{symbol: kind for kind, symbol in COMPARISONS.items()},
}
# These give the same bits whether their operands are taken as signed or not.
_OF_EITHER_SIGN = {"$add", "$sub", "$mul", "$eq", "$ne"}


class Number(NamedTuple):
    word: Word
    is_signed: bool = False

    def resized(self, width: int) -> Word:
        return (self.word + (self.word[-1] if self.is_signed else "0",) * (width - len(self.word)))[:width]


class Step(NamedTuple):
    """An operation that still needs nets for its result."""

    kind: str
    operands: list[Word]
    width: int
    is_signed: bool = False
    has_signed_operands: bool = False


def unary(symbol: str, a: Number) -> Step:
    kind, width = _UNARY[symbol], len(a.word)
    if kind == "$not":
        return Step(kind, [a.word], width, a.is_signed)
    if kind == "$neg":
        return Step(kind, [a.resized(width + 1)], width + 1, is_signed=True)
    # Verilog has no word of no bits. All of its bits are set, and none is.
    return Step(kind, [a.word or ("1" if kind == "$reduce_and" else "0",)], 1)


def binary(symbol: str, a: Number, b: Number) -> Step:
    if symbol not in _BINARY:
        raise NotImplementedError(f"the exporter takes no {symbol}; use a shift, or a table")
    kind, is_signed = _BINARY[symbol], a.is_signed or b.is_signed
    if kind == "$shr":
        return Step("$sshr" if a.is_signed else kind, [a.word, b.word], len(a.word), a.is_signed, a.is_signed)
    if kind == "$shl":
        width = len(a.word) + (1 << len(b.word)) - 1
        return Step(kind, [a.resized(width), b.word], width, a.is_signed)
    width = len(a.word) + len(b.word) if kind == "$mul" else _common_width(a, b) + (kind in ("$add", "$sub"))
    operands = [a.resized(width), b.resized(width)]
    if kind in COMPARISONS:
        return Step(kind, operands, 1, has_signed_operands=is_signed)
    return Step(kind, operands, width, is_signed or kind == "$sub")


def multiplexer(choice: Word, low: Number, high: Number) -> Step:
    width = _common_width(low, high)
    return Step("$mux", [low.resized(width), high.resized(width), choice], width, low.is_signed or high.is_signed)


def _common_width(a: Number, b: Number) -> int:
    """Beside a signed number, an unsigned one needs a sign bit."""
    return max(len(a.word) + (b.is_signed > a.is_signed), len(b.word) + (a.is_signed > b.is_signed))


def narrow(operation: Operation) -> None:
    """Takes mere extensions off comparisons and the amounts of shifts, once the operands' own bits are known."""
    kind, operands = operation.kind, operation.operands
    if kind in _OF_EITHER_SIGN:
        operation.is_signed = _are_shorter_signed(*operands)
    elif kind in ("$neg", "$shl"):
        operation.is_signed = _is_shorter_signed(operands[0])
    if kind in SHIFTS:
        operands[1] = without_zeros(operands[1]) or ("0",)
    elif kind in COMPARISONS:
        needed = without_extension if operation.is_signed else without_zeros
        width = max(1, *(len(needed(word)) for word in operands))
        operation.operands = [word[:width] or ("0",) for word in operands]


def _is_shorter_signed(word: Word) -> bool:
    return len(word) > 1 and word[-1] == word[-2] != "0"


def _are_shorter_signed(a: Word, b: Word) -> bool:
    """A constant fits either form, so the other operand decides."""
    return any(map(_is_shorter_signed, [b] if is_constant(a) else [a] if is_constant(b) else [a, b]))
