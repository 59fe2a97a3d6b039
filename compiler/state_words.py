"""KDA state as a streaming chip keeps it in memory: head after head, in the order of the unit's words."""

import numpy as np

from ..hw.core.streaming import state_word_bytes
from ..hw.formats.blocks import EXPONENT_BITS, EXPONENT_MIN, Blocks, Ints, split_blocks
from ..hw.units.kda import KdaParams


def _bits_of(values: Ints, bits: int) -> np.ndarray:
    """The last axis becomes its values' bits, lowest first."""
    whole = np.unpackbits(values.astype("<i4")[..., None].view(np.uint8), axis=-1, bitorder="little")
    return whole[..., :bits].reshape(*values.shape[:-1], -1)


def _values_of(flags: np.ndarray, bits: int) -> Ints:
    weights = 1 << np.arange(bits)
    weights[-1] *= -1
    return flags.reshape(*flags.shape[:-1], -1, bits) @ weights


def pack_head(kda: KdaParams, state: Blocks) -> bytes:
    by_column = split_blocks(state.mantissas, kda.key_lanes).transpose(1, 2, 0)
    mantissas = split_blocks(by_column, kda.columns).transpose(2, 0, 3, 1).reshape(kda.words_per_head, -1)
    exponents = split_blocks(state.exponents[:, 0] - EXPONENT_MIN, kda.columns) + EXPONENT_MIN
    fields = _bits_of(mantissas, kda.state_bits), _bits_of(exponents.repeat(kda.words_per_column, 0), EXPONENT_BITS)
    words = split_blocks(np.hstack(fields), 8 * state_word_bytes(kda))
    return np.packbits(words, bitorder="little").tobytes()


def unpack_head(kda: KdaParams, data: bytes) -> Blocks:
    flags = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    words, split = flags.reshape(kda.column_groups, kda.words_per_column, -1), kda.lanes * kda.state_bits
    mantissas = _values_of(words[..., :split], kda.state_bits).reshape(*words.shape[:2], kda.columns, -1)
    exponents = _values_of(words[:, 0, split : split + kda.columns * EXPONENT_BITS], EXPONENT_BITS)
    columns = mantissas.swapaxes(1, 2).reshape(kda.column_groups * kda.columns, -1)
    return Blocks.whole(columns[: kda.value_dim, : kda.key_dim], exponents.ravel()[: kda.value_dim])
