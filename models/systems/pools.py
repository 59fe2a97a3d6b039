"""The cheapest pools of like replicas that meet a target.

More replicas never make a pool slower or cheaper. So each option's fewest are found by bisection, and an option is
dropped as soon as the replicas that the best cost so far would buy are not enough.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...hw.technology.systems import MAX_BATCH
from ...hw.technology.targets import FIRST_TOKEN_SHARE, Target
from .figures import Figures
from .memory import missing_bytes
from .points import Indices, Points, Values
from .queues import Queue
from .replicas import Readers

Role = Literal["prefill", "decode", "shared"]
# The queue's wait grows without bound as the replicas' time fills up.
MOST_LOAD, MAX_REPLICAS = 0.99, 1 << 30
_FIRST_TRIED, _AT_ONCE = 128, 4096


@dataclass(frozen=True)
class Pools:
    """Options side by side, each of `replicas` of one of the `points`. Those that only decode have no `readers`."""

    target: Target
    role: Role
    points: Points
    readers: Readers | None
    replicas: Values

    def take(self, rows: Indices, replicas: Values | None = None) -> "Pools":
        counts = self.replicas[rows] if replicas is None else replicas
        return Pools(self.target, self.role, self.points.take(rows), self.readers and self.readers.take(rows), counts)

    @property
    def batch(self) -> Values:
        """The users of a replica that decodes."""
        return np.ceil(self.target.users / self.replicas)

    @cached_property
    def _decoding(self) -> Figures:
        return Figures(self.points.with_params(batch=np.minimum(self.batch, MAX_BATCH)))

    @property
    def busy(self) -> Values:
        """The seconds that a bundle takes of its replica. A pipeline cannot decode until the bundle has left it."""
        if not self.readers:
            return 0 * self.replicas
        return self.readers.running if self.role == "shared" else self.readers.busy

    @property
    def load(self) -> Values:
        """The share of a replica's time that goes to prompts."""
        return self.target.requests_per_s * self.busy / (self.replicas * (self.readers.bundle if self.readers else 1))

    @property
    def speed(self) -> Values:
        """A user's mean, since decoding stops for prompts."""
        return (1 - self.load) * self._decoding.tokens_per_s_per_user

    @property
    def fits(self) -> NDArray[np.bool]:
        if self.readers and self.role == "prefill":
            return missing_bytes(self.readers.holding(self.readers.held)) == 0
        sequences = self.batch + (self.readers.bundle if self.readers else 0)
        return (missing_bytes(self.points.with_params(batch=sequences)) == 0) & (self.batch <= MAX_BATCH)

    @cached_property
    def latency(self) -> Values:
        """Seconds to a first token without the queue."""
        if not self.readers:
            return 0 * self.replicas
        return self.readers.latency + (self.readers.handover_seconds() if self.role == "prefill" else 0)

    def queue(self, row: int, replicas: float) -> Queue:
        assert self.readers
        bundle, busy = int(self.readers.bundle[row]), float(self.busy[row])
        return Queue(requests_per_s=self.target.requests_per_s, replicas=int(replicas), bundle=bundle, busy=busy)

    @property
    def watts(self) -> Values:
        """The power at the target's own rate of tokens, even where the pool could give more."""
        idle = self.points.layout.count * self.points.hardware.idle_watts
        watts = self.replicas * idle + (self.target.requests_per_s * self.readers.joules if self.readers else 0)
        if self.role == "prefill":
            return watts
        return watts + self.target.tokens_per_s * (self._decoding.watts - idle) / self._decoding.tokens_per_s

    @cached_property
    def dollars_per_s(self) -> Values:
        hardware = self.points.hardware
        return (
            self.replicas * self.points.layout.count * hardware.dollars_per_s + self.watts * hardware.dollars_per_joule
        )

    def affordable(self, dollars_per_s: float) -> Values:
        """The most replicas that could cost less, were they idle."""
        hardware = self.points.hardware
        each = self.points.layout.count * (hardware.dollars_per_s + hardware.idle_watts * hardware.dollars_per_joule)
        return np.floor(np.minimum(dollars_per_s / np.maximum(each, 1e-30), MAX_REPLICAS))


