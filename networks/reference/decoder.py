"""The whole decode step in float64."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from ..description import Network, Parameters
from .units import attnres_mix, kda_step

UNIT_NORM_EPS = 1e-6


def sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


def rms_norm(x: Floats, gain: Floats, eps: float) -> Floats:
    return gain * x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + eps)


def cosine_gaps(rows: Floats, expected: Floats) -> Floats:
    """`1 - cos` of each pair of rows. Two rows of zeros agree; one alone is as far off as a right angle."""
    lengths = np.linalg.norm(rows, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosines = (rows * expected).sum(axis=-1) / np.where(lengths > 0, lengths, 1)
    return np.where((rows == expected).all(axis=-1), 0, np.maximum(1 - cosines, 0))


class Decoder:
    """Decodes one sequence. `trace` has some inner values of the latest step, by layer and name."""

    def __init__(self, network: Network, parameters: Parameters) -> None:
        self.network, self._parameters = network, parameters
        self.trace: dict[str, np.ndarray] = {}
        self.layer_kinds: dict[str, Callable[[str, Floats], Floats]] = {"kda": self._kda, "mla": self._mla}
        kda = network.kda
        self._states: dict[str, Floats] = defaultdict(lambda: np.zeros((kda.heads, kda.head_dim, kda.head_dim)))
        self._histories: dict[str, Floats] = defaultdict(lambda: np.zeros((kda.heads * kda.head_dim, kda.taps)))
        self._caches: dict[str, list[tuple[Floats, Floats]]] = defaultdict(list)

    def step(self, token: int, experts: Ints | None = None) -> Floats:
        """The logits that follow this token. `experts` overrules the routers, with a row for each layer."""
        network, bank, current = self.network, [], self._parameters["emb"][token]
        for index, attention in enumerate(network.layers):
            layer = f"L{index}."
            x = self._read(bank, current, f"{layer}res_attn", f"{layer}norm1")
            if network.block_size and index % network.block_size == 0:
                bank.append(current)
                current = np.zeros_like(current)
            attended = self.layer_kinds[attention](f"{layer}{attention}.", x)
            y = self._read(bank, current + attended, f"{layer}res_mlp", f"{layer}norm2")
            if index < network.dense_layers:
                fed = self._block(f"{layer}mlp", y)
            else:
                fed = self._moe(f"{layer}moe.", y, None if experts is None else experts[index])
            current = current + attended + fed
            inner = {"attn_in": x, "attn_out": attended, "ffn_in": y, "ffn_out": fed, "out": current}
            self.trace |= {layer + name: value for name, value in inner.items()}
        return self._parameters["head"] @ self._read(bank, current, "res_out", "final_norm")

    def _read(self, bank: list[Floats], current: Floats, mix: str, norm: str) -> Floats:
        """A sub-layer's input: the residual streams, mixed and normed."""
        p, eps = self._parameters, self.network.eps
        if bank:
            current = attnres_mix(np.array([*bank, current]), p[f"{mix}.proj"] * p[f"{mix}.norm.w"], eps)
        return rms_norm(current, p[f"{norm}.w"], eps)

    def _kda(self, name: str, x: Floats) -> Floats:
        p, kda = self._parameters, self.network.kda

        def convolved(part: str) -> Floats:
            history = np.column_stack([self._histories[name + part][:, 1:], p[name + part] @ x])
            self._histories[name + part] = history
            total = (history * p[f"{name}{part}conv"]).sum(axis=1)
            return (total * sigmoid(total)).reshape(kda.heads, -1)

        q, k = (each / np.sqrt((each**2).sum(axis=1, keepdims=True) + UNIT_NORM_EPS) for each in map(convolved, "qk"))
        rate = (p[f"{name}f2"] @ (p[f"{name}f1"] @ x) + p[f"{name}dtb"]).reshape(kda.heads, -1)
        slope = p[f"{name}A"][:, None]
        alpha = np.exp(
            -slope * np.logaddexp(0, rate) if kda.decay_floor is None else kda.decay_floor * sigmoid(slope * rate)
        )
        beta = sigmoid(p[f"{name}b"] @ x)
        self._states[name], output = kda_step(
            self._states[name], q / math.sqrt(kda.head_dim), k, convolved("v"), alpha, beta
        )
        gate = p[f"{name}g2"] @ (p[f"{name}g1"] @ x) if kda.gate_rank else p[f"{name}g"] @ x
        gated = rms_norm(output, p[f"{name}onorm.w"], self.network.eps) * sigmoid(gate).reshape(kda.heads, -1)
        self.trace |= {f"{name}core": gated, f"{name}state": self._states[name]}
        return p[f"{name}o"] @ gated.ravel()

    def _mla(self, name: str, x: Floats) -> Floats:
        p, mla = self._parameters, self.network.mla

        def per_head(part: str, inputs: Floats) -> Floats:
            return (p[name + part] @ inputs).reshape(mla.heads, -1)

        asking = rms_norm(p[f"{name}wq_a"] @ x, p[f"{name}qnorm.w"], mla.eps) if mla.query_rank else x
        query = np.hstack([per_head("wq_c", asking), per_head("wq_r", asking)])
        latent = rms_norm(p[f"{name}wc"] @ x, p[f"{name}knorm.w"], mla.eps)
        key = np.hstack([per_head("wk_c", latent), np.tile(p[f"{name}wk_r"] @ x, (mla.heads, 1))])
        self._caches[name].append((key, per_head("wv", latent)))
        keys, values = (np.array(part) for part in zip(*self._caches[name], strict=True))

        scores = np.einsum("hd,thd->th", query, keys) / math.sqrt(mla.content_dim + mla.extra_dim)
        weights = np.exp(scores - scores.max(axis=0))
        context = self.trace[f"{name}ctx"] = np.einsum("th,thd->hd", weights / weights.sum(axis=0), values)
        return p[f"{name}o"] @ (context.ravel() * (sigmoid(p[f"{name}g"] @ x) if mla.gated else 1))

    def _moe(self, name: str, x: Floats, given: Ints | None) -> Floats:
        p, experts = self._parameters, self.network.experts
        scores = sigmoid(p[f"{name}router"] @ x)
        ranking = self.trace[f"{name}ranking"] = scores + p[f"{name}bias"]
        # A stable sort gives a tie to the lower index.
        chosen = np.argsort(-ranking, kind="stable")[: experts.chosen] if given is None else given
        weights = experts.scale * scores[chosen] / scores[chosen].sum()
        self.trace[f"{name}sel"] = np.array([chosen, weights])
        inputs = p[f"{name}down"] @ x if experts.latent_dim else x
        total = weights @ np.array([self._block(f"{name}e{index}", inputs) for index in chosen])
        if experts.latent_dim:
            total = p[f"{name}up"] @ rms_norm(total, p[f"{name}norm.w"], self.network.eps)
        return total + self._block(f"{name}shared", x) if experts.shared else total

    def _block(self, name: str, x: Floats) -> Floats:
        gate, up = self._parameters[f"{name}.g"] @ x, self._parameters[f"{name}.u"] @ x
        opening = sigmoid(gate)
        if self.network.situ:
            gate, up = (
                bound * np.tanh(each / bound) for bound, each in zip(self.network.situ, (gate, up), strict=True)
            )
        return self._parameters[f"{name}.d"] @ (gate * opening * up)


def decode_layers(
    network: Network, parameters: Parameters, prompt: Sequence[int], positions: int
) -> tuple[Floats, Floats]:
    """`[position, vocabulary]` logits and `[position, layer, channel]` outputs.

    After the prompt, a position takes the argmax of the one before.
    """
    decoder, rows, outputs = Decoder(network, parameters), [], []
    for position in range(positions):
        rows.append(decoder.step(prompt[position] if position < len(prompt) else int(rows[-1].argmax())))
        outputs.append([decoder.trace[f"L{index}.out"] for index in range(len(network.layers))])
    return np.array(rows), np.array(outputs)


def decode(network: Network, parameters: Parameters, prompt: Sequence[int], positions: int) -> Floats:
    return decode_layers(network, parameters, prompt, positions)[0]
