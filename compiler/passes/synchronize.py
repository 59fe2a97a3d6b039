"""Finds each instruction's waits: the latest commands of other engines that touch what it does, on any path to it."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush
from itertools import count, pairwise

from ...hw.core.instructions import BRANCHES, FIRST_INSTRUCTION, MOST_UNFINISHED, Engine, Op, Scalar
from ..program import Buffer, Memory, Span
from .emit import Line

_EVERY_ENGINE = (1 << len(Engine)) - 1
# An engine keeps its own commands in order.
_OTHERS = {engine: [int(other) for other in Engine if other != engine] for engine in (*Engine, None)}
# For each engine, the commands that may be unfinished, by line: the fewest that have followed it to that engine, and a
# bit for each engine that is sure to have waited for it.
Pending = list[dict[int, tuple[int, int]]]


def synchronize(lines: list[Line], addresses: dict[Buffer, int]) -> list[tuple[int, ...]]:
    reads, writes = _masks(lines, addresses)
    touches = [read | write for read, write in zip(reads, writes, strict=True)]
    waits = [list(line.instruction.waits) for line in lines]
    stated = {at for at, own in enumerate(waits) if min(own) < MOST_UNFINISHED}

    # An engine none of whose commands touch the same things need not be searched.
    touched, written = [0] * len(Engine), [0] * len(Engine)
    for line, touch, write in zip(lines, touches, writes, strict=True):
        if (engine := line.instruction.engine) is not None:
            touched[engine], written[engine] = touched[engine] | touch, written[engine] | write

    def follow(at: int, pending: Pending) -> None:
        engine, read, write, own = lines[at].instruction.engine, reads[at], writes[at], waits[at]
        mark = _EVERY_ENGINE if engine is None else 1 << engine
        for other in _OTHERS[engine] if read or write or (engine is None and at in stated) else ():
            if not (commands := pending[other]):
                continue
            wait = own[other]
            for line, (later, marks) in commands.items() if write & touched[other] or read & written[other] else ():
                if later < wait and marks & mark != mark and (write & touches[line] or read & writes[line]):
                    wait = later
            if wait < MOST_UNFINISHED:
                own[other], pending[other] = wait, _marked(commands, wait, mark)
        if engine is not None:
            older, last = pending[engine].items(), MOST_UNFINISHED - 1
            pending[engine] = {line: (later + 1, marks) for line, (later, marks) in older if later < last}
            if read or write:
                pending[engine][at] = 0, mark

    blocks, entries, unvisited = _blocks(lines), {0: [{} for _ in Engine]}, [0]
    while unvisited:
        first = heappop(unvisited)
        (stop, successors), pending = blocks[first], list(entries[first])
        for at in range(first, stop):
            follow(at, pending)
        for successor in successors:
            merged = list(map(_merged, entries.get(successor, pending), pending))
            if merged != entries.get(successor):
                entries[successor] = merged
                if successor not in unvisited:
                    heappush(unvisited, successor)
    return [tuple(each) for each in waits]


def _marked(commands: dict[int, tuple[int, int]], wait: int, mark: int) -> dict[int, tuple[int, int]]:
    """Marks the commands that a wait covers, and drops those that every engine has now waited for."""
    return {
        line: state if state[0] < wait else (state[0], state[1] | mark)
        for line, state in commands.items()
        if state[0] < wait or state[1] | mark != _EVERY_ENGINE
    }


def _merged(one: dict[int, tuple[int, int]], other: dict[int, tuple[int, int]]) -> dict[int, tuple[int, int]]:
    if one == other:
        return one
    both = {
        line: (min(one[line][0], other[line][0]), one[line][1] & other[line][1]) for line in one.keys() & other.keys()
    }
    return one | other | both


def _blocks(lines: list[Line]) -> dict[int, tuple[int, list[int]]]:
    """By the first line of each run without a branch: where it stops, and the lines that may follow it."""
    exits = dict[int, list[int]]()
    for after, line in enumerate(lines, start=1):
        if isinstance(each := line.instruction, Scalar) and each.op in (*BRANCHES, Op.END):
            is_jump = each.op == Op.BRANCH_EQUAL and not (each.x or each.y or each.immediate)
            exits[after] = [] if each.op == Op.END else [each.target - FIRST_INSTRUCTION, *[after] * (not is_jump)]
    firsts = sorted({0, len(lines), *exits, *(line for targets in exits.values() for line in targets)})
    blocks = {first: (stop, exits.get(stop, [stop])) for first, stop in pairwise(firsts)}
    return blocks | {len(lines): (len(lines), [])}


def _masks(lines: list[Line], addresses: dict[Buffer, int]) -> tuple[list[int], list[int]]:
    """What each line reads and writes, with a bit for each run of addresses that no span starts or ends in."""
    spans = {span for line in lines for side in (line.reads, line.writes) for span in side.values()}
    # Each memory is given a range of numbers of its own, and so is each buffer that only keeps an order.
    bases, ranges = defaultdict[object, int](count(0, 1 << 64).__next__), dict[Span, tuple[int, int]]()
    for span in spans:
        buffer = span.buffer
        if buffer.memory is Memory.ORDER:
            ranges[span] = bases[buffer], bases[buffer] + 1
        elif buffer.memory is not Memory.EXTERNAL:
            first = bases[buffer.memory] + addresses[buffer]
            ranges[span] = first + span.start, first + span.stop
    bits = {edge: bit for bit, edge in enumerate(sorted({edge for ends in ranges.values() for edge in ends}))}
    masks = {span: (1 << bits[stop]) - (1 << bits[start]) for span, (start, stop) in ranges.items()}

    def mask(side: Mapping[str, Span]) -> int:
        total = 0
        for span in side.values():
            total |= masks.get(span, 0)
        return total

    return [mask(line.reads) for line in lines], [mask(line.writes) for line in lines]
