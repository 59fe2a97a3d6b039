"""Gives each buffer on the chip an address, and each operand of a vector command a bank of its own if it can."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, compress

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import COMPUTING, ROW, Element, Engine, Index, Source, Vector
from ...hw.formats.blocks import ceil_div
from ..expressions import ZERO
from ..program import Buffer, Command, Condition, Memory, Statement, commands_in
from .lifetimes import lifetimes
from .schedule import Times

ON_CHIP = (Memory.SCRATCH, Memory.ACTIVATIONS, Memory.WINDOW, Memory.KEPT_STATE, Memory.KEPT_WEIGHTS)
_REST, _SWEEPS, _AWAITED_WEIGHT = 32, 16, 8
_ROWS_AT_ONCE = 256
# For two buffers, how many beats would lose a cycle at each difference of their addresses' banks.
Clashes = dict[Buffer, dict[Buffer, dict[int, int]]]


@dataclass(frozen=True)
class Allocation:
    addresses: dict[Buffer, int]
    sizes: dict[Memory, int]


def allocate(statements: list[Statement], times: dict[Command, Times], build: Build) -> Allocation:
    """Two buffers share a place only if the schedule expects one to be done with before the other is wanted."""
    lives, commands = lifetimes(statements, _buffers_of), list(commands_in(statements))
    cycles = dict[Buffer, tuple[int, int]]()
    for command in commands:
        if own := times.get(command):
            for buffer in _buffers_of(command):
                start, finish = cycles.get(buffer) or own[:2]
                cycles[buffer] = min(start, own.start), max(finish, own.finish)

    addresses, sizes, clashes = dict[Buffer, int](), dict[Memory, int](), _clashes(commands, times, build)
    # With one token, each clash is a cycle of the step. So banks are first chosen with no regard to room.
    addresses |= _annealed_banks(clashes, build.banks) if build.tokens == 1 and build.vector_lanes == ROW else {}
    for memory in ON_CHIP:
        buffers = [each for each in lives if each.memory == memory]
        # Kept weights lie in the order of their loads.
        buffers.sort(key=lambda each: -each.size * (memory != Memory.KEPT_WEIGHTS))
        bounds = np.array([(lives[each].start, lives[each].stop, *cycles[each]) for each in buffers]).reshape(-1, 4).T
        bounds[:, [each.persistent for each in buffers]] = np.array([[0], [1 << 62]] * 2)
        sizes[memory] = _pack(buffers, bounds, clashes, addresses, build.banks)
    return Allocation(addresses, sizes)


def _pack(buffers: list[Buffer], bounds: np.ndarray, clashes: Clashes, addresses: dict[Buffer, int], banks: int) -> int:
    """`bounds` are the buffers' first and last places in the program, and then their cycles. Returns the size."""
    # Where each lies. A buffer that has no place yet takes an empty range, which is in nobody's way.
    ranges = [(0, 0)] * len(buffers)

    def settle(margin: int, size: float, *, moves_all: bool) -> None:
        for at, (buffer, rivals) in enumerate(zip(buffers, _rivals(bounds, margin), strict=True)):
            if moves_all or not buffer.persistent:
                taken = sorted(set(compress(ranges, rivals.tobytes())))
                address = _first_fit(buffer.size, taken, _best_banks(clashes[buffer], addresses, banks), banks)
                if address + buffer.size <= size:
                    addresses[buffer], ranges[at] = address, (address, address + buffer.size)

    settle(0, math.inf, moves_all=True)
    size = max((stop for _, stop in ranges), default=0)
    # Where there is room to spare, rows rest for a while, in case their last reader is later than was expected.
    settle(_REST, size, moves_all=False)
    return size


def _rivals(bounds: np.ndarray, margin: int) -> Iterator[np.ndarray]:
    """For each buffer, whether each other is in use at the same time, or within `margin` places of it."""
    begins, ends, earlies, lates = bounds
    for first in range(0, len(begins), _ROWS_AT_ONCE):
        begin, end, early, late = bounds[:, first : first + _ROWS_AT_ONCE, None]
        is_rival = (begins < end + margin) & (begin - margin < ends) | (earlies <= late) & (early <= lates)
        np.fill_diagonal(is_rival[:, first:], False)
        yield from is_rival


def _buffers_of(user: Command | Condition) -> list[Buffer]:
    return [span.buffer for span in (*user.reads.values(), *user.writes.values())] if isinstance(user, Command) else []


