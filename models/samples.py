"""Seeded inputs shaped like a model's, for benches and error measurements."""

import numpy as np
from numpy.random import Generator

from ..hw.formats.blocks import Floats, quantize
from ..hw.formats.mx import FP4, FP8, quantize_mx
from ..hw.formats.weights import GROUP_SIZES, WEIGHT_WIDTHS, Weights, quantize_weights
from ..hw.units.mac import SEGMENT_ROWS, MacParams
from ..hw.units.mac_tiles import Activations

OUTLIER_FACTOR = 100
OUTLIER_SHARE = 0.01


def normal(rng: Generator, shape: tuple[int, ...], scale: float = 1.0, *, outliers: bool = False) -> Floats:
    """Gaussian values. With `outliers`, 1% of them, and at least one, are 100 times larger."""
    values = rng.normal(0, scale, shape)
    if outliers:
        values.flat[rng.choice(values.size, max(1, int(values.size * OUTLIER_SHARE)), replace=False)] *= OUTLIER_FACTOR
    return values


def unit_vectors(values: Floats) -> Floats:
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def weight_formats(params: MacParams, matrix: Floats) -> list[Weights]:
    """The matrix in every format that the array takes."""
    formats: list[Weights] = [quantize_mx(matrix, FP4, "round-up")] if params.has_mxfp4 else []
    if params.has_int4:
        formats += [quantize_weights(matrix, group) for group in GROUP_SIZES]
    if params.wide_weights:
        formats += [quantize_weights(matrix, GROUP_SIZES[0], bits) for bits in WEIGHT_WIDTHS[1:]]
    return formats


def quantize_activations(params: MacParams, values: Floats, *, per_segment: bool = False) -> Activations:
    if params.has_mxfp8:
        return quantize_mx(values, FP8)
    return quantize(values, params.activation_bits, SEGMENT_ROWS if per_segment else None)
