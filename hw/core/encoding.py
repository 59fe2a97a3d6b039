"""Instructions as words of memory. Fields lie in the order of their declaration, lowest first, after the opcode."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from operator import attrgetter
from typing import Any, get_args, get_type_hints

from ..formats.blocks import ceil_div, ceil_log2
from .instructions import (
    KINDS,
    MOST_UNFINISHED,
    REGISTERS,
    ROW,
    Engine,
    Instruction,
    LoadRows,
    LoadWeights,
    Store,
    Transfer,
    Vector,
)

OPCODE_BITS, WAIT_BITS = ceil_log2(len(KINDS)), MOST_UNFINISHED.bit_length()
SEQUENCERS_OWN = ("waits", "x", "y", "z", "w")


@dataclass(frozen=True, kw_only=True)
class FieldWidths:
    """Bits of each kind of field. `wide` is also the width of a register."""

    address: int
    count: int
    wide: int
    register: int = ceil_log2(REGISTERS)
    lane: int = ceil_log2(ROW)
    small: int = 7
    word: int = 32


@cache
def field_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


@cache
def field_bits(kind: type, widths: FieldWidths) -> dict[str, int]:
    def bits(name: str, hint: Any) -> int:
        if name == "waits":
            return WAIT_BITS * len(Engine)
        if dataclasses.is_dataclass(hint):
            return sum(field_bits(hint, widths).values())
        if isinstance(hint, type):
            return max(hint).bit_length() if issubclass(hint, IntEnum) else 1
        return getattr(widths, get_args(hint)[1])

    return {name: bits(name, hint) for name, hint in field_types(kind).items()}


def body_bits(kind: type[Instruction], widths: FieldWidths) -> int:
    """The width of the fields that follow those that all instructions have."""
    return sum(bits for name, bits in field_bits(kind, widths).items() if name not in SEQUENCERS_OWN)


def value_bits(kind: type[Instruction], widths: FieldWidths, tokens: int) -> dict[str, int]:
    """What an engine gets of its registers. A vector command also marks the tokens that were routed at its dispatch."""
    values = dict.fromkeys("xyzw", widths.count)
    values |= {"x": widths.wide} if issubclass(kind, Transfer | LoadWeights) else {}
    values |= {"z": widths.word} if kind is Store else {}
    values |= dict.fromkeys("xyz", widths.wide) if kind is LoadRows else {}
    return values | ({"routed_tokens": tokens} if kind is Vector else {})


@cache
def instruction_bytes(widths: FieldWidths) -> int:
    return ceil_div(OPCODE_BITS + max(sum(field_bits(kind, widths).values()) for kind in KINDS), 8)


@cache
def _sized_fields(kind: type) -> dict[str, str]:
    """The name of each one's width in `FieldWidths`. The fields of an operand have dotted names."""
    sized = dict[str, str]()
    for name, hint in field_types(kind).items():
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            sized |= {f"{name}.{inner}": width for inner, width in _sized_fields(hint).items()}
        elif not (name == "waits" or isinstance(hint, type)):
            sized[name] = get_args(hint)[1]
    return sized


def fitting_widths(program: Sequence[Instruction], least: FieldWidths) -> FieldWidths:
    """The narrowest that hold every field of a program."""
    widths = dataclasses.asdict(least)
    for kind in KINDS:
        own = [each for each in program if type(each) is kind]
        for name, width in _sized_fields(kind).items():
            widths[width] = max(widths[width], max(map(attrgetter(name), own), default=0).bit_length())
    return FieldWidths(**widths)


def pack_fields(fields: Any, widths: FieldWidths) -> int:
    word = 0
    for name, bits in reversed(field_bits(type(fields), widths).items()):
        value = getattr(fields, name)
        if isinstance(value, tuple):
            value = sum(each << at * WAIT_BITS for at, each in enumerate(value))
        elif not isinstance(value, int):
            value = pack_fields(value, widths)
        if value >> bits:
            raise OverflowError(f"{name}={value} does not fit in {bits} bits")
        word = word << bits | value
    return word


def _unpack_fields(kind: Any, word: int, widths: FieldWidths) -> Any:
    values: dict[str, Any] = {}
    for (name, bits), hint in zip(field_bits(kind, widths).items(), field_types(kind).values(), strict=True):
        value, word = word % (1 << bits), word >> bits
        if name == "waits":
            values[name] = tuple(value >> at * WAIT_BITS & MOST_UNFINISHED for at in range(len(Engine)))
        elif dataclasses.is_dataclass(hint):
            values[name] = _unpack_fields(hint, value, widths)
        else:
            values[name] = hint(value) if isinstance(hint, type) else value
    return kind(**values)


def encode(instruction: Instruction, widths: FieldWidths) -> bytes:
    word = pack_fields(instruction, widths) << OPCODE_BITS | KINDS.index(type(instruction))
    return word.to_bytes(instruction_bytes(widths), "little")


def decode(content: bytes, widths: FieldWidths) -> Instruction:
    word = int.from_bytes(content, "little")
    return _unpack_fields(KINDS[word % (1 << OPCODE_BITS)], word >> OPCODE_BITS, widths)
