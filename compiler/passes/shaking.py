"""Improves a block's order by trial. One task of a stretch is moved, and the result is kept if it is no worse."""

import random
from functools import cache
from typing import NamedTuple

from ...hw.core.instructions import Engine
from .packing import SEQUENCER, Block

# A stretch has twice so many tasks, and gets so many tries.
_STRETCH, _TRIES = 24, 180
_SEED, _HOPELESS = 0, 100


class _State(NamedTuple):
    """The sequencer's `clock`, and the cycles in which each engine's latest commands leave its queue."""

    clock: int
    taken: list[list[int]]


class _Tails(NamedTuple):
    """From each task's start to the end of the block, and the same from its turn in the sequencer."""

    starts: list[int]
    turns: list[int]


class _Trial(NamedTuple):
    """A task within a stretch. It is `ready` when earlier stretches allow, and follows the stretch's tasks `before`."""

    number: int
    engine: int
    issuing: int
    busy: int
    ready: int
    before: list[tuple[int, int]]
    is_upkeep: bool
    is_branch: bool


def shake(block: Block, order: list[int]) -> list[int]:
    rng, starts, tails = random.Random(_SEED), [0] * len(order), _tails(block, order)
    state, done = _State(0, [[0] * depth for depth in block.depths]), list[int]()
    while order:
        # The second half is shaken again with what follows it.
        stretch, rest = _trials(block, starts, order[: 2 * _STRETCH]), order[2 * _STRETCH :]
        stretch = _improved(block, state, starts, stretch, rest, tails, rng)
        state, numbers = _run(block, state, starts, stretch[:_STRETCH]), [each.number for each in stretch]
        done, order = done + numbers[:_STRETCH], numbers[_STRETCH:] + rest
    return done


def _trials(block: Block, starts: list[int], stretch: list[int]) -> list[_Trial]:
    def trial(at: int) -> _Trial:
        ready = max([0, *(starts[other] + delay for other, delay in block.before[at] if other not in inside)])
        before = [edge for edge in block.before[at] if edge[0] in inside and not _is_implied(block, at, *edge)]
        cycles = block.issuing[at], block.busy[at], ready
        return _Trial(at, block.engines[at], *cycles, before, block.is_upkeep[at], block.is_branch[at])

    inside = set(stretch)
    return list(map(trial, stretch))


def _is_implied(block: Block, task: int, leader: int, delay: int) -> bool:
    """An engine takes its tasks in order, so one already waits as long as another of the same engine is busy."""
    return block.engines[task] == block.engines[leader] != SEQUENCER and delay <= block.busy[leader]


def _run(block: Block, state: _State, starts: list[int], stretch: list[_Trial]) -> _State:
    """Fills in the tasks' starts. It runs for every try, and a comparison takes a third of the time of `max`."""
    depths, offers = block.depths, block.offers
    clock, taken = state.clock, [each[-depth:] for each, depth in zip(state.taken, depths, strict=True)]
    mixes = taken[Engine.ATTNRES]
    for at, engine, issuing, busy, start, before, is_upkeep, is_branch in stretch:
        for other, delay in before:
            if starts[other] + delay > start:
                start = starts[other] + delay
        if engine == SEQUENCER:
            starts[at] = clock if is_branch or clock > start else start
            clock = starts[at] + issuing
            continue
        own, clock = taken[engine], clock + issuing
        if own[-depths[engine]] >= clock:
            clock = own[-depths[engine]] + 1
        if clock + offers[engine] > start:
            start = clock + offers[engine]
        if own[-1] > start:
            start = own[-1]
        # Upkeep is charged as if it could not run beside a mix, whose reads it would hold up.
        if is_upkeep:
            start = max(start, mixes[-1])
            mixes[-1] = start + busy
        starts[at] = start
        own.append(start + busy)
    return _State(clock, taken)


def _tails(block: Block, order: list[int]) -> _Tails:
    starts, turns, following, turn = [0] * len(order), [0] * len(order), [0] * SEQUENCER, 0
    for at in reversed(order):
        engine = block.engines[at]
        tail = max([0, *(delay + starts[other] for other, delay in block.onward[at] if not block.is_branch[other])])
        if engine == SEQUENCER:
            starts[at] = turns[at] = turn = max(tail, block.issuing[at] + turn)
        else:
            starts[at] = following[engine] = max(tail, block.busy[at] + following[engine])
            turns[at] = turn = block.issuing[at] + max(turn, block.offers[engine] + starts[at])
    return _Tails(starts, turns)


def _improved(
    block: Block,
    state: _State,
    starts: list[int],
    stretch: list[_Trial],
    rest: list[int],
    tails: _Tails,
    rng: random.Random,
) -> list[_Trial]:
    inside, exits = {each.number for each in stretch}, list[tuple[int, int]]()
    for at in (each.number for each in stretch):
        later = [each for each in block.onward[at] if each[0] not in inside and not block.is_branch[each[0]]]
        if later:
            exits.append((at, max(delay + tails.starts[other] for other, delay in later)))
    nexts = {block.engines[at]: tails.starts[at] for at in reversed(rest)}
    by_engines = [(engine, nexts.get(engine, 0)) for engine in range(SEQUENCER)]

    def ends(stretch: list[_Trial]) -> list[int]:
        """When the block would end, by each way out of the stretch."""
        clock, taken = _run(block, state, starts, stretch)
        return [
            clock + (tails.turns[rest[0]] if rest else 0),
            *[taken[engine][-1] + way for engine, way in by_engines],
            *[starts[at] + way for at, way in exits],
        ]

    first_end = max(ends(stretch))
    weight = cache(lambda end: 2.0 ** min((end - first_end) / 2, _HOPELESS))

    def lateness(stretch: list[_Trial]) -> float:
        """A soft maximum, so that a step towards an earlier end counts too."""
        return sum(map(weight, ends(stretch)))

    least = lateness(stretch)
    for _ in range(_TRIES):
        source, target = int(rng.random() * len(stretch)), rng.random() * len(stretch)
        shaken = _moved(block, stretch, source, round(target))
        if shaken != stretch and (own := lateness(shaken)) <= least:
            stretch, least = shaken, own
    return stretch


def _moved(block: Block, stretch: list[_Trial], source: int, gap: int) -> list[_Trial]:
    """Moves a task to just before the place `gap`. It pushes its followers ahead, or pulls along what it follows."""
    low, high, way = (source, gap, 1) if gap > source else (gap, source + 1, -1)
    moving, passed, dragged = list[_Trial](), list[_Trial](), {stretch[source].number}
    neighbours = block.followers if way == 1 else block.leaders
    for each in stretch[low:high][::way]:
        if each.number in dragged:
            moving.append(each)
            dragged |= neighbours[each.number]
        else:
            passed.append(each)
    return stretch[:low] + (passed + moving)[::way] + stretch[high:]
