"""Chooses tokens from logits, and samples text from a float model."""

import math
from dataclasses import dataclass

import numpy as np

from ..hw.formats.blocks import Floats, Ints
from ..inputs.errors import InputError
from ..inputs.messages import show
from .description import Network, Parameters
from .reference.decoder import Decoder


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
    rng, sampler, windows = np.random.default_rng(seed), Sampler(), []
    for first in rng.integers(network.vocabulary, size=count).tolist():
        decoder, ids = Decoder(network, parameters), [first]
        while len(ids) < length:
            ids.append(sampler.choose(decoder.step(ids[-1]), rng))
        windows.append(ids)
    return np.array(windows)
