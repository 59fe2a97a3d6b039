"""A dense block and a mixture of experts in float64."""

import numpy as np

from ...hw.formats.blocks import Floats
from ..layers.dense import Dense, Situ
from ..layers.experts import Experts
from .scope import Scope, rms_norm, sigmoid


def dense_layer(dense: Dense, scope: Scope, x: Floats) -> Floats:
    return _block(scope, "", dense.situ, x)


def experts_layer(experts: Experts, scope: Scope, x: Floats) -> Floats:
    scores = sigmoid(scope.product("router", x))
    ranking = scope.traces["ranking"] = scores + scope["bias"]
    # A stable sort gives a tie to the lower index.
    chosen = np.argsort(-ranking, kind="stable")[:, : experts.chosen] if scope.experts is None else scope.experts
    weights = np.take_along_axis(scores, chosen, axis=1)
    weights = experts.scale * weights / (weights.sum(axis=1, keepdims=True) if experts.renormalizes else 1)
    scope.traces["sel"] = np.stack([chosen, weights], axis=1)
    inputs = scope.product("down", x) if experts.latent_dim else x
    total = np.zeros_like(inputs)
    for expert in np.unique(chosen):
        tokens, ranks = np.nonzero(chosen == expert)
        total[tokens] += weights[tokens, ranks, None] * _block(scope, f"e{expert}.", experts.situ, inputs[tokens])
    if experts.latent_dim:
        total = scope.product("up", rms_norm(total, scope["norm.w"], scope.eps))
    return total + _block(scope, "shared.", experts.situ, x) if experts.shared else total


def _block(scope: Scope, name: str, situ: Situ, x: Floats) -> Floats:
    gate, up = scope.product(f"{name}g", x), scope.product(f"{name}u", x)
    opening = sigmoid(gate)
    if situ:
        gate, up = (bound * np.tanh(each / bound) for bound, each in zip(situ, (gate, up), strict=True))
    return scope.product(f"{name}d", gate * opening * up)
