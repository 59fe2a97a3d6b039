"""How long a prompt waits for a replica.

Prompts arrive at random. Each `bundle` of them in a row goes to the next replica in turn, and keeps it busy for a fixed
time. A bundle's last prompt then waits as in an M/D/c queue with a server for each place in each replica's bundle, and
the others wait for it too. The distribution is exact: it is Franx's for that queue.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .points import Values

_NEGLIGIBLE, _MOST_PLACES = 1e-7, 40


@dataclass(frozen=True, kw_only=True)
class Queue:
    """Times are in seconds. The replicas must be able to keep up."""

    requests_per_s: float
    replicas: int
    bundle: int
    busy: float

    def share_within(self, wait: float) -> float:
        """Gives the share of the prompts that start within `wait`."""
        from scipy.special import gammainc, pdtr  # slow to import, and only a plan needs it

        rounds, places = math.floor(wait / self.busy) + 1, min(self.bundle, _MOST_PLACES)
        behind = np.floor((np.arange(places) + 0.5) * self.bundle / places)
        is_filled = np.where(behind > 0, gammainc(np.maximum(behind, 1), self.requests_per_s * wait), 1)
        room = float(rounds * self.replicas * self.bundle - 1) - behind[:, None] - np.arange(len(self._waiting))
        arrivals = max(0, self.requests_per_s * (rounds * self.busy - wait))
        return float(np.mean(is_filled * ((pdtr(np.maximum(room, 0), arrivals) * (room >= 0)) @ self._waiting)))

    def wait(self, share: float) -> float:
        """Gives the least wait within which that share of the prompts start."""
        from scipy.optimize import brentq

        if self.share_within(0) >= share:
            return 0
        longest = self.busy
        while self.share_within(longest) < share:
            longest *= 2
        return float(brentq(lambda wait: self.share_within(wait) - share, 0, longest, xtol=1e-9))  # pyright: ignore[reportArgumentType]

    @cached_property
    def _waiting(self) -> Values:
        """The chance of each queue length. That is a random walk's highest point, found by Spitzer's identity."""
        servers, mean = self.replicas * self.bundle, self.requests_per_s * self.busy
        # On the circle of this radius, the generating function of the walk's step is at its least, and under 1.
        log_radius = math.log(servers / mean)
        if servers - mean - servers * log_radius < math.log(_NEGLIGIBLE):
            return np.ones(1)
        size = 1 << math.ceil(math.log2(64 + 40 / log_radius + 20 * math.sqrt(servers)))
        logs = log_radius + 2j * np.pi * np.arange(size) / size
        series = np.fft.fft(-np.log1p(-np.exp(mean * np.expm1(logs) - servers * logs))).real / size
        rises = np.append(0, series[1 : size // 2] * np.exp(-log_radius * np.arange(1, size // 2)))
        chances = np.fft.irfft(np.exp(np.fft.rfft(rises, size) - rises.sum()))
        return chances[: np.searchsorted(np.cumsum(chances), 1 - _NEGLIGIBLE) + 1]
