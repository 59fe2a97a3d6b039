"""What of the instruction set a sequencer must be able to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter, or_
from typing import Self

from .encoding import FieldWidths
from .instructions import MOST_UNFINISHED, REGISTERS, Engine, Instruction, Op, Scalar, Vector


@dataclass(frozen=True, kw_only=True)
class Repertoire:
    """`registers` lists those that x, y, z and w may name. No `Op.MULTIPLY`'s immediate has other `factor_bits`.

    `Op.PICK` reads the first `picked_ranks`.
    """

    ops: tuple[Op, ...]
    registers: tuple[tuple[int, ...], ...]
    factor_bits: tuple[int, ...]
    picked_ranks: int = 1

    @classmethod
    def whole(cls, widths: FieldWidths) -> Self:
        return cls(ops=tuple(Op), registers=(tuple(range(1, REGISTERS)),) * 4, factor_bits=tuple(range(widths.wide)))

    @classmethod
    def of(cls, program: Sequence[Instruction]) -> Self:
        scalars = [each for each in program if isinstance(each, Scalar)]
        written = {each.result for each in scalars} - {0}
        factors = reduce(or_, (each.immediate for each in scalars if each.op == Op.MULTIPLY), 0)
        return cls(
            ops=tuple(sorted({each.op for each in scalars})),
            registers=tuple(tuple(sorted(written & set(map(attrgetter(name), program)))) for name in "xyzw"),
            factor_bits=tuple(bit for bit in range(factors.bit_length()) if factors >> bit & 1),
            picked_ranks=1 + max((each.immediate for each in scalars if each.op == Op.PICK), default=0),
        )


def awaited_engines(commands: Sequence[Instruction]) -> tuple[Engine, ...]:
    waits = {each.waits for each in commands}
    return tuple(engine for engine in Engine if any(each[engine] < MOST_UNFINISHED for each in waits))


def used_values(commands: Sequence[Instruction]) -> tuple[str, ...]:
    """The fields that the sequencer fills in, without those that are zero or unread in all these commands."""
    names = [name for name in "xyzw" if any(map(attrgetter(name), commands))]
    return (*names, *["routed_tokens"] * any(isinstance(each, Vector) and each.routed for each in commands))
