"""States and tokens that give each of a column's inner values every length, and let that value decide the result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import Blocks, Ints, quantize
from ...hw.units.kda import KdaParams
from ...models.exact.kda import Token
from .values import every_length, integers_of_length

# A key this much above unit length makes the correction outweigh the decayed state, however short it is.
LOUD_KEY_EXPONENT = 40


def length_trials(params: KdaParams, rng: Generator) -> Iterator[tuple[Blocks, Token]]:
    """An endless supply of states, each with the token to step it by."""
    trials = _Trials(params, rng)
    for third in cycle(range(3)):
        yield trials.decay_alone(sparse=third > 0)
        yield trials.prediction_alone(third)
        yield trials.value_alone(third)
        yield trials.value_predicted(third)
        yield trials.one_key_read(third)


class _Trials:
    """Lengths differ from column to column. `third` picks the part of its range for a length that all share."""

    def __init__(self, params: KdaParams, rng: Generator) -> None:
        self.params, self.rng = params, rng
        self.shape = (params.value_dim, params.key_dim)

    def decay_alone(self, *, sparse: bool) -> tuple[Blocks, Token]:
        state = self._uneven_state()
        if sparse:
            keys = every_length(self.rng, self.params.key_dim, (self.params.value_dim, 1)) - 1
            state = replace(state, mantissas=state.mantissas * (np.arange(self.params.key_dim) == keys))
        token = self._token(beta=np.array(0))
        return state, replace(token, alpha=token.alpha >> self.rng.integers(6, size=token.alpha.shape))

    def prediction_alone(self, third: int) -> tuple[Blocks, Token]:
        """The longest predictions need a state with the key's signs, and the shortest one without."""
        state, token = self._uneven_state(), self._token(v=quantize(np.zeros(self.shape[0]), self.params.vector_bits))
        if third:
            state = replace(state, mantissas=abs(state.mantissas) * np.sign(token.k.mantissas) * (-1) ** third)
        return state, token

    def value_alone(self, third: int) -> tuple[Blocks, Token]:
        lengths = every_length(self.rng, self.params.vector_bits - 1, self.shape[:1])
        v = self._vector(self.params.value_dim, lengths, 3 * LOUD_KEY_EXPONENT)
        return self._uneven_state(), self._token(v=v, beta=self._beta(third))

    def value_predicted(self, third: int) -> tuple[Blocks, Token]:
        """The error is then only what rounding `v` leaves or, with the other sign, the largest that it can be."""
        params = self.params
        mantissas = integers_of_length(self.rng, np.array(params.state_bits - 1), self.shape)
        state = Blocks.whole(mantissas, -every_length(self.rng, params.vector_bits, self.shape[:1]))
        token = self._token(beta=self._beta(third))
        prediction = state.values() * np.ldexp(token.alpha, -params.state_bits) @ token.k.values()
        return state, replace(
            token, v=quantize(prediction * np.resize([1, 1, 1, -1], self.shape[0]), params.vector_bits)
        )

    def one_key_read(self, third: int) -> tuple[Blocks, Token]:
        """The read-outs differ in length, but not in size, so that their shared exponent hides none."""
        params, key = self.params, self.rng.integers(self.params.key_dim)
        state, is_read = self._uneven_state(), np.arange(params.key_dim) == key
        others = integers_of_length(self.rng, np.array(params.state_bits - 1), self.shape)
        q = self._vector(params.key_dim, self._length(params.vector_bits - 1, third))
        token = self._token(q=replace(q, mantissas=q.mantissas * is_read), beta=np.array(0))
        return replace(state, mantissas=np.where(is_read, state.mantissas, others)), token

    def _uneven_state(self) -> Blocks:
        lengths = every_length(self.rng, self.params.state_bits - 1, (self.params.value_dim, 1))
        return Blocks.whole(integers_of_length(self.rng, lengths, self.shape), -lengths[:, 0])

    def _token(self, **chosen: Blocks | Ints) -> Token:
        params, full = self.params, np.array(self.params.vector_bits - 1)
        q, v = self._vector(params.key_dim, full), self._vector(params.value_dim, full)
        alpha = self.rng.integers(15 << (params.state_bits - 4), 1 << params.state_bits, params.key_dim)
        return replace(Token(q, self._vector(params.key_dim, full, LOUD_KEY_EXPONENT), v, alpha, alpha[0]), **chosen)

    def _vector(self, size: int, lengths: Ints, exponent: int = 0) -> Blocks:
        return Blocks.whole(integers_of_length(self.rng, lengths, (size,)), np.array(exponent))

    def _beta(self, third: int) -> Ints:
        return abs(integers_of_length(self.rng, self._length(self.params.state_bits, third), ()))

    def _length(self, longest: int, third: int) -> Ints:
        return np.array(max(1, third * longest // 2))
