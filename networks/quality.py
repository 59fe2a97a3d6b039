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


@dataclass(frozen=True)
class LayerLoss:
    """The divergence that the error of one layer, or of the head, causes in a model that is otherwise float."""

    name: str
    kl: float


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
    return _exp(np.mean([_loss(_log_probabilities(logits(ids)), ids) for ids in windows.tolist()]))


def compare(logits: Logits, reference: Logits, windows: Ints) -> Quality:
    means = []
    for ids in windows.tolist():
        got, wanted = _log_probabilities(logits(ids)), _log_probabilities(reference(ids))
        agreement = got.argmax(axis=1) == wanted.argmax(axis=1)
        means.append((_loss(got, ids), _loss(wanted, ids), _divergence(got, wanted), agreement.mean()))
    loss, float_loss, kl, agreement = np.mean(means, axis=0).tolist()
    return Quality(
        perplexity=_exp(loss),
        float_perplexity=_exp(float_loss),
        kl=kl,
        top1_agreement=agreement,
        tokens=windows[:, 1:].size,
    )


def layer_losses(
    network: Network, parameters: Parameters, ids: list[int], outputs: Floats, logits: Floats
) -> tuple[LayerLoss, ...]:
    """Shares out another model's error, from its `[position, layer, channel]` outputs and its logits. Worst first.

    A layer's own error is what it gives beyond the float layer, when both take the other model's earlier outputs.
    """
    errors = list[Floats]()

    def follow(layer: int, output: Floats) -> Floats:
        errors.append(outputs[:, layer] - output)
        return outputs[:, layer]

    def with_error_of(chosen: int) -> Floats:
        return Decoder(network, parameters).extend(ids, alter=lambda at, own: own + errors[at] * (at == chosen))

    head_error = logits - Decoder(network, parameters).extend(ids, alter=follow)
    plain = Decoder(network, parameters).extend(ids)
    wanted = _log_probabilities(plain)
    losses = [LayerLoss("head", _divergence(_log_probabilities(plain + head_error), wanted))]
    losses += (
        LayerLoss(f"L{at}", _divergence(_log_probabilities(with_error_of(at)), wanted)) for at in range(len(errors))
    )
    return tuple(sorted(losses, key=lambda each: -each.kl))


def _log_probabilities(logits: Floats) -> Floats:
    """Gives the log-probabilities at each position but the last."""
    rows = logits[:-1] - logits[:-1].max(axis=1, keepdims=True)
    rows -= np.log(np.exp(rows).sum(axis=1, keepdims=True))
    return rows


def _divergence(got: Floats, wanted: Floats) -> float:
    return max(0.0, float((np.exp(wanted) * (wanted - got)).sum(axis=1).mean()))


def _loss(log_probabilities: Floats, ids: list[int]) -> float:
    return -float(log_probabilities[np.arange(len(ids) - 1), ids[1:]].mean())


def _exp(loss: float | np.floating) -> float:
    """A model of random weights may have a perplexity past any float's range."""
    return math.exp(min(loss, 700))
