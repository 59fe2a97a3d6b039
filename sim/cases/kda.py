"""Cases for the KDA core and its SRAM wrapper."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Blocks, split_blocks
from ...hw.streams import Stream
from ...hw.units.kda import KdaOp, KdaParams
from ...models.exact.kda import Token, quantize_token, step, zero_state
from ...models.samples import normal, unit_vectors
from ..case import FULL_RATE, SLOW_CONSUMER, SLOW_PRODUCER, Case
from .kda_lengths import length_trials
from .values import corner_exponents, corner_integers

# Large heads get fewer commands, which keeps a bench to about this many state words per case.
WORDS_PER_CASE = 400


class Script:
    """Writes commands into a case, and keeps the state that they should leave. Without an SRAM, it plays one."""

    def __init__(self, params: KdaParams, case: Case) -> None:
        self.params, self.case = params, case
        self._commands, self._state_in, self._state_out, self._outputs = params.streams
        self._states: dict[int, Blocks] = {}
        case.patience += 2 * params.words_per_head

    def step(self, head: int, token: Token, *, commit: bool = True) -> None:
        result = step(self.params, self._state(head), token)
        fields: dict[str, Any] = {"alpha": token.alpha, "beta": token.beta, "commit": commit}
        for name, vector in (("q", token.q), ("k", token.k), ("v", token.v)):
            fields |= {name: vector.mantissas, f"{name}_exponent": vector.exponents[0]}
        self._command(KdaOp.STEP, head, fields)
        if self.params.state == "stream":
            self._words(self._state_in, self._state(head))
            self._words(self._state_out, result.state)
        output = result.output
        self.case.add(
            self._outputs,
            {"mantissas": output.mantissas, "exponent": output.exponents[0], "overflow": result.overflow},
        )
        if commit:
            self._states[head] = result.state

    def clear(self, head: int) -> None:
        self._states.pop(head, None)
        if self.params.state == "sram":
            self._command(KdaOp.CLEAR, head, {})

    def save(self, head: int) -> None:
        if self.params.state == "sram":
            self._command(KdaOp.SAVE, head, {})
            self._words(self._state_out, self._state(head))

    def load(self, head: int, state: Blocks) -> None:
        self._states[head] = state
        if self.params.state == "sram":
            self._command(KdaOp.LOAD, head, {})
            self._words(self._state_in, state)

    def _state(self, head: int) -> Blocks:
        kept = head in self._states and head < self.params.heads
        return self._states[head] if kept else zero_state(self.params)

    def _command(self, op: KdaOp, head: int, fields: dict[str, Any]) -> None:
        unused = {field.name: 0 for field in self._commands.fields}
        self.case.add(self._commands, unused | fields | {"op": op, "head": head})

    def _words(self, stream: Stream, state: Blocks) -> None:
        params = self.params
        # [word of the column, lane, column group, column]
        mantissas = split_blocks(split_blocks(state.mantissas, params.key_lanes).transpose(1, 2, 0), params.columns)
        exponents = split_blocks(state.exponents[:, 0] - EXPONENT_MIN, params.columns) + EXPONENT_MIN
        for group, word in np.ndindex(params.column_groups, params.words_per_column):
            self.case.add(stream, {"mantissas": mantissas[word, :, group].T, "exponents": exponents[group]})


def typical_token(params: KdaParams, rng: Generator) -> Token:
    q, k = unit_vectors(normal(rng, (2, params.key_dim)))
    v = normal(rng, (params.value_dim,), 2.0 ** rng.integers(-2, 3), outliers=rng.random() < 0.2)
    return quantize_token(params, q, k, v, np.exp(-(10 ** rng.uniform(-4, 0.7, params.key_dim))), rng.random())


def kda_cases(params: KdaParams, rng: Generator) -> Iterator[Case]:
    count = int(np.clip(WORDS_PER_CASE // params.words_per_head, 3, 40))
    # The first and last heads, and a number that the port can carry although it may name no head.
    heads = [
        0,
        0,
        params.heads - 1,
        params.heads - 1,
        params.heads // 2,
        (1 << max(1, (params.heads - 1).bit_length())) - 1,
    ]

    script = Script(
        params, Case("full_rate", FULL_RATE, cycles=(count - 1) * params.cycles_per_head + params.latency + 1)
    )
    for index in range(count):
        script.step(heads[index % 5], typical_token(params, rng))
    yield script.case

    paced = (
        Case("random_stalls"),
        Case("slow_consumer", SLOW_CONSUMER),
        Case("slow_producer", SLOW_PRODUCER),
    )
    for case in (*paced, Case("reset_in_mid_run", interrupt_after=2 * params.latency)):
        script = Script(params, case)
        for _ in range(count if case is paced[0] else max(2, count // 4)):
            script.step(int(rng.choice(heads)), typical_token(params, rng), commit=rng.random() < 0.75)
        yield case

    script = Script(params, Case("clear_save_load"))
    for head in dict.fromkeys((heads[2], heads[-1])):
        script.save(head)
        script.load(head, step(params, zero_state(params), typical_token(params, rng)).state)
        script.step(head, typical_token(params, rng))
        script.step(head, typical_token(params, rng), commit=False)
        script.save(head)
        script.step(0, typical_token(params, rng))
        script.clear(head)
        script.step(head, typical_token(params, rng))
    script.save(0)
    yield script.case

    script = Script(params, Case("corner_values", FULL_RATE))
    for index in range(count):
        if index % 2 == 0:
            script.load(0, _corner_block(rng, params.state_bits, (params.value_dim, params.key_dim)))
        q, k, v = (
            _corner_block(rng, params.vector_bits, (n,)) for n in (params.key_dim, params.key_dim, params.value_dim)
        )
        alpha, beta = (
            corner_integers(rng, params.state_bits, shape, signed=False) for shape in ((params.key_dim,), ())
        )
        script.step(0, Token(q, k, v, alpha, beta))
        script.save(0)
    yield script.case

    script = Script(params, Case("every_length", FULL_RATE))
    for state, token in islice(length_trials(params, rng), min(15, 2 * count - 1)):
        script.load(0, state)
        script.step(0, token)
        script.save(0)
    yield script.case
    yield _lone_columns(params, rng)

    script = Script(params, Case("restart", SLOW_CONSUMER if params.state == "sram" else FULL_RATE))
    for _ in range(2):
        script.step(0, typical_token(params, rng))
    # At the end of the first head's reads, and when its output has stopped the second head.
    yield from script.case.restarts((max(1, params.words_per_head - 1), params.words_per_head, params.latency + 2))


def _lone_columns(params: KdaParams, rng: Generator) -> Case:
    """A waiting output stops the next head's first columns in their stages, where each must keep its own flags."""
    script = Script(params, Case("lone_overflows", SLOW_CONSUMER))
    script.step(0, typical_token(params, rng), commit=False)
    for column in dict.fromkeys(min(group * params.columns, params.value_dim - 1) for group in range(3)):
        token = typical_token(params, rng)
        v = Blocks.whole((np.arange(params.value_dim) == column).astype(np.int64), np.array(EXPONENT_MAX))
        # A tiny query keeps the read-out in range, so that the flag comes from the state alone.
        k, q = Blocks.whole(token.k.mantissas, np.array(100)), Blocks.whole(token.q.mantissas, np.array(-100))
        script.step(0, replace(token, q=q, k=k, v=v), commit=False)
    state, token = next(length_trials(params, rng))
    script.load(0, state)
    for _ in range(3):
        script.step(0, token, commit=False)
    return script.case


def _corner_block(rng: Generator, bits: int, shape: tuple[int, ...]) -> Blocks:
    return Blocks.whole(corner_integers(rng, bits, shape), corner_exponents(rng, shape[:-1], usual=-bits))
