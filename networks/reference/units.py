"""What the three units compute, in float64."""

import numpy as np

from ...hw.formats.blocks import Floats


def matrix_product(weights: Floats, activations: Floats) -> Floats:
    """`[outputs, inputs]` weights applied to `[..., inputs]` activations."""
    return activations @ weights.T


def kda_step(state: Floats, q: Floats, k: Floats, v: Floats, alpha: Floats, beta: Floats) -> tuple[Floats, Floats]:
    """One token on a `[..., key, value]` state. Returns the new state and its read-out."""
    decayed = alpha[..., :, None] * state
    correction = beta[..., None] * (v - np.einsum("...k,...kv->...v", k, decayed))
    updated = decayed + k[..., :, None] * correction[..., None, :]
    return updated, np.einsum("...k,...kv->...v", q, updated)


def attnres_mix(sources: Floats, query: Floats, eps: float) -> Floats:
    """The softmax-weighted sum of `[sources, width]`. The query is the projection times the norm's gain."""
    scores = sources @ query / np.sqrt(np.mean(sources**2, axis=-1) + eps)
    weights = np.exp(scores - scores.max())
    return weights @ sources / weights.sum()
