"""Improves a block's order by trial. One task of a stretch is moved, and the result is kept if it is no worse."""

import random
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


def shake(block: Block, order: list[int]) -> list[int]:
    rng, starts, tails = random.Random(_SEED), [0] * len(order), _tails(block, order)
    state, done = _State(0, [[0] * depth for depth in block.depths]), list[int]()
    while order:
        # The second half is shaken again with what follows it.
        stretch, rest = order[: 2 * _STRETCH], order[2 * _STRETCH :]
        stretch = _improved(block, state, starts, stretch, rest, tails, rng)
        state = _run(block, state, starts, stretch[:_STRETCH])
        done, order = done + stretch[:_STRETCH], stretch[_STRETCH:] + rest
    return done


def _run(block: Block, state: _State, starts: list[int], order: list[int]) -> _State:
    """Fills in the tasks' starts."""
    clock, taken = state.clock, [each[-depth:] for each, depth in zip(state.taken, block.depths, strict=True)]
    for at in order:
        engine, start = block.engines[at], 0
        for other, delay in block.before[at]:
            if starts[other] + delay > start:
                start = starts[other] + delay
        if engine == SEQUENCER:
            starts[at] = clock if block.is_branch[at] else max(clock, start)
            clock = starts[at] + block.issuing[at]
            continue
        own = taken[engine]
        clock = max(clock + block.issuing[at], own[-block.depths[engine]] + 1)
        starts[at] = start = max(start, clock + block.offers[engine], own[-1])
        # Upkeep is charged as if it could not run beside a mix, whose reads it would hold up.
        if block.is_upkeep[at]:
            starts[at] = start = max(start, taken[Engine.ATTNRES][-1])
            taken[Engine.ATTNRES][-1] = start + block.busy[at]
        own.append(start + block.busy[at])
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
    block: Block, state: _State, starts: list[int], order: list[int], rest: list[int], tails: _Tails, rng: random.Random
) -> list[int]:
    inside, exits = set(order), dict[int, int]()
    for at in order:
        later = [each for each in block.onward[at] if each[0] not in inside and not block.is_branch[each[0]]]
        if later:
            exits[at] = max(delay + tails.starts[other] for other, delay in later)
    nexts = {block.engines[at]: tails.starts[at] for at in reversed(rest)}

    def ends(order: list[int]) -> list[int]:
        """Of the block, by each way out of the stretch."""
        clock, taken = _run(block, state, starts, order)
        by_engines = (each[-1] + nexts.get(engine, 0) for engine, each in enumerate(taken))
        return [
            clock + (tails.turns[rest[0]] if rest else 0),
            *by_engines,
            *(starts[at] + way for at, way in exits.items()),
        ]

    first_end = max(ends(order))

    def lateness(order: list[int]) -> float:
        """A soft maximum, so that a step towards an earlier end counts too."""
        return sum([2.0 ** min((end - first_end) / 2, _HOPELESS) for end in ends(order)])

    least = lateness(order)
    for _ in range(_TRIES):
        places = {at: float(place) for place, at in enumerate(order)}
        source, target = (rng.random() * len(order) for _ in range(2))
        places[order[int(source)]] = target - 0.5
        shaken = block.in_order(order, places, pulls=target < source)
        if shaken != order and (own := lateness(shaken)) <= least:
            order, least = shaken, own
    return order
