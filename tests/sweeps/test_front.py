"""The front, the spread along it, and the search."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kpugen.flows.sweeps.front import pareto_front, spread
from kpugen.flows.sweeps.search import search, whole_grid


def brute_force(rows):
    def beats(a, b):
        return all(x <= y for x, y in zip(a, b, strict=True)) and a != b

    return [at for at, row in enumerate(rows) if not any(beats(other, row) for other in rows)]


@given(
    st.integers(2, 4).flatmap(lambda count: st.lists(st.tuples(*[st.integers(-3, 4)] * count), min_size=1, max_size=40))
)
def test_the_front_equals_a_brute_force_one(rows):
    front = pareto_front(np.array(rows, float)).tolist()
    assert sorted(front) == brute_force(rows)
    assert [rows[at] for at in front] == sorted(rows[at] for at in front)


def test_no_points_have_no_front():
    assert [len(pareto_front(np.zeros((0, count)))) for count in (2, 3)] == [0, 0]


def test_points_to_confirm_are_the_ends_and_then_evenly_between_them():
    curve = np.array([(2.0**at, -(3.0**at)) for at in range(9)])
    assert [spread(curve, count).tolist() for count in (0, 2, 3, 5)] == [[], [0, 8], [0, 4, 8], [0, 2, 4, 6, 8]]
    assert spread(curve.repeat(2, axis=0), 99).tolist() == list(range(0, 18, 2))


def test_a_search_is_seeded_keeps_its_budget_and_finds_most_of_a_front():
    sizes = [8] * 5

    def costs(places):
        waste = ((places[:, 1:] - [2, 5, 3, 6]) ** 2).sum(axis=1)
        return np.column_stack([places[:, 0] + waste, waste - places[:, 0]]).astype(float)

    def searched(seed):
        tried = []

        def score(places):
            tried.extend(places.tolist())
            return np.array(tried)[pareto_front(costs(np.array(tried)))]

        search(sizes, 1000, seed, score)
        return list(map(tuple, tried))

    first = searched(0)
    assert first == searched(0) != searched(1) and len(set(first)) == len(first) == 1000
    # A thousand of the 32,768 at random would hit a quarter of one of these eight.
    assert len({(size, 2, 5, 3, 6) for size in range(8)} & set(first)) >= 7


def test_a_search_can_take_all_but_one_point():
    tried = []
    search([2, 3, 4], 23, 0, lambda places: tried.extend(places.tolist()) or places[:1])
    grid = list(map(list, itertools.product(range(2), range(3), range(4))))
    assert whole_grid([2, 3, 4]).tolist() == grid and sum(place in tried for place in grid) == 23
