"""Cases for the MAC array."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ...hw.formats.blocks import Blocks, ceil_div
from ...hw.formats.mx import FP4, FP8, MX_BLOCK, MxBlocks
from ...hw.formats.weights import CODE_BITS, INT_SCALE_BITS, WEIGHT_WIDTHS, IntWeights, Weights
from ...hw.units.mac import SEGMENT_ROWS, MacParams
from ...hw.units.mac_tiles import Activations, Tiles, cut_tiles
from ...models.exact.mac import run_tiles
from ...models.samples import normal, quantize_activations, weight_formats
from ..case import BACK_PRESSURE, FULL_RATE, SLOW_CONSUMER, SLOW_PRODUCER, Case
from .mac_tiles import cancelling_tiles, mixed_tiles
from .values import corner_exponents, corner_integers

MX_CORNER_SCALES = (0, 1, 127, 134, 254, 255)


def add_product(case: Case, params: MacParams, weights: Weights, activations: Activations) -> None:
    _add_tiles(case, params, cut_tiles(params, weights, activations))


def _add_tiles(case: Case, params: MacParams, tiles: Tiles) -> Case:
    weight_stream, activation_stream, result_stream = params.streams
    results = run_tiles(params, tiles)
    for place in np.ndindex(tiles.weights["last"].shape):
        case.add(weight_stream, {name: values[place] for name, values in tiles.weights.items()})
        case.add(activation_stream, {name: values[place] for name, values in tiles.activations.items()})
    for column_tile in range(len(results["overflow"])):
        case.add(result_stream, {name: values[column_tile] for name, values in results.items()})
    return case


def mac_cases(params: MacParams, rng: Generator) -> Iterator[Case]:
    def typical(case: Case, *shapes: tuple[int, int]) -> Case:
        for shape in shapes:
            for index, weights in enumerate(weight_formats(params, normal(rng, shape))):
                values = normal(rng, (params.batch, shape[1]), 2.0 ** rng.integers(-8, 9), outliers=True)
                add_product(case, params, weights, quantize_activations(params, values, per_segment=index % 2 == 0))
        return case

    one_tile, several = (params.cols, min(params.rows, MX_BLOCK)), (params.cols + 1, 2 * params.rows + 1)
    full_rate = typical(Case("full_rate", FULL_RATE), one_tile, (2 * params.cols, max(256, 2 * params.rows)), one_tile)
    full_rate.cycles = len(full_rate.beats["weights"]) + params.latency
    yield full_rate
    yield typical(Case("awkward_shapes"), (1, 1), (3, 5), (2, 17), (params.cols + 1, 33), (1, 129))
    yield typical(Case("slow_consumer", SLOW_CONSUMER), one_tile, one_tile, several)
    yield typical(Case("slow_producer", SLOW_PRODUCER), several)
    yield typical(Case("reset_in_mid_run", interrupt_after=7), several)

    corners = Case("corner_values")
    for _ in range(40):
        inputs = int(rng.integers(1, 2 * max(params.rows, MX_BLOCK) + 2))
        add_product(corners, params, _corner_weights(params, rng, inputs), _corner_activations(params, rng, inputs))
    yield corners
    yield _long_sum(params)
    if params.has_nan:
        yield _every_code(params, rng)
    mixed = _add_tiles(Case("mixed_tiles", BACK_PRESSURE), params, mixed_tiles(params, rng, 20, steps=2))
    yield _add_tiles(mixed, params, mixed_tiles(params, rng, 40, steps=1))
    yield _add_tiles(Case("every_length", FULL_RATE), params, cancelling_tiles(params, rng, 96))
    # A result in every stage.
    restart = Case("restart", FULL_RATE, interrupt_after=params.latency)
    yield _add_tiles(restart, params, mixed_tiles(params, rng, params.latency + 1, steps=1))


def _corner_weights(params: MacParams, rng: Generator, inputs: int) -> Weights:
    shape, groups = (params.cols, inputs), (params.cols, ceil_div(inputs, MX_BLOCK))
    if params.has_mxfp4 and (not params.has_int4 or rng.random() < 0.5):
        scales = rng.choice(MX_CORNER_SCALES, groups) if rng.random() < 0.5 else rng.integers(110, 140, groups)
        return MxBlocks(FP4, corner_integers(rng, CODE_BITS, shape, signed=False), scales)
    bits = int(rng.choice(WEIGHT_WIDTHS)) if params.wide_weights else CODE_BITS
    codes, zeros = (corner_integers(rng, bits, each, signed=False) for each in (shape, groups))
    scales = corner_integers(rng, INT_SCALE_BITS, groups)
    return IntWeights(codes, scales, zeros, int(corner_exponents(rng, ())), MX_BLOCK, bits)


def _corner_activations(params: MacParams, rng: Generator, inputs: int) -> Activations:
    shape, blocks = (params.batch, inputs), (params.batch, ceil_div(inputs, SEGMENT_ROWS))
    if not params.has_mxfp8:
        return Blocks(corner_integers(rng, params.activation_bits, shape), corner_exponents(rng, blocks), SEGMENT_ROWS)
    codes = corner_integers(rng, FP8.bits, shape, signed=False)
    # One NaN hides everything else in its vector, so most products have none.
    codes -= FP8.is_nan[codes] & (rng.random() < 0.9)
    scales = rng.choice(MX_CORNER_SCALES, blocks) if rng.random() < 0.3 else rng.integers(110, 140, blocks)
    return MxBlocks(FP8, codes, scales)


def _long_sum(params: MacParams) -> Case:
    """The largest term, over and over, so that the accumulator must keep making room."""
    case, inputs = Case("long_sum"), 20 * params.rows
    weights = weight_formats(params, np.full((params.cols, inputs), 1.5))[-1]
    add_product(case, params, weights, quantize_activations(params, np.full((params.batch, inputs), -0.875)))
    return case


def _every_code(params: MacParams, rng: Generator) -> Case:
    """Each MX code on its own, so that a wrong one cannot hide in a sum."""
    case = Case("every_mx_code")
    for code in range(1 << (FP8.bits if params.has_mxfp8 else FP4.bits)):
        weights = weight_formats(params, normal(rng, (params.cols, 1)))[0]
        if params.has_mxfp4:
            scales = np.full((params.cols, 1), MX_CORNER_SCALES[code % 5])
            weights = MxBlocks(FP4, (code + np.arange(params.cols)[:, None]) % 16, scales)
        activations = quantize_activations(params, normal(rng, (params.batch, 1)))
        if params.has_mxfp8:
            activations = MxBlocks(FP8, np.full((params.batch, 1), code), np.full((params.batch, 1), 127))
        add_product(case, params, weights, activations)
    return case
