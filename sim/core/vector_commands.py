"""Random vector commands that keep the instruction's rules, and the beats and cycles that they must take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

from ...hw.core.build import Build
from ...hw.core.instructions import (
    REDUCTIONS,
    ROW,
    Element,
    Engine,
    Finish,
    Index,
    Operand,
    Rows,
    Source,
    Target,
    Vector,
)
from ...hw.core.latencies import vector_beats
from ...hw.formats.blocks import ceil_div
from ...models.exact.core.storage import Values

_SCRATCH_TARGETS = (Target.SCRATCH, Target.SHIFTED)
_ARRAY_TARGETS = (Target.TOKEN_VECTORS, Target.REPEAT_VECTORS)


class VectorCommand(NamedTuple):
    instruction: Vector
    values: Values = Values()
    routed: tuple[int, ...] = ()


class _Beat(NamedTuple):
    """`reads` and `writes` hold the address of a row and the number of one of its parts."""

    reads: set[tuple[int, int]]
    writes: set[tuple[int, int]]


def _beats(command: VectorCommand, lanes: int) -> Iterator[_Beat]:
    each, values, routed = command
    length = each.length + values.z
    for repeat, ordinal in product(range(each.repeats), range(values.y + each.tokens)):
        token = routed[ordinal] if each.routed else values.x + ordinal
        indices = {Index.NONE: 0, Index.ORDINAL: ordinal, Index.TOKEN: token, Index.REGISTER: values.w}

        def locate(rows: Rows, element: int, repeat: int = 0, indices: dict = indices) -> tuple[int, int]:
            start = rows.address + indices[rows.index] + repeat * rows.repeat_step
            return start + element // ROW * rows.row_step, element % ROW // lanes

        operands = [operand for operand in (each.a, each.b, each.c) if operand.source == Source.SCRATCH]
        moved = {Element.FIXED: 0, Element.REPEAT: repeat, Element.REGISTER: values.w}
        broadcasts = {locate(x, x.lane + moved[x.element]) for x in operands if x.element != Element.OWN}
        for row_start in range(0, length, ROW):
            firsts = range(row_start, min(row_start + ROW, length), lanes)
            surveys = vector_beats(lanes, each, min(ROW, length - row_start)) - len(firsts)
            for number, first in enumerate([*firsts[1 : 1 + surveys], *firsts], start=-surveys):
                reads = {locate(x, first, repeat) for x in operands if x.element == Element.OWN} | broadcasts
                is_last, broadcasts = number >= 0 and first + lanes >= length, set()
                if each.finish in REDUCTIONS:
                    element = each.first_index + repeat + values.w * (each.target == Target.SHIFTED)
                    writes = {locate(each.result, element)} if is_last else set()
                else:
                    end = row_start + ROW if is_last else first + lanes
                    writes = {locate(each.result, element, repeat) for element in range(first, end, lanes)}
                yield _Beat(reads, writes if each.target in _SCRATCH_TARGETS else set())


def finishing_cycles(build: Build, commands: Sequence[VectorCommand]) -> list[int]:
    """When each finishes by the rules of `VectorEngine`'s docstring, if all are valid from cycle 0."""
    latencies, lanes = build.latencies, build.vector_lanes
    readable: dict[tuple[int, int], int] = {}
    start, picks_readable, cycles = latencies.leads[Engine.VECTOR] - 1, 0, []
    for command in commands:
        each = command.instruction
        for reads, writes in _beats(command, lanes):
            waits = [readable.get(place, 0) for place in reads] + [picks_readable] * (each.a.source == Source.PICKED)
            banks = [address % build.banks for address in {address for address, _ in reads}]
            start = max([start + 1, *waits]) + max(map(banks.count, banks), default=1) - 1
            written = start + latencies.vector_dependency(lanes, each.finish)
            readable |= {place: max(written, readable.get(place, 0)) for place in writes}
        picks_readable = start + latencies.vector_write if each.finish == Finish.PICK else picks_readable
        cycles.append(start + latencies.vector_write)
    return cycles


