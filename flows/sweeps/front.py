"""The Pareto front of some costs, and points spread along it. Less is better in every column."""

import numpy as np

from ...hw.formats.blocks import Floats, Ints


def pareto_front(costs: Floats) -> Ints:
    """Returns the rows that no other row dominates, sorted by the first column."""
    distinct, kinds = np.unique(costs, axis=0, return_inverse=True)
    kept = np.zeros(len(distinct), bool)
    if distinct.shape[1] == 2:
        # They are in order, so only an earlier row can beat a later one.
        kept = distinct[:, 1] < np.minimum.accumulate(np.append(np.inf, distinct[:-1, 1]))[: len(distinct)]
    else:
        # Nothing beats the row with the least sum of ranks, and it beats many.
        ranks = sum(np.unique(column, return_inverse=True)[1] for column in distinct.T)
        left = np.argsort(ranks, kind="stable")
        while len(left):
            kept[left[0]] = True
            left = left[(distinct[left] < distinct[left[0]]).any(axis=1)]
    rows = np.flatnonzero(kept[kinds.ravel()])
    return rows[np.argsort(kinds.ravel()[rows], kind="stable")]


def spread(costs: Floats, count: int) -> Ints:
    """Picks up to `count` rows of a front: the first, and then always the furthest from those picked, on log scales."""
    if not (len(costs) and count):
        return np.zeros(0, np.int64)
    sizes = np.abs(costs)
    places = np.log(np.maximum(sizes, sizes[sizes > 0].min(initial=1)))
    places /= np.maximum(np.ptp(places, axis=0), 1e-12)
    taken, distances = [0], np.linalg.norm(places - places[0], axis=1)
    while len(taken) < count and distances.max() > 0:
        taken.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[taken[-1]], axis=1))
    return np.sort(taken)
