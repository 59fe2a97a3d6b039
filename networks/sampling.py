"""Chooses tokens from logits, and samples text from a float model."""

import math
from dataclasses import dataclass

import numpy as np

from ..hw.formats.blocks import Floats, Ints
from ..inputs.errors import InputError
from ..inputs.messages import show
from .description import Network, Parameters
from .reference.decoder import Decoder

_WINDOWS_AT_ONCE = 16


@dataclass(frozen=True)
class Sampler:
    """A temperature of zero takes the argmax. `top_p` keeps the fewest likeliest tokens that reach that probability."""

    temperature: float = 1.0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"a temperature of {show(self.temperature)} is out of range; choose 0 or more")
        if not 0 < self.top_p <= 1:
            raise InputError(f"a top-p of {show(self.top_p)} is out of range; choose a number above 0, up to 1")

    def choose(self, logits: Floats, rng: np.random.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        order = np.argsort(-logits, kind="stable")
        with np.errstate(over="ignore"):
            totals = np.cumsum(np.exp((logits[order] - logits.max()) / self.temperature))
        kept = totals[: np.searchsorted(totals, self.top_p * totals[-1]) + 1]
        return int(order[np.searchsorted(kept, rng.random() * kept[-1])])


def sampled_windows(network: Network, parameters: Parameters, count: int, length: int, seed: int) -> Ints:
    """`[window, position]` ids of the model's own text. Each window starts from a random token."""
    rngs, sampler = np.random.default_rng(seed).spawn(count), Sampler()
    windows = np.zeros((count, length), np.int64)
    windows[:, 0] = [rng.integers(network.vocabulary) for rng in rngs]
    for first in range(0, count, _WINDOWS_AT_ONCE):
        own = slice(first, first + _WINDOWS_AT_ONCE)
        decoder = Decoder(network, parameters, sequences=len(rngs[own]))
        for position in range(1, length):
            rows = decoder.extend(windows[own, position - 1].tolist())
            windows[own, position] = list(map(sampler.choose, rows, rngs[own]))
    return windows
