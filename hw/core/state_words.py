"""KDA state as it lies in memory: head after head, in the order of the unit's words."""

import numpy as np

from ..formats.bit_fields import from_bits, to_bits
from ..formats.blocks import EXPONENT_BITS, EXPONENT_MIN, Blocks, ceil_div, split_blocks
from ..units.kda import KdaParams


def state_word_bits(kda: KdaParams) -> int:
    """A word is its mantissas and then its columns' exponents, as the unit's `state_in` has them."""
    return kda.lanes * kda.state_bits + kda.columns * EXPONENT_BITS


def state_word_bytes(kda: KdaParams) -> int:
    return ceil_div(state_word_bits(kda), 8)


def head_bytes(kda: KdaParams) -> int:
    return kda.words_per_head * state_word_bytes(kda)


def pack_heads(kda: KdaParams, state: Blocks) -> np.ndarray:
    """Turns `[head, value, key]` into `[head, byte]`."""
    by_column = np.moveaxis(split_blocks(state.mantissas, kda.key_lanes), 1, -1)
    words = split_blocks(by_column, kda.columns).transpose(0, 3, 1, 4, 2).reshape(-1, kda.words_per_head, kda.lanes)
    exponents = split_blocks(state.exponents[..., 0] - EXPONENT_MIN, kda.columns) + EXPONENT_MIN
    fields = to_bits(words, kda.state_bits), to_bits(exponents.repeat(kda.words_per_column, 1), EXPONENT_BITS)
    return np.packbits(np.concatenate(fields, axis=-1), axis=-1, bitorder="little").reshape(len(words), -1)


def unpack_heads(kda: KdaParams, content: np.ndarray) -> Blocks:
    words = content.reshape(len(content), kda.column_groups, kda.words_per_column, -1)
    flags, split = np.unpackbits(words, axis=-1, bitorder="little"), kda.lanes * kda.state_bits
    mantissas = from_bits(flags[..., :split], kda.state_bits).reshape(*words.shape[:3], kda.columns, -1)
    exponents = from_bits(flags[:, :, 0, split : state_word_bits(kda)], EXPONENT_BITS).reshape(len(words), -1)
    columns = mantissas.swapaxes(2, 3).reshape(len(words), kda.column_groups * kda.columns, -1)
    return Blocks.whole(columns[:, : kda.value_dim, : kda.key_dim], exponents[:, : kda.value_dim])
