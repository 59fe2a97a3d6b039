"""The MAC array, bit for bit."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.blocks import Blocks, Flags, Ints, join_blocks, split_blocks
from ...hw.formats.mx import FP4, FP8, SCALE_NAN
from ...hw.formats.weights import CODE_BITS, Weights
from ...hw.units.mac import FP4_EXPONENT_OFFSET, FP8_EXPONENT_OFFSET, MacParams
from ...hw.units.mac_tiles import Activations, Tiles, cut_tiles
from ..compiling import Integers, compilable, where
from .arithmetic import NO_TOP, Sum, bit_length, share_exponent


@dataclass(frozen=True)
class MacResult:
    """`[batch, outputs]` sums, with an exponent and an overflow flag for each `cols` of them."""

    sums: Blocks
    overflow: Flags
    nan: Flags


def multiply(params: MacParams, weights: Weights, activations: Activations) -> MacResult:
    """`[outputs, inputs]` weights applied to `[batch, inputs]` activations."""
    beats = run_tiles(params, cut_tiles(params, weights, activations))
    mantissas, nan = (join_blocks(beats[name].swapaxes(0, 1), len(weights.codes)) for name in ("mantissas", "nan"))
    return MacResult(Blocks(mantissas, beats["exponents"].T, params.cols), beats["overflow"].T, nan)


def run_tiles(params: MacParams, tiles: Tiles) -> dict[str, np.ndarray]:
    """The fields of the result beat of each column tile."""
    column_tiles, steps = tiles.weights["last"].shape
    sums = Sum.start(params.accumulator)
    nan = np.zeros((column_tiles, params.batch, params.cols), bool)
    for step in range(steps):
        # Both sides are laid out as [column tile, vector, column, segment].
        inputs, input_exponents, input_nan = _decode_activations(params, tiles, step)
        weights, scales, weight_exponents, weight_nan = _decode_weights(params, tiles, step)
        dots = np.einsum("tbsr,tcsr->tbcs", inputs, weights)
        exponents = input_exponents[:, :, None] + weight_exponents[:, None]
        terms, tops = scale_dots(params, dots, scales[:, None], exponents)
        sums = sums.add(terms, exponents, tops)
        nan |= input_nan[:, :, None] | weight_nan[:, None]
    mantissas, exponents, overflow = share_exponent(np.where(nan, 0, sums.total), sums.exponent, params.output_bits)
    return {"mantissas": mantissas, "exponents": exponents, "overflow": overflow, "nan": nan}


@compilable
def scale_dots(params: MacParams, dots: Integers, scales: Integers, exponents: Integers) -> tuple[Integers, Integers]:
    """The accumulator's terms, and their tops, which the array finds from the factors."""
    terms, lengths = dots * scales, bit_length(dots) + (bit_length(scales) if params.has_int4 else 0)
    return terms, where(terms == 0, NO_TOP, exponents + lengths)


def _decode_activations(params: MacParams, tiles: Tiles, step: int) -> tuple[Ints, Ints, Flags]:
    beat = {name: values[:, step] for name, values in tiles.activations.items()}
    size = len(params.segments[0])
    if not params.has_mxfp8:
        return split_blocks(beat["mantissas"], size), beat["exponents"], np.zeros((1, 1), bool)
    nan = np.any(FP8.is_nan[beat["codes"]], axis=-1) | np.any(beat["scales"] == SCALE_NAN, axis=-1)
    return split_blocks(FP8.integers[beat["codes"]], size), beat["scales"] + FP8_EXPONENT_OFFSET, nan


def _decode_weights(params: MacParams, tiles: Tiles, step: int) -> tuple[Ints, Ints, Ints, Flags]:
    beat = {name: values[:, step] for name, values in tiles.weights.items()}
    codes = split_blocks(beat["codes"], len(params.segments[0]))
    is_mx = beat["mxfp4"].astype(bool)[:, None, None]
    integers = codes - beat["zeros"][..., None]
    scale_bytes = beat["scales"] & 0xFF
    tile_exponents = (beat["exponent"] + CODE_BITS * beat["nibble"])[:, None, None]
    return (
        np.where(is_mx[..., None], FP4.integers[codes], integers) if is_mx.any() else integers,
        np.where(is_mx, 1, beat["scales"]),
        tile_exponents + np.where(is_mx, scale_bytes + FP4_EXPONENT_OFFSET, 0),
        np.any(is_mx & (scale_bytes == SCALE_NAN), axis=-1),
    )
