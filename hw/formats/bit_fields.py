"""Integers of any width, packed end to end along the last axis, lowest bit first."""

import numpy as np

from .blocks import Ints


def to_bits(values: Ints, bits: int) -> np.ndarray:
    octets = np.ascontiguousarray(values.astype("<u4"))[..., None].view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=bits, bitorder="little").reshape(*values.shape[:-1], -1)


def from_bits(flags: np.ndarray, bits: int) -> Ints:
    """Reads signed integers of `bits` bits each, which is at most 32."""
    wide = np.zeros((*flags.shape[:-1], flags.shape[-1] // bits, 32), np.uint8)
    wide[..., 32 - bits :] = flags.reshape(*wide.shape[:-1], bits)
    return np.packbits(wide, axis=-1, bitorder="little").view("<i4")[..., 0].astype(np.int64) >> (32 - bits)


def pack_integers(values: Ints, bits: int) -> np.ndarray:
    return np.packbits(to_bits(values, bits), axis=-1, bitorder="little")


def unpack_integers(content: np.ndarray, bits: int, count: int) -> Ints:
    return from_bits(np.unpackbits(content, axis=-1, count=bits * count, bitorder="little"), bits)
