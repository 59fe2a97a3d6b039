"""How many experts a batch touches, and how unevenly, when each token chooses at random."""

import math
from functools import lru_cache

import numpy as np

from ...networks.census import Routing
from .points import Values


def distinct_experts(routing: Routing, tokens: Values) -> Values:
    return routing.experts * (1 - (1 - routing.chosen / routing.experts) ** tokens)


def fullest_rank(routing: Routing, tokens: Values, ranks: Values) -> tuple[Values, Values]:
    """The most distinct experts on any one rank, and the most choices that fall on one: each a mean over steps."""
    stride = ranks.max() + 1
    cases, places = np.unique(np.ceil(tokens - 1e-9) * stride + ranks, return_inverse=True)
    pairs = (divmod(int(case), int(stride)) for case in cases)
    experts, choices = np.array([_fullest(routing.experts, routing.chosen, *pair) for pair in pairs]).T
    return experts[places], choices[places]


@lru_cache(maxsize=1 << 16)
def _fullest(experts: int, chosen: int, tokens: int, ranks: int) -> tuple[float, float]:
    owned, chance = math.ceil(experts / ranks), chosen / experts
    touched = 1 - (1 - chance) ** tokens
    distinct = min(experts * touched, max(1, _mean_largest(owned, touched, ranks)))
    return distinct, min(tokens * chosen, max(distinct, _mean_largest(owned * tokens, chance, ranks)))


def _mean_largest(trials: int, chance: float, samples: int) -> float:
    """Gives the mean of the largest of so many binomial samples, summing only within eight deviations."""
    mean = trials * chance
    if samples == 1 or chance >= 1:
        return mean
    reach = 8 * math.sqrt(mean * (1 - chance)) + 10
    low, high = max(0, int(mean - reach)), min(trials, int(mean + reach))
    values = np.arange(low, high)
    logs = np.append(0, np.cumsum(np.log((trials - values) / (values + 1) * chance / (1 - chance))))
    at_most = np.cumsum(np.exp(logs - logs.max()))
    return max(mean, low + float(np.sum(1 - (at_most / at_most[-1]) ** samples)))
