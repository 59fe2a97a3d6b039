"""A KDA sub-layer in float64."""

import numpy as np

from ...hw.formats.blocks import Floats
from ..layers.kda import UNIT_NORM_EPS, Kda
from .scope import Scope, rms_norm, sigmoid
from .units import kda_step


def kda_layer(kda: Kda, scope: Scope, x: Floats) -> Floats:
    by_head = len(x), kda.heads, kda.head_dim
    q, k, v = (_convolved(kda, scope, part, x).reshape(by_head) for part in "qkv")
    q, k = (each / np.sqrt((each**2).sum(axis=-1, keepdims=True) + UNIT_NORM_EPS) for each in (q, k))
    rate, slope = (scope.product("f2", scope.product("f1", x)) + scope["dtb"]).reshape(by_head), scope["A"][:, None]
    alpha = np.exp(
        -slope * np.logaddexp(0, rate) if kda.decay_floor is None else kda.decay_floor * sigmoid(slope * rate)
    )
    beta = sigmoid(scope.product("b", x))
    state, outputs = scope.memory.get("state", np.zeros((kda.heads, kda.head_dim, kda.head_dim))), np.empty(by_head)
    for at in range(len(x)):
        state, outputs[at] = kda_step(state, q[at] / np.sqrt(kda.head_dim), k[at], v[at], alpha[at], beta[at])
    scope.memory["state"] = state
    gate = scope.product("g2", scope.product("g1", x)) if kda.gate_rank else scope.product("g", x)
    gated = scope.traces["core"] = rms_norm(outputs, scope["onorm.w"], scope.eps) * sigmoid(gate).reshape(by_head)
    return scope.product("o", gated.reshape(len(x), -1))


def _convolved(kda: Kda, scope: Scope, part: str, x: Floats) -> Floats:
    """A projection, through its causal convolution and SiLU."""
    inputs = scope.product(part, x)
    history = np.concatenate([scope.memory.get(part, np.zeros((kda.taps - 1, inputs.shape[1]))), inputs])
    scope.memory[part] = history[len(x) :]
    total = (np.lib.stride_tricks.sliding_window_view(history, kda.taps, axis=0) * scope[f"{part}conv"]).sum(axis=-1)
    return total * sigmoid(total)