def options_of(target: Target, role: Role, replicas: Points, readers: Readers) -> Pools:
    own = None if role == "decode" else readers
    points = own.points if own else replicas
    return Pools(target, role, points, own, np.ones_like(points.layout.count))


def cheapest_fleet(target: Target, replicas: Points, readers: Readers, ceiling: float = np.inf) -> tuple[Pools, ...]:
    """One shared pool, or one for prefill and one for decoding; none if no fleet costs less than `ceiling` a second."""
    fleet: tuple[Pools, ...] = ()

    def cheapest(role: Role, most: float) -> Pools | None:
        return cheapest_pool(options_of(target, role, replicas, readers), most)

    prefill = cheapest("prefill", ceiling) if target.pools != "shared" else None
    if prefill and (decode := cheapest("decode", ceiling - prefill.dollars_per_s[0])):
        fleet, ceiling = (prefill, decode), prefill.dollars_per_s[0] + decode.dollars_per_s[0]
    shared = cheapest("shared", ceiling) if target.pools != "separate" else None
    return (shared,) if shared else fleet


def cheapest_pool(options: Pools, ceiling: float) -> Pools | None:
    """Small replicas come first, so that the many large ones meet a low ceiling."""
    quick = np.flatnonzero(options.latency <= options.target.first_token)
    order = quick[np.argsort(options.points.layout.count[quick], kind="stable")]
    best = None
    for rows in np.split(order, range(_FIRST_TRIED, len(order), _AT_ONCE)):
        for best in _ever_cheaper(_fewest_for_speed(options.take(rows), ceiling), ceiling):
            ceiling = float(best.dollars_per_s[0])
    return best


def _fewest_for_speed(options: Pools, ceiling: float) -> Pools:
    """The options that can keep up, fit and be fast enough, with the fewest replicas that do."""
    low, high = np.maximum(1, np.ceil(options.load / MOST_LOAD)), options.affordable(ceiling)
    if options.role == "decode":
        high = np.minimum(high, options.target.users)

    def is_enough(rows: Indices, replicas: Values) -> NDArray[np.bool]:
        tried = options.take(rows, replicas)
        enough = tried.fits
        if options.role != "prefill" and len(fitting := np.flatnonzero(enough)):
            enough[fitting] = tried.take(fitting).speed >= options.target.speed
        return enough

    rows = np.flatnonzero(low <= high)
    rows = rows[is_enough(rows, high[rows])]
    if options.role == "prefill":
        return options.take(rows, low[rows])
    return options.take(rows, _bisect(lambda at, counts: is_enough(rows[at], counts), low[rows], high[rows]))


def _bisect(is_enough: Callable[[Indices, Values], NDArray[np.bool]], low: Values, high: Values) -> Values:
    """The least of each range that is enough, given that its top is."""
    while len(rows := np.flatnonzero(low < high)):
        middle = np.clip(np.floor(np.sqrt(low[rows] * high[rows])), low[rows], high[rows] - 1)
        enough = is_enough(rows, middle)
        low[rows], high[rows] = np.where(enough, low[rows], middle + 1), np.where(enough, middle, high[rows])
    return high


def _ever_cheaper(options: Pools, ceiling: float) -> Iterator[Pools]:
    """Adds the replicas that the queue needs, from the option that costs least without them."""
    if not len(options.replicas):
        return
    slack, most = options.target.first_token - options.latency, options.affordable(ceiling)
    for row in np.argsort(options.dollars_per_s, kind="stable").tolist():
        if options.dollars_per_s[row] >= ceiling:
            return

        def is_enough(_: object, counts: Values, row: int = row) -> NDArray[np.bool]:
            return np.array([options.queue(row, counts[0]).share_within(slack[row]) >= FIRST_TOKEN_SHARE])

        pool = options.take(np.array([row]))
        if options.readers:
            if not is_enough(None, most[[row]])[0]:
                continue
            pool = replace(pool, replicas=_bisect(is_enough, pool.replicas.copy(), most[[row]]))
        if pool.dollars_per_s[0] < ceiling:
            ceiling = float(pool.dollars_per_s[0])
            most = options.affordable(ceiling)
            yield pool
