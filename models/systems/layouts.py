"""The ways to spread a model over its devices, and the search for the best that fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...hw.technology.systems import DEGREES, MAX_DEVICES
from ...inputs.errors import InputError
from .figures import Figures
from .memory import missing_bytes
from .points import Columns, Indices, Points, System, Values

# Few enough candidates at once for their arrays to stay in a processor's cache.
_AT_ONCE = 1 << 13
_COLUMNS = ("count", *DEGREES)

# Keys that order layouts: the least is best, and a later key only breaks ties.
Ranking = Callable[[Figures], Sequence[Values]]


def candidates(system: System) -> Values:
    """Rows of a count and its five degrees. Giving any degree turns `ep` and `cp` off, unless they are given too."""
    census, params = system.model.census, system.params
    return _candidates(
        params.count or 1, params.degrees, census.layers, census.routing.experts if census.routing else 1
    )


@lru_cache(maxsize=4096)
def _candidates(count: int, given: tuple[int | None, ...], layers: int, experts: int) -> Values:
    tp, pp, dp, ep, cp = given
    if any(given):
        ep, cp = ep or 1, cp or 1
    if (pp or 1) > layers:
        raise InputError(f"pp={pp} is more than the model's {layers} layers; lower it")
    if (ep or 1) > experts:
        raise InputError(f"ep={ep} is more than the model's number of experts; choose at most {experts}")

    def divisors(number: int, only: int | None, most: int = MAX_DEVICES) -> list[int]:
        return [each for each in _divisors(number) if each == (only or each) and each <= most]

    rows = [
        (count, tensor, stages, count // (tensor * stages), owners, segments)
        for tensor in divisors(count, tp)
        for stages in divisors(count // tensor, pp, layers)
        if dp in (None, count // (tensor * stages))
        for owners in divisors(count // stages, ep, experts)
        for segments in divisors(tensor, cp)
    ]
    if not rows:
        stated = " ".join(f"{name}={each}" for name, each in zip(DEGREES, given, strict=True) if each)
        raise InputError(
            f"no layout of {count} devices has {stated}; the count is tp × pp × dp, cp divides tp, ep divides tp × dp, "
            f"and pp is at most {layers}"
        )
    return np.array(rows, np.float64)


@lru_cache(maxsize=MAX_DEVICES)
def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def with_count(system: System) -> System:
    """Without a count, the devices that the degrees need are doubled until each node has one and the model fits."""
    params = system.params
    if params.count:
        return system
    tp, pp, dp, ep, cp = (each or 1 for each in params.degrees)
    count = pp * math.lcm(math.lcm(tp, cp) * dp, ep)
    if count < (params.nodes or 1) and params.tp and params.pp and params.dp:
        raise InputError(f"nodes={params.nodes} is more than the layout's {count} devices; lower it")
    while count < (params.nodes or 1):
        count *= 2
    if count > MAX_DEVICES:
        raise InputError(f"that layout takes {count:,} devices; keep it at or under {MAX_DEVICES:,}")
    while True:
        system = replace(system, params=params.model_copy(update={"count": count}))
        if params.tp or 2 * count > MAX_DEVICES or not missing_bytes(with_layouts([system]))[0]:
            return system
        count *= 2


def fastest(figures: Figures) -> Sequence[Values]:
    return (figures.step_ms,)


def with_layouts(systems: Sequence[System], ranking: Ranking = fastest) -> Points:
    """Each system with its best layout that fits, or else the one that lacks least. They serve one model."""
    points, options = Points.of(systems), [candidates(system) for system in systems]
    best, first, waiting = [], 0, 0
    for index, rows in enumerate(options):
        waiting += len(rows)
        if waiting >= _AT_ONCE or index == len(options) - 1:
            best.append(_best(points, first, options[first : index + 1], ranking))
            first, waiting = index + 1, 0
    return laid_out(points, np.concatenate(best))


def laid_out(points: Points, rows: Values) -> Points:
    """Places each of `candidates`' rows in nodes, so that a group which fits one node is not split between two."""
    columns = dict(zip(_COLUMNS, np.ascontiguousarray(rows.T), strict=True))
    count, domain, given = columns["count"], points.hardware.domain, points.params.nodes
    sharing_experts = np.lcm(columns["tp"].astype(int), columns["ep"].astype(int))
    nodes = np.minimum(np.where(given > 0, given, np.ceil(count / domain)), count)
    per_node = np.ceil(count / nodes)
    for group in (columns["tp"], sharing_experts):
        needed = np.where(given > 0, nodes, np.ceil(count / np.maximum(1, domain // group * group)))
        whole = np.ceil(count / group / needed) * group
        is_kept = (whole <= domain) & (count / group >= needed)
        nodes, per_node = np.where(is_kept, needed, nodes), np.where(is_kept, whole, per_node)
    return replace(points, layout=Columns.named(columns | {"nodes": nodes, "per_node": per_node}))


def _best(points: Points, first: int, options: Sequence[Values], ranking: Ranking) -> Values:
    rows, sizes = np.concatenate(options), [len(each) for each in options]
    if len(rows) == len(options):
        return rows
    owners: Indices = np.repeat(np.arange(len(options)), sizes)
    tried = laid_out(points.take(first + owners), rows)
    missing = missing_bytes(tried)
    places = np.zeros(len(rows))
    if len(fitting := np.flatnonzero(missing == 0)):
        places[fitting[np.lexsort(tuple(reversed(ranking(Figures(tried.take(fitting))))))]] = np.arange(
            -len(fitting), 0
        )
    # A layout that fits costs its place in the ranking, which is negative, and any other what it lacks.
    costs, starts = places + missing, np.searchsorted(owners, np.arange(len(options)))
    winners = np.flatnonzero(costs == np.minimum.reduceat(costs, starts)[owners])
    return rows[winners[np.searchsorted(winners, starts)]]
