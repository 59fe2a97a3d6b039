"""A whole network in float64, a token or many at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...hw.formats.blocks import Floats, Ints
from ..description import Network, Parameters
from ..layers.dense import Dense
from ..layers.experts import Experts
from ..layers.gqa import Gqa
from ..layers.kda import Kda
from ..layers.mla import Mla
from ..layers.spec import SubLayer
from .feed_forward import dense_layer, experts_layer
from .gqa import gqa_layer
from .kda import kda_layer
from .mla import mla_layer
from .scope import Observer, Scope, rms_norm
from .units import attnres_mix

# Each gives a sub-layer's `[token, channel]` output from its spec, its scope and its normed input.
REFERENCES: dict[type[SubLayer], Callable[[Any, Scope, Floats], Floats]] = {
    Kda: kda_layer,
    Mla: mla_layer,
    Gqa: gqa_layer,
    Dense: dense_layer,
    Experts: experts_layer,
}
# Is given a layer's number and its `[token, channel]` output, and returns what is to take that output's place.
Alteration = Callable[[int, Floats], Floats]
# A long prompt is taken in chunks, which bounds the memory of its attention scores.
_CHUNK_TOKENS = 256


def cosine_gaps(rows: Floats, expected: Floats) -> Floats:
    """`1 - cos` of each pair of rows. Two rows of zeros agree; one alone is as far off as a right angle."""
    lengths = np.linalg.norm(rows, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosines = (rows * expected).sum(axis=-1) / np.where(lengths > 0, lengths, 1)
    return np.where((rows == expected).all(axis=-1), 0, np.maximum(1 - cosines, 0))


class Decoder:
    """Decodes one sequence. `traces` has the latest call's inner values by name, with a row for each token.

    With several `sequences`, a call takes as many tokens for each, one sequence after another, and attention's traces
    are those of the last. That reads each matrix from memory once for them all.
    """

    def __init__(
        self, network: Network, parameters: Parameters, observer: Observer | None = None, *, sequences: int = 1
    ) -> None:
        self.network, self.position, self._sequences = network, 0, sequences
        self.traces: dict[str, np.ndarray] = {}
        self._outer = Scope("", parameters, network.eps, observer)
        self._scopes: dict[tuple[str, int], Scope] = {}

    @property
    def trace(self) -> dict[str, np.ndarray]:
        """The latest token's row of `traces`, and the recurrent states after it."""
        states = {f"{each.name}state": each.memory["state"] for each in self._scopes.values() if "state" in each.memory}
        return {name: rows[-1] for name, rows in self.traces.items()} | states

    def step(self, token: int, experts: Ints | None = None) -> Floats:
        """The logits that follow this token. `experts` overrules the routers, with a row for each layer."""
        return self.extend([token], None if experts is None else experts[None])[0]

    def extend(self, tokens: Sequence[int], experts: Ints | None = None, alter: Alteration | None = None) -> Floats:
        """The `[token, vocabulary]` logits that follow each of these tokens. `experts` is `[token, layer, rank]`."""
        network, bank, current = self.network, [], self._outer["emb"][list(tokens)]
        for index, layer in enumerate(network.layers):
            name = f"L{index}."
            x = self._read(bank, current, f"{name}res_attn", f"{name}norm1")
            if network.block_size and index % network.block_size == 0:
                bank.append(current)
                current = np.zeros_like(current)
            each_sequence = enumerate(np.split(x, self._sequences))
            attended = np.concatenate(
                [self._apply(name, layer.attention, own, sequence=at) for at, own in each_sequence]
            )
            y = self._read(bank, current + attended, f"{name}res_mlp", f"{name}norm2")
            fed = self._apply(name, layer.feed_forward, y, None if experts is None else experts[:, index])
            current = current + attended + fed
            current = alter(index, current) if alter else current
            inner = {"attn_in": x, "attn_out": attended, "ffn_in": y, "ffn_out": fed, "out": current}
            self.traces |= {name + key: value for key, value in inner.items()}
        self.position += len(tokens) // self._sequences
        return self._outer.product("head", self._read(bank, current, "res_out", "final_norm"))

    def _apply(self, layer: str, spec: SubLayer, x: Floats, experts: Ints | None = None, sequence: int = 0) -> Floats:
        name, outer = f"{layer}{spec.prefix}.", self._outer
        scope = self._scopes.setdefault((name, sequence), Scope(name, outer.parameters, outer.eps, outer.observer))
        scope.position, scope.experts = self.position, experts
        output = REFERENCES[type(spec)](spec, scope, x)
        self.traces |= {name + key: value for key, value in scope.traces.items()}
        return output

    def _read(self, bank: list[Floats], current: Floats, mix: str, norm: str) -> Floats:
        """A sub-layer's input: the residuals, mixed and normed."""
        p, eps = self._outer, self.network.eps
        if bank:
            query = p[f"{mix}.proj"] * p[f"{mix}.norm.w"]
            current = np.array([attnres_mix(sources, query, eps) for sources in np.stack([*bank, current], axis=1)])
        return rms_norm(current, p[f"{norm}.w"], eps)


def greedy(logits: Floats) -> int:
    return int(logits.argmax())


def decode_layers(
    network: Network,
    parameters: Parameters,
    prompt: Sequence[int],
    positions: int,
    choose: Callable[[Floats], int | None] = greedy,
) -> tuple[Floats, Floats]:
    """`[position, vocabulary]` logits and `[position, layer, channel]` outputs.

    After the prompt, a position takes the token that is chosen from the logits before it. None ends the sequence.
    """
    decoder, rows, outputs = Decoder(network, parameters), [], []
    while (done := decoder.position) < positions:
        given = prompt[done : min(done + _CHUNK_TOKENS, positions)]
        if not len(given):
            if (token := choose(rows[-1][-1])) is None:
                break
            given = [token]
        rows.append(decoder.extend(given))
        outputs.append(np.stack([decoder.traces[f"L{index}.out"] for index in range(len(network.layers))], axis=1))
    return np.concatenate(rows), np.concatenate(outputs)


def decode(network: Network, parameters: Parameters, prompt: Sequence[int], positions: int) -> Floats:
    return decode_layers(network, parameters, prompt, positions)[0]
