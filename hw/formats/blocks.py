"""Block floating point: integer mantissas that share a power-of-two exponent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...inputs.errors import InputError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Ten bits hold the product of any two MX scales.
EXPONENT_BITS = 10
EXPONENT_MIN = -(1 << (EXPONENT_BITS - 1))
EXPONENT_MAX = -EXPONENT_MIN - 1


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(size: int, unit: int) -> int:
    return size + -size % unit


def ceil_log2(count: int) -> int:
    return (count - 1).bit_length()


def split_blocks(values: np.ndarray, size: int) -> np.ndarray:
    """Splits the last axis into blocks of `size`, padding the last block with zeros."""
    count = ceil_div(values.shape[-1], size)
    if count * size == values.shape[-1]:
        return values.reshape(*values.shape[:-1], count, size)
    padded = np.zeros((*values.shape[:-1], count * size), values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded.reshape(*values.shape[:-1], count, size)


def join_blocks(blocks: np.ndarray, length: int) -> np.ndarray:
    """Undoes `split_blocks`."""
    return blocks.reshape(*blocks.shape[:-2], -1)[..., :length]


def spread_blocks(per_block: np.ndarray, size: int, length: int) -> np.ndarray:
    """Gives each of `length` elements its block's entry."""
    return per_block[..., np.arange(length) // size]


def unpack_nibbles(packed: np.ndarray) -> Ints:
    """Two 4-bit codes from each byte of the last axis, the low nibble first."""
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1).astype(np.int64)


@dataclass(frozen=True)
class Blocks:
    """Vectors along the last axis. Each run of `size` mantissas shares one exponent."""

    mantissas: Ints
    exponents: Ints
    size: int

    @classmethod
    def whole(cls, mantissas: Ints, exponents: Ints) -> "Blocks":
        """Vectors that have one exponent each."""
        return cls(mantissas, np.asarray(exponents)[..., None], mantissas.shape[-1])

    def __getitem__(self, index: int | slice) -> "Blocks":
        return Blocks(self.mantissas[index], self.exponents[index], self.size)

    def element_exponents(self) -> Ints:
        return spread_blocks(self.exponents, self.size, self.mantissas.shape[-1])

    def values(self) -> Floats:
        return np.ldexp(self.mantissas.astype(np.float64), self.element_exponents())


def quantize(values: ArrayLike, bits: int, size: int | None = None) -> Blocks:
    """Rounds to `bits`-bit mantissas that use the full range. One block per vector unless `size` is given."""
    vectors = np.asarray(values, np.float64)
    size = size or int(vectors.shape[-1])
    blocks = split_blocks(vectors, size)
    largest = np.abs(blocks).max(axis=-1)
    if not np.all(largest < 2.0 ** (EXPONENT_MAX + bits - 1)):
        raise InputError(f"values must be finite and under 2^{EXPONENT_MAX + bits - 1}; scale them down")
    exponents = np.frexp(largest)[1].astype(np.int64) - (bits - 1)
    exponents = np.where(largest == 0, EXPONENT_MIN, np.maximum(exponents, EXPONENT_MIN))
    mantissas = np.minimum(np.rint(np.ldexp(blocks, -exponents[..., None])), (1 << (bits - 1)) - 1)
    return Blocks(join_blocks(mantissas.astype(np.int64), vectors.shape[-1]), exponents, size)


def quantize_fraction(values: ArrayLike, bits: int) -> Ints:
    """Rounds values from 0 to 1 to multiples of 2^-bits. One itself becomes the largest code."""
    return np.clip(np.rint(np.ldexp(np.asarray(values, np.float64), bits)), 0, (1 << bits) - 1).astype(np.int64)
