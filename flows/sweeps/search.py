"""Chooses the points to score. A place has an index into each key's values."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import Ints

ROUNDS, FIRST_SHARE, RANDOM_SHARE = 24, 0.25, 0.1


def whole_grid(sizes: Sequence[int]) -> Ints:
    return np.indices(sizes, np.int64).reshape(len(sizes), -1).T


def search(sizes: Sequence[int], budget: int, seed: int, score: Callable[[Ints], Ints]) -> None:
    """Starts at random, and then tries the neighbours of the best so far. The grid must be larger than the budget.

    `score` takes new places, and gives the best of all places until now.
    """
    rng, seen, highs = np.random.default_rng(seed), set[bytes](), np.array(sizes)
    best = np.zeros((0, len(sizes)), np.int64)
    for goal in np.unique(np.linspace(max(1, FIRST_SHARE * budget), budget, ROUNDS).astype(int)).tolist():
        new, reach = [], 1
        while wanted := goal - len(seen):
            for place in _proposals(rng, highs, best, max(64, wanted), reach):
                if len(seen) < goal and place.tobytes() not in seen:
                    seen.add(place.tobytes())
                    new.append(place)
            reach += 1
        best = score(np.array(new))


def _proposals(rng: Generator, highs: Ints, best: Ints, count: int, reach: int) -> Ints:
    """Returns places to try. Each differs from a good one in about `reach` keys, and some cross two good ones."""
    anywhere = rng.integers(highs, size=(count, len(highs)))
    if not len(best):
        return anywhere
    parents, mates = best[rng.integers(len(best), size=(2, count))]
    places = np.where((rng.random((count, 1)) < 0.2) & (rng.random(parents.shape) < 0.5), mates, parents)
    changed = rng.random(places.shape) < (reach - 0.5) / len(highs)
    changed[np.arange(count), rng.integers(len(highs), size=count)] = True
    stepped = np.clip(places + rng.choice([-1, 1], places.shape), 0, highs - 1)
    places = np.where(changed, np.where(rng.random(places.shape) < 0.7, stepped, anywhere), places)
    return np.where(rng.random((count, 1)) < RANDOM_SHARE * reach, anywhere, places)