def _first_fit(size: int, taken: list[tuple[int, int]], banks: list[int], count: int) -> int:
    """The lowest address in one of the `banks`, of `count`, that leaves room between the `taken` ranges."""
    skips = _skips(tuple(banks), count)
    address = skips[0]
    for start, stop in taken:
        if address + size <= start:
            break
        if stop > address:
            address = stop + skips[stop % count]
    return address


@lru_cache(maxsize=1024)
def _skips(banks: tuple[int, ...], count: int) -> list[int]:
    """From each bank to the nearest of `banks` at or after it."""
    return [min((bank - first) % count for bank in banks) for first in range(count)]


def _lost_beats(clashes: dict[Buffer, dict[int, int]], addresses: dict[Buffer, int], banks: int) -> list[int]:
    """For each bank in which a buffer might start."""
    lost = [0] * banks
    for other, beats in clashes.items():
        if (address := addresses.get(other)) is not None:
            for difference, count in beats.items():
                lost[(address + difference) % banks] += count
    return lost


def _best_banks(clashes: dict[Buffer, dict[int, int]], addresses: dict[Buffer, int], banks: int) -> list[int]:
    lost = _lost_beats(clashes, addresses, banks)
    least = min(lost)
    return [bank for bank in range(banks) if lost[bank] == least]


def _annealed_banks(clashes: Clashes, banks: int) -> dict[Buffer, int]:
    """Each buffer in turn takes its best bank, under noise that dies down."""
    chosen, rng = dict[Buffer, int](), random.Random(0)
    for left in reversed(range(_SWEEPS)):
        noise = 2 * _AWAITED_WEIGHT * left / _SWEEPS
        for buffer, own in clashes.items():
            lost = [each + noise * rng.random() for each in _lost_beats(own, chosen, banks)]
            chosen[buffer] = lost.index(min(lost))
    return chosen


def _clashes(commands: list[Command], times: dict[Command, Times], build: Build) -> Clashes:
    clashes: Clashes = defaultdict(lambda: defaultdict(lambda: defaultdict(int)))
    scratch = Source.SCRATCH

    def add(first: Buffer, own: int, second: Buffer, theirs: int, beats: int) -> None:
        if first is not second:
            clashes[first][second][theirs - own] += beats
            clashes[second][first][own - theirs] += beats

    for command in commands:
        if not isinstance(each := command.instruction, Vector):
            continue
        named = ("a", each.a), ("b", each.b), ("c", each.c)
        operands = [(operand, command.reads[key]) for key, operand in named if operand.source is scratch]
        weight = _AWAITED_WEIGHT if times[command].is_awaited else 1
        rows = max(1, ceil_div(each.length + command.values.get("z", ZERO).typical, ROW))
        for (one, first), (other, second) in combinations(operands, 2):
            # An operand that moves with the tokens meets every bank of one that does not.
            is_level = build.tokens == 1 or (one.index == Index.NONE) == (other.index == Index.NONE)
            for beat in range(min(rows * each.repeats, build.banks)) if is_level else ():
                repeat, row = divmod(beat, rows)
                own, theirs = [
                    span.start
                    + operand.address
                    + (operand.element == Element.OWN) * (row * operand.row_step + repeat * operand.repeat_step)
                    for operand, span in ((one, first), (other, second))
                ]
                add(first.buffer, own, second.buffer, theirs, rows * each.repeats * weight)
    for together in _meetings(commands, times) if build.tokens == 1 else ():
        for (one, first, own), (other, second, theirs) in combinations(together, 2):
            if one != other:
                add(first, own, second, theirs, _AWAITED_WEIGHT // 2)
    return clashes


def _meetings(
    commands: list[Command], times: dict[Command, Times]
) -> Iterable[list[tuple[Engine | None, Buffer, int]]]:
    """For each cycle, the engines that are expected to read the scratchpad and the rows, and then those that write."""
    cycles, scratch = defaultdict[tuple[int, bool], list[tuple[Engine | None, Buffer, int]]](list), Memory.SCRATCH
    for command in (each for each in commands if each.instruction.engine in COMPUTING):
        engine, (start, finish, _) = command.instruction.engine, times[command]
        sides = (command.reads, False), (command.writes, True)
        spans = [(span, writes) for side, writes in sides for span in side.values() if span.buffer.memory is scratch]
        for at, (span, writes) in enumerate(spans):
            # A unit reads its operands in turn. Only the first reads and the last writes are counted.
            for row in range(min(span.stop - span.start, 1 if writes and engine == Engine.MATRIX else 2)):
                cycle = finish - row if writes else start + row + at * (engine == Engine.KDA)
                cycles[cycle, writes].append((engine, span.buffer, span.stop - 1 - row if writes else span.start + row))
    return cycles.values()
