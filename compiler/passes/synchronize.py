"""Finds each instruction's waits: the latest commands of other engines that touch what it does, on any path to it."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import pairwise

from ...hw.core.instructions import BRANCHES, FIRST_INSTRUCTION, MOST_UNFINISHED, Engine, Op, Scalar
from ..program import Buffer, Memory, Span
from .emit import Line

_EVERY_ENGINE = (1 << len(Engine)) - 1
# For each engine, the commands that may be unfinished, by line: the fewest that have followed it to that engine, and a
# bit for each engine that is sure to have waited for it.
Pending = list[dict[int, tuple[int, int]]]


def synchronize(lines: list[Line], addresses: dict[Buffer, int]) -> list[tuple[int, ...]]:
    reads, writes = _masks(lines, addresses)
    touches = [read | write for read, write in zip(reads, writes, strict=True)]
    waits = [list(line.instruction.waits) for line in lines]

    def follow(at: int, pending: Pending) -> None:
        engine, read, write = lines[at].instruction.engine, reads[at], writes[at]
        mark = _EVERY_ENGINE if engine is None else 1 << engine
        for other, commands in enumerate(pending) if read or write or engine is None else ():
            wait = waits[at][other]
            for line, (later, marks) in commands.items():
                if later < wait and marks & mark != mark and (write & touches[line] or read & writes[line]):
                    wait = later
            if wait < MOST_UNFINISHED:
                waits[at][other] = wait
                marked = ((line, later, marks | mark * (later >= wait)) for line, (later, marks) in commands.items())
                pending[other] = {line: (later, marks) for line, later, marks in marked if marks != _EVERY_ENGINE}
        if engine is not None:
            older = pending[engine].items()
            pending[engine] = {
                line: (later + 1, marks) for line, (later, marks) in older if later + 1 < MOST_UNFINISHED
            }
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


def _merged(one: dict[int, tuple[int, int]], other: dict[int, tuple[int, int]]) -> dict[int, tuple[int, int]]:
    if one is other:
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

    def located(span: Span) -> tuple[object, int, int]:
        buffer = span.buffer
        if buffer.memory == Memory.ORDER:
            return buffer, 0, 1
        return buffer.memory, addresses[buffer] + span.start, addresses[buffer] + span.stop

    spans = [
        [
            [located(span) for span in side.values() if span.buffer.memory != Memory.EXTERNAL]
            for side in (line.reads, line.writes)
        ]
        for line in lines
    ]
    edges = defaultdict[object, set[int]](set)
    for place, *ends in (span for sides in spans for side in sides for span in side):
        edges[place].update(ends)
    bits = {edge: bit for bit, edge in enumerate((place, end) for place, ends in edges.items() for end in sorted(ends))}

    def mask(side: list[tuple[object, int, int]]) -> int:
        total = 0
        for place, start, stop in side:
            total |= (1 << bits[place, stop]) - (1 << bits[place, start])
        return total

    return [mask(read) for read, _ in spans], [mask(write) for _, write in spans]
