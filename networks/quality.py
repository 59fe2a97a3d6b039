"""How well a model predicts a text, and how far another's logits are from its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..hw.formats.blocks import Floats, Ints
from ..inputs.errors import InputError
from .description import Network, Parameters
from .reference.decoder import Decoder

WINDOW = 256
# Gives the `[position, vocabulary]` logits of one window's ids, from an empty state.
Logits = Callable[[list[int]], Floats]


@dataclass(frozen=True, kw_only=True)
class Quality:
    """`tokens` are the positions that have a next token to predict, and every figure is a mean over them.

    `kl` is the divergence of the other model's distribution from the float model's, in nats.
    """

    perplexity: float
    float_perplexity: float
    kl: float
    top1_agreement: float
    tokens: int


def windows_of(ids: Sequence[int], count: int | None = None, length: int = WINDOW) -> Ints:
    """`[window, position]` ids, end to end from the start: `count` windows, or all the whole ones."""
    if count is not None and count < 1:
        raise InputError(f"cannot score {count} windows; choose 1 or more")
    if len(ids) < (wanted := (count or max(1, len(ids) // length)) * length):
        fix = "give a longer text" + ", or fewer windows" * (len(ids) >= length)
        raise InputError(f"the text has {len(ids):,} tokens, and its windows of {length} need {wanted:,}; {fix}")
    return np.array(ids[:wanted]).reshape(-1, length)


def float_logits(network: Network, parameters: Parameters) -> Logits:
    return lambda ids: Decoder(network, parameters).extend(ids)


def perplexity(logits: Logits, windows: Ints) -> float:
    return _exp(np.mean([_loss(_log_probabilities(logits, ids), ids) for ids in windows.tolist()]))


def compare(logits: Logits, reference: Logits, windows: Ints) -> Quality:
    means = []
    for ids in windows.tolist():
        got, wanted = _log_probabilities(logits, ids), _log_probabilities(reference, ids)
        kl, agreement = (np.exp(wanted) * (wanted - got)).sum(axis=1), got.argmax(axis=1) == wanted.argmax(axis=1)
        means.append((_loss(got, ids), _loss(wanted, ids), kl.mean(), agreement.mean()))
    loss, float_loss, kl, agreement = np.mean(means, axis=0).tolist()
    return Quality(
        perplexity=_exp(loss),
        float_perplexity=_exp(float_loss),
        kl=max(0.0, kl),
        top1_agreement=agreement,
        tokens=windows[:, 1:].size,
    )


def _log_probabilities(logits: Logits, ids: list[int]) -> Floats:
    """Of each position but the last."""
    rows = logits(ids)[:-1]
    rows = rows - rows.max(axis=1, keepdims=True)
    return rows - np.log(np.exp(rows).sum(axis=1, keepdims=True))


def _loss(log_probabilities: Floats, ids: list[int]) -> float:
    return -float(log_probabilities[np.arange(len(ids) - 1), ids[1:]].mean())


def _exp(loss: float | np.floating) -> float:
    """A model of random weights may have a perplexity past any float's range."""
    return math.exp(min(loss, 700))
