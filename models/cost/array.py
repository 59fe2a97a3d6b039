"""When the MAC array reads each panel and gives each result.

Its whole pipeline stops while a result waits. So work is placed in *ticks*, the cycles in which the pipeline moves,
and a tick becomes a cycle once the waits of the results ahead of it are known.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from typing import NamedTuple

from ...hw.core.machine import Machine


class Panel(NamedTuple):
    """Each of its `results` takes `words` cycles. If it `waits`, its activations are new."""

    ready: float
    words: int
    results: int
    waits: bool
    in_ring: bool


class Array:
    """A method that returns None does not know its answer until the vector engine has gone further."""

    def __init__(self, machine: Machine) -> None:
        self._queue, self._latency = machine.params.mac_queue, machine.mac.latency + 1
        self.panels: deque[Panel] = deque()
        self.activations: deque[float] = deque()
        self.tiles = 0
        self._next_tick = 0.0
        self._panel_ends: list[float] = []
        self._ring_ends: list[float] = []
        self._ring_totals: list[int] = []
        # For each result: its tick, the cycles lost until it left the pipeline, and when the vector engine took it.
        self._ticks: list[float] = [-1.0]
        self._lost: list[float] = [0.0]
        self._taken: list[float] = [0.0] * (self._queue + 1)

    def advance(self) -> bool:
        """Places all the panels that it can. Returns whether there were any."""
        placed = len(self._panel_ends)
        while self.panels:
            ready, words, results, waits, in_ring = self.panels[0]
            if waits and not self.activations:
                break
            start = self._first_tick(max(ready, self.activations[0]) if waits else ready)
            if start is None:
                break
            self.panels.popleft()
            if waits:
                self.activations.popleft()
            first = start + words - 1 + self._latency
            self._ticks += [first + words * at for at in range(results)]
            self._next_tick = start + words * results
            self.tiles += words * results
            self._panel_ends.append(self._next_tick - 1)
            if in_ring:
                self._ring_ends.append(self._next_tick - 1)
                self._ring_totals.append(words + (self._ring_totals[-1] if self._ring_totals else 0))
        return len(self._panel_ends) > placed

    def panel_read(self, index: int) -> float | None:
        return self._cycle(self._panel_ends[index]) if index < len(self._panel_ends) else None

    def words_freed(self, count: int) -> float | None:
        """When so many of the ring's words have been read for the last time."""
        at = bisect_left(self._ring_totals, count)
        return self._cycle(self._ring_ends[at] - (self._ring_totals[at] - count)) if at < len(self._ring_ends) else None

    def take(self, asked: float, count: int) -> float | None:
        """Takes results, at most one in a cycle. Returns the cycle of the last."""
        ticks, lost, taken = self._ticks, self._lost, self._taken
        first = len(taken) - self._queue
        if first + count > len(ticks):
            return None
        asked -= 1
        # Most of a prediction's time goes here, and `max` is slower than a comparison.
        for at in range(first, first + count):
            if at > len(lost):
                wait = taken[at - 1] - ticks[at - 1]
                lost.append(wait if wait > lost[-1] else lost[-1])
            shown = ticks[at] + lost[at - 1]
            asked = shown if shown > asked + 1 else asked + 1
            taken.append(asked)
        return asked

    def hold(self, until: float) -> None:
        """The latest result is in use for several rows."""
        self._taken[-1] = until

    def _settle(self, results: int) -> bool:
        lost, ticks, taken = self._lost, self._ticks, self._taken
        if results > len(taken):
            return False
        for at in range(len(lost), results):
            lost.append(max(lost[-1], taken[at] - ticks[at]))
        return True

    def _cycle(self, tick: float) -> float | None:
        ahead = bisect_right(self._ticks, tick)
        return tick + self._lost[ahead - 1] if self._settle(ahead) else None

    def _first_tick(self, ready: float) -> float | None:
        tick, ticks = self._next_tick, self._ticks
        while self._settle(ahead := bisect_right(ticks, tick)):
            wanted = ready - self._lost[ahead - 1]
            if wanted <= tick:
                # An empty first stage takes a tile even while the others stand.
                return max(self._next_tick, tick - 1)
            if ahead == len(ticks) or wanted < ticks[ahead]:
                return wanted
            tick = ticks[ahead]
        return None
