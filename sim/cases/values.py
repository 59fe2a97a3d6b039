"""Integers that find faults."""

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Ints


def corner_integers(rng: Generator, bits: int, shape: tuple[int, ...], *, signed: bool = True) -> Ints:
    """In turn: all at one limit, a mix of limits and values next to zero, sparse, of any length, and uniform."""
    low, high = (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) if signed else (0, (1 << bits) - 1)
    corners = np.array([low, high, 0, 1, -1 if signed else high - 1])
    uniform = rng.integers(low, high, shape, endpoint=True)
    styles = (
        np.full(shape, rng.choice(corners)),
        rng.choice(corners, shape),
        uniform * (rng.random(shape) < 0.1),
        uniform >> rng.integers(bits),
        uniform,
    )
    return np.asarray(styles[rng.integers(len(styles))], np.int64)


def corner_exponents(rng: Generator, shape: tuple[int, ...], usual: int = 0) -> Ints:
    """Mostly close enough to each other for shifts to matter; sometimes anywhere, or at the limits."""
    near = rng.integers(-12, 13, shape)
    styles = (
        usual + near // 6,
        usual + near,
        usual + 3 * near,
        rng.choice([EXPONENT_MIN, EXPONENT_MAX]) + near,
        rng.integers(EXPONENT_MIN, EXPONENT_MAX, shape, endpoint=True),
    )
    return np.clip(styles[rng.integers(len(styles))], EXPONENT_MIN, EXPONENT_MAX)


def every_length(rng: Generator, longest: int, shape: tuple[int, ...]) -> Ints:
    """The numbers from 1 to `longest` in a random order, each as often as the shape has room for."""
    return np.resize(rng.permutation(longest) + 1, shape)


def integers_of_length(rng: Generator, lengths: Ints, shape: tuple[int, ...]) -> Ints:
    """Of either sign, with magnitudes of exactly `lengths` bits."""
    return rng.integers(1 << (lengths - 1), 1 << lengths, shape) * rng.choice([-1, 1], shape)
