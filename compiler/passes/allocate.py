"""Gives each buffer on the chip an address, and each operand of a vector command a bank of its own if it can."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Element, Index, Source, Vector
from ...hw.formats.blocks import ceil_div
from ..expressions import ZERO
from ..program import Buffer, Command, Condition, Memory, Statement, commands_in
from .lifetimes import lifetimes
from .schedule import Times

ON_CHIP = (Memory.SCRATCH, Memory.ACTIVATIONS, Memory.WINDOW, Memory.KEPT_STATE, Memory.KEPT_WEIGHTS)
_REST = 32
# For two buffers, how many beats would lose a cycle at each difference of their addresses' banks.
Clashes = dict[Buffer, dict[Buffer, Counter[int]]]


@dataclass(frozen=True)
class Allocation:
    addresses: dict[Buffer, int]
    sizes: dict[Memory, int]


def allocate(statements: list[Statement], times: dict[Command, Times], build: Build) -> Allocation:
    """Two buffers share a place only if the schedule expects one to be done with before the other is wanted."""
    lives, commands = lifetimes(statements, _buffers_of), list(commands_in(statements))
    cycles = dict[Buffer, Times]()
    for command in commands:
        for buffer in _buffers_of(command) if command in times else ():
            start, finish = cycles.get(buffer, times[command])
            cycles[buffer] = Times(min(start, times[command].start), max(finish, times[command].finish))

    addresses, sizes, clashes = dict[Buffer, int](), dict[Memory, int](), _clashes(commands, build)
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
    starts, stops = np.zeros((2, len(buffers)), int)
    begins, ends, earlies, lates = bounds

    def settle(at: int, margin: int, size: float) -> None:
        buffer, (begin, end, early, late) = buffers[at], bounds[:, at].tolist()
        is_rival = ((begins < end + margin) & (begin - margin < ends) | (earlies <= late) & (early <= lates)) & (
            stops > 0
        )
        is_rival[at] = False
        taken = sorted(zip(starts[is_rival].tolist(), stops[is_rival].tolist(), strict=True))
        address = _first_fit(buffer.size, taken, _best_banks(clashes[buffer], addresses, banks), banks)
        if address + buffer.size <= size:
            addresses[buffer], starts[at], stops[at] = address, address, address + buffer.size

    for at in range(len(buffers)):
        settle(at, 0, math.inf)
    size = int(stops.max(initial=0))
    # Where there is room to spare, rows rest for a while, in case their last reader is later than was expected.
    for at, buffer in enumerate(buffers):
        if not buffer.persistent:
            settle(at, _REST, size)
    return size


def _buffers_of(user: Command | Condition) -> list[Buffer]:
    spans = (*user.reads.values(), *user.writes.values()) if isinstance(user, Command) else ()
    return [span.buffer for span in spans]


def _first_fit(size: int, taken: list[tuple[int, int]], banks: list[int], count: int) -> int:
    def from_on(address: int) -> int:
        return address + min((bank - address) % count for bank in banks)

    address = from_on(0)
    for start, stop in taken:
        if address + size <= start:
            break
        address = from_on(stop) if stop > address else address
    return address


def _best_banks(clashes: dict[Buffer, Counter[int]], addresses: dict[Buffer, int], banks: int) -> list[int]:
    lost = [0] * banks
    for other, beats in clashes.items():
        for difference, count in beats.items() if other in addresses else ():
            lost[(addresses[other] + difference) % banks] += count
    return [bank for bank in range(banks) if lost[bank] == min(lost)]


def _clashes(commands: list[Command], build: Build) -> Clashes:
    clashes: Clashes = defaultdict(lambda: defaultdict(Counter))
    for command in commands:
        if not isinstance(each := command.instruction, Vector):
            continue
        rows = max(1, ceil_div(each.length + command.values.get("z", ZERO).typical, ROW))
        operands = [
            (getattr(each, key), command.reads[key]) for key in "abc" if getattr(each, key).source == Source.SCRATCH
        ]
        for (one, first), (other, second) in combinations(operands, 2):
            # An operand that moves with the tokens meets every bank of one that does not.
            is_level = build.tokens == 1 or (one.index == Index.NONE) == (other.index == Index.NONE)
            for beat in (
                range(min(rows * each.repeats, build.banks)) if is_level and first.buffer is not second.buffer else ()
            ):
                repeat, row = divmod(beat, rows)
                own, theirs = (
                    span.start
                    + operand.address
                    + (operand.element == Element.OWN) * (row * operand.row_step + repeat * operand.repeat_step)
                    for operand, span in ((one, first), (other, second))
                )
                clashes[first.buffer][second.buffer][theirs - own] += rows * each.repeats
                clashes[second.buffer][first.buffer][own - theirs] += rows * each.repeats
    return clashes