def random_number(build: Build, random: Random, octaves: int) -> int:
    """An element that lies within `octaves` of 1. It may be zero, at a limit, or not normalized."""
    form, limit = build.floats, 1 << build.vector_bits - 1
    if random.random() < 0.05:
        return form.pack(*form.nearest(0))
    extremes = (limit - 1, -limit, limit // 2, -limit // 2)
    mantissa = random.choice(extremes) if random.random() < 0.1 else random.randrange(-limit, limit)
    return form.pack(mantissa, random.randint(-octaves, octaves) - form.fraction_bits)


def rows_touched(command: VectorCommand) -> tuple[list[int], list[int]]:
    """The rows of the scratchpad that it reads, and those that it writes."""
    beats = list(_beats(command, ROW))
    return sorted({row for beat in beats for row, _ in beat.reads}), sorted(
        {row for beat in beats for row, _ in beat.writes}
    )


def _blocks_written(build: Build, command: VectorCommand) -> list[tuple[int, int, int]]:
    """The line, lane and segment of each block for the array."""
    each, values, _ = command
    result, batch, segments = each.result, build.mac.batch, len(build.mac.segments)
    turns = product(range(each.repeats), range(values.y + each.tokens), range(ceil_div(each.length + values.z, ROW)))
    places = [
        (ordinal, repeat * result.repeat_step + row) if each.target == Target.TOKEN_VECTORS else (repeat, row)
        for repeat, ordinal, row in turns
    ]
    return [
        (result.address + row // segments * result.row_step + v // batch, v % batch, row % segments)
        for v, row in places
    ]


def lines_written(build: Build, command: VectorCommand) -> set[int]:
    """Of the window or of the array's activations, whichever is its target."""
    each, values, _ = command
    if each.target == Target.WINDOW:
        first = each.result.address + values.w // ROW * each.result.row_step
        return set(range(first, first + ceil_div(each.length + values.z, ROW)))
    return {line for line, _, _ in _blocks_written(build, command)} if each.target in _ARRAY_TARGETS else set()


def random_command(
    build: Build,
    random: Random,
    recent: Sequence[int],
    earlier: Finish,
    result_rows: int,
    routed: tuple[int, ...] | None = None,
) -> VectorCommand:
    """Its operands are often `recent` rows, and its results go to the first `result_rows`.

    `earlier` is the finish of the command before. Without `routed` tokens, it draws some.
    """
    finish, target = _random_kind(build, random)
    while True:
        command = _any_command(build, random, finish, target, recent, earlier, result_rows)
        if _is_legal(build, command := command if routed is None else command._replace(routed=routed), result_rows):
            return command


def random_commands(build: Build, random: Random, count: int) -> list[VectorCommand]:
    """Results go to the lower half of the scratchpad, so that the upper half keeps its numbers."""
    commands: list[VectorCommand] = []
    recent = [0]
    while len(commands) < count:
        earlier = commands[-1].instruction.finish if commands else Finish.NONE
        commands.append(random_command(build, random, recent[-3:], earlier, build.scratch_rows // 2))
        recent += rows_touched(commands[-1])[1]
    return commands


def _random_kind(build: Build, random: Random) -> tuple[Finish, Target]:
    kinds = [(finish, Target.SCRATCH) for finish in Finish] + [(Finish.NONE, Target.SCRATCH)] * 4
    kinds += [(finish, Target.SHIFTED) for finish in REDUCTIONS] + [(Finish.PICK, Target.NOWHERE)] * 2
    kinds += [(Finish.NONE, target) for target in (*_ARRAY_TARGETS, Target.NOWHERE)]
    return random.choice(kinds + [(Finish.FIX, Target.WINDOW)] * bool(build.window_lines))


def _any_command(
    build: Build,
    random: Random,
    finish: Finish,
    target: Target,
    recent: Sequence[int],
    earlier: Finish,
    result_rows: int,
) -> VectorCommand:
    def often(usual: int, *others: int) -> int:
        return usual if random.random() < 0.6 else random.choice(others)

    def rows(address: int) -> dict:
        far = random.randrange(build.scratch_rows)
        steps = {"row_step": often(1, 0, 2, 4, 5, far), "repeat_step": often(3, 0, 1, 9, far)}
        return {"address": address, "index": Index(often(Index.NONE, *Index)), **steps}

    def operand(other: Source) -> Operand:
        source = other if other == Source.PICKED and earlier == Finish.PICK and random.random() < 0.7 else None
        return Operand(
            source=source or random.choices([Source.SCRATCH, other, Source.ZERO], [12, 3, 1])[0],
            element=Element(often(Element.OWN, *Element)),
            lane=often(random.randrange(ROW), 0, ROW - 1),
            **rows(random.choice(recent) if random.random() < 0.5 else random.randrange(build.scratch_rows)),
        )

    has_one_token = target in (Target.WINDOW, Target.REPEAT_VECTORS)
    tokens = 1 if has_one_token else often(1, *range(1, min(build.tokens, 4) + 1))
    length = often(random.randint(1, ROW), 1, ROW, ROW + 1, 2 * ROW, *random.sample(range(ROW, 3 * ROW), 4))
    values = Values(
        x=random.randint(0, build.tokens - tokens),
        y=random.randint(0, tokens),
        z=often(0, length, random.randint(0, length)),
        w=often(random.randrange(3), *random.sample(range(3 * ROW), 4)),
    )
    a, b, c = operand(Source.PICKED), operand(Source.CONSTANT), operand(Source.CONSTANT)
    in_place = random.choice([a, b, c])
    lines = build.window_lines if target == Target.WINDOW else build.activation_lines
    result = Rows(**rows(random.randrange(result_rows if target in _SCRATCH_TARGETS else lines)))
    if target in _SCRATCH_TARGETS and random.random() < 0.2:
        result = Rows(**{name: getattr(in_place, name) for name in vars(result)})
    instruction = Vector(
        a=a,
        b=b,
        c=c,
        b_constant=random_number(build, random, 3),
        c_constant=random_number(build, random, 3),
        subtract=random.random() < 0.5,
        finish=finish,
        target=target,
        result=result,
        mxfp8=build.mxfp8 and random.random() < 0.5,
        length=length - values.z,
        repeats=1 if finish == Finish.PICK or target == Target.WINDOW else often(1, 2, 3, 5),
        tokens=tokens - values.y,
        routed=random.random() < 0.4,
        point=often(18, 0, 3, 30, 127, random.randrange(128)),
        rank=random.randrange(build.ranks + (finish != Finish.PICK)),
        first_index=often(0, 1, ROW - 1, 2 * ROW + 3, random.getrandbits(min(build.pick_bits, build.widths.count))),
    )
    if finish == Finish.PICK and a.source == Source.PICKED:
        instruction = replace(instruction, rank=build.ranks - 1)
    routed = random.sample(range(build.tokens), random.randint(tokens, min(build.tokens, tokens + 2)))
    return VectorCommand(instruction, values, tuple(sorted(routed)))


def _is_legal(build: Build, command: VectorCommand, result_rows: int) -> bool:
    """Everything lies in its memory, no place is written twice, and a result replaces operands only row for row."""
    each, values, routed = command
    tokens, result = values.y + each.tokens, each.result
    if each.routed and tokens > len(routed):
        return False
    if each.finish == Finish.PICK and each.first_index + each.length + values.z > 1 << build.pick_bits:
        return False
    beats = list(_beats(command, ROW))
    if any(address >= build.scratch_rows for beat in beats for address, _ in beat.reads):
        return False
    if each.target == Target.WINDOW:
        return max(lines_written(build, command)) < build.window_lines
    if each.target in _ARRAY_TARGETS:
        blocks = _blocks_written(build, command)
        return len(set(blocks)) == len(blocks) and max(blocks)[0] < build.activation_lines
    written = [place for beat in beats for place in beat.writes]
    if any(address >= result_rows for address, _ in written):
        return False
    if each.finish in REDUCTIONS:
        is_apart = tokens == 1 or result.index in (Index.ORDINAL, Index.TOKEN)
        return is_apart and not any(beat.reads & {*written} for beat in beats)
    return len({*written}) == len(written) and all(beat.reads & {*written} <= beat.writes for beat in beats)
