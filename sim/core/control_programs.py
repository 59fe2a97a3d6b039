"""Random programs for the control alone, and any program as it lies in memory."""

import dataclasses
from enum import IntEnum
from random import Random
from typing import Any

from ...hw.core.build import PROGRAM_LINE, Build
from ...hw.core.encoding import FieldWidths, encode, field_bits, field_types
from ...hw.core.instructions import (
    BRANCHES,
    FIRST_INSTRUCTION,
    MOST_UNFINISHED,
    REGISTERS,
    Engine,
    Instruction,
    Op,
    Scalar,
)
from ...hw.formats.blocks import round_up

# The program writes the table's first entries, and the load engine as many after them.
ENTRIES = 4
_COUNTER, _INDEX = REGISTERS - 1, REGISTERS - 2


def control_program(build: Build, random: Random, length: int) -> tuple[Instruction, ...]:
    """One that ends, with loops, skips and any waits. Its commands have any fields, so no real engine could run it."""
    program: list[Instruction] = [Scalar(op=Op.WRITE, immediate=at) for at in range(ENTRIES)]
    while len(program) < length:
        program.append(Scalar(op=Op.ADD, result=_COUNTER))
        start = FIRST_INSTRUCTION + len(program)
        for _ in range(random.randint(1, 30)):
            program += _random_steps(build, random, FIRST_INSTRUCTION + len(program))
        program.append(Scalar(op=Op.ADD, result=_COUNTER, x=_COUNTER, immediate=1))
        program.append(Scalar(op=Op.BRANCH_BELOW, x=_COUNTER, immediate=random.randint(1, 3), target=start))
    return (*program, Scalar(op=Op.END, immediate=random.getrandbits(32), waits=(0,) * len(Engine)))


def backlog_program(build: Build, random: Random, backlogs: int) -> tuple[Instruction, ...]:
    """Gives one engine many commands, and then each other engine one that waits for some of those and nothing else."""
    program: list[Instruction] = []

    def add(engine: Engine, waits: tuple[int, ...]) -> None:
        program.append(dataclasses.replace(_random_fields(build.engines[engine], build.widths, random), waits=waits))

    for _ in range(backlogs):
        busy, *others = random.sample(list(build.engines), len(build.engines))
        for _ in range(count := random.randint(1, MOST_UNFINISHED)):
            add(busy, Scalar.waits)
        for engine in others[random.randrange(2) :]:
            left = random.choice((0, 0, random.randrange(count)))
            add(engine, tuple(left if each == busy else MOST_UNFINISHED for each in Engine))
    return (*program, Scalar(op=Op.END, waits=(0,) * len(Engine)))


def _random_steps(build: Build, random: Random, place: int) -> list[Instruction]:
    kinds, wide = list(build.engines.values()), build.widths.wide
    waits = tuple(random.choice((0, 1, 2, 14, *[MOST_UNFINISHED] * 16)) for _ in Engine)
    common: dict[str, Any] = {"waits": waits, **{name: random.randrange(REGISTERS) for name in "xyzw"}}
    if random.random() < 0.4:
        each = dataclasses.replace(_random_fields(random.choice(kinds), build.widths, random), **common)
        # A long run without waits reaches the limit on unfinished commands.
        return [each, *[dataclasses.replace(each, waits=Scalar.waits)] * 17 * (random.random() < 0.04)]
    op, result = random.choice([op for op in Op if op != Op.END]), random.randrange(_INDEX)
    number = random.choice((0, random.randrange(4), random.getrandbits(wide)))
    each = Scalar(op=op, result=result, immediate=number, **common)

    def indexed(most: int, **changes: int) -> list[Instruction]:
        limited = Scalar(op=Op.MINIMUM, result=_INDEX, x=random.randrange(REGISTERS), immediate=random.randint(0, most))
        return [limited, dataclasses.replace(each, **changes)]

    if op in BRANCHES:
        return [dataclasses.replace(each, target=place + 2), Scalar(op=Op.ADD, result=result, x=result, immediate=1)]
    if op in (Op.READ, Op.WRITE):
        return indexed(1, x=_INDEX, immediate=random.randrange(ENTRIES * (1 + (op == Op.READ)) - 1))
    if op == Op.PICK:
        return indexed(
            build.tokens - 1, x=_INDEX, immediate=0 if build.program_lines else random.randrange(build.ranks)
        )
    if op == Op.NEXT_EXPERT:
        search = indexed(build.tokens, y=_INDEX, immediate=random.randint(1, build.ranks))
        return [*search, Scalar(op=Op.ROUTED, result=random.randrange(_INDEX))]
    return [each]


def _random_fields(kind: Any, widths: FieldWidths, random: Random) -> Any:
    def chosen(hint: Any, bits: int) -> Any:
        if dataclasses.is_dataclass(hint):
            return _random_fields(hint, widths, random)
        if isinstance(hint, type):
            return random.choice(list(hint)) if issubclass(hint, IntEnum) else random.random() < 0.5
        return random.getrandbits(bits)

    return kind(**{name: chosen(field_types(kind)[name], bits) for name, bits in field_bits(kind, widths).items()})


def program_image(build: Build, program: tuple[Instruction, ...]) -> bytes:
    """The signature, the instructions, and the bytes after them that the chip may read."""
    size = build.instruction_bytes
    words = [build.signature.ljust(size, b"\0"), *(encode(each, build.widths) for each in program)]
    return b"".join(words).ljust(
        (round_up(len(words), PROGRAM_LINE) + build.program_lines * PROGRAM_LINE) * size, b"\0"
    )
