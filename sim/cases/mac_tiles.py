"""Tiles that no matrix would give: formats mixed within a sum, and sums that cancel or end at an exponent's limit."""

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Ints
from ...hw.formats.mx import FP8, SCALE_BIAS, SCALE_NAN
from ...hw.formats.weights import CODE_BITS, INT_SCALE_BITS
from ...hw.units.mac import MacParams
from ...hw.units.mac_tiles import Tiles
from ...models.exact.mac import run_tiles
from .values import every_length, integers_of_length

FP8_SIGN = 1 << (FP8.bits - 1)
# The part of a far exponent that the activations carry, so that the tile's stays in range.
ACTIVATION_REACH = 120


def mixed_tiles(params: MacParams, rng: Generator, sums: int, steps: int) -> Tiles:
    """Sums of tiles in any formats. Some meet a NaN, and half end on either side of an exponent's limit."""
    tiles = _random_tiles(params, rng, (sums, steps))
    sides = np.resize([0, 0, -1, 1], sums)
    exponents = tiles.activations["scales" if params.has_mxfp8 else "exponents"]
    exponents += ACTIVATION_REACH * sides[:, None, None, None]
    limits = np.where(sides > 0, EXPONENT_MAX, EXPONENT_MIN) + np.arange(sums) // 4 % 5 - 2
    moved = tiles.weights["exponent"] + ((limits - _result_exponents(params, tiles)) * abs(sides))[:, None]
    tiles.weights["exponent"] = np.clip(moved, EXPONENT_MIN, EXPONENT_MAX).astype(np.int64)
    scales = tiles.weights["scales"]
    scales[rng.random(scales.shape) < 0.2 / scales[0, 0].size] |= SCALE_NAN
    return tiles


def cancelling_tiles(params: MacParams, rng: Generator, sums: int) -> Tiles:
    """`A + B - A`, with A's factors and the gap down to B of every length.

    Only then does a result show the bits that the accumulator kept, and so the size that it took A to have.
    """
    large, small = _random_tiles(params, rng, (sums, 1)), _random_tiles(params, rng, (sums, 1))
    if params.has_int4:
        lengths = every_length(rng, INT_SCALE_BITS - 1, (sums, 1, 1, 1))
        short = integers_of_length(rng, lengths, large.weights["scales"].shape)
        large.weights["scales"] = np.where(large.weights["mxfp4"][..., None, None], large.weights["scales"], short)
    # The longest dot products need all rows to pull one way, and the shortest need one row alone.
    bits = params.activation_bits - 1
    lengths = every_length(rng, bits + 8, (sums, 1, 1, 1)) - 2
    used = np.arange(params.rows) < np.where(lengths > bits, params.rows, 1)
    name = "codes" if params.has_mxfp8 else "mantissas"
    if params.has_mxfp8:
        inputs = np.minimum(np.clip(lengths, 0, 15) << 3 | large.activations[name] & 7, FP8_SIGN - 2) * used
    else:
        inputs = abs(integers_of_length(rng, np.clip(lengths, 1, bits), large.activations[name].shape)) * used
    large.activations[name] = inputs
    negated = large.activations | {name: inputs ^ FP8_SIGN if params.has_mxfp8 else -inputs}

    gaps = _result_exponents(params, small) - _result_exponents(params, large)
    gaps += every_length(rng, params.accumulator.precision + 1, (sums,)) - 1
    small.weights["exponent"] = np.clip(small.weights["exponent"] - gaps[:, None], EXPONENT_MIN, EXPONENT_MAX)

    def in_turn(*steps: dict[str, Ints]) -> dict[str, Ints]:
        return {field: np.concatenate([step[field] for step in steps], axis=1) for field in steps[0]}

    weights = in_turn(large.weights, small.weights, large.weights)
    weights["last"][:, :-1] = 0
    return Tiles(weights, in_turn(large.activations, small.activations, negated))


def _result_exponents(params: MacParams, tiles: Tiles) -> Ints:
    return run_tiles(params, tiles)["exponents"].max(axis=-1)


def _random_tiles(params: MacParams, rng: Generator, grid: tuple[int, int]) -> Tiles:
    """Uniform codes, with noise wherever a tile's format has no use for a bit."""
    per_column, per_vector = ((*grid, count, len(params.segments)) for count in (params.cols, params.batch))
    is_mx = rng.random(grid) < 0.3 if params.weights == "both" else np.full(grid, params.has_mxfp4)
    scales = rng.integers(-(1 << (INT_SCALE_BITS - 1)), 1 << (INT_SCALE_BITS - 1), per_column)
    mx_scales = scales & ~SCALE_NAN | SCALE_BIAS + rng.integers(10, 14, per_column)
    weights = {
        "codes": rng.integers(1 << CODE_BITS, size=(*grid, params.cols, params.rows)),
        "scales": np.where(is_mx[..., None, None], mx_scales, scales),
        "zeros": rng.integers(1 << CODE_BITS, size=per_column),
        "exponent": rng.integers(-4, 5, grid),
        "mxfp4": is_mx.astype(np.int64),
        "nibble": rng.integers(4 if params.wide_weights else 1, size=grid),
        "last": np.broadcast_to(np.arange(grid[1]) == grid[1] - 1, grid).astype(np.int64),
    }
    shape, exponents = (*grid, params.batch, params.rows), rng.integers(-2, 3, per_vector)
    if params.has_mxfp8:
        codes = rng.integers(1 << FP8.bits, size=shape)
        return Tiles(weights, {"codes": codes - FP8.is_nan[codes], "scales": SCALE_BIAS + exponents})
    limit = 1 << (params.activation_bits - 1)
    return Tiles(weights, {"mantissas": rng.integers(-limit, limit, shape), "exponents": exponents})
