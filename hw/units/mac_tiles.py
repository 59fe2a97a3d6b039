"""Cuts a matrix and its activations into the beats that a MAC array takes."""

from dataclasses import dataclass

import numpy as np

from ...inputs.errors import InputError
from ..formats.blocks import Blocks, Ints, split_blocks
from ..formats.mx import FP4, FP8, MX_BLOCK, MxBlocks
from ..formats.weights import CODE_BITS, IntWeights, Weights
from .mac import SEGMENT_ROWS, MacParams

Activations = Blocks | MxBlocks


@dataclass(frozen=True)
class Tiles:
    """The fields of both input streams. Each array starts with the axes `[column tile, step]`."""

    weights: dict[str, Ints]
    activations: dict[str, Ints]


def row_schedule(params: MacParams, inputs: int) -> Ints:
    """The input that each row takes at each step, or -1 for none.

    A segment has one scale, so it works through one block of 32 inputs before it claims the next.
    """
    blocks = (range(first, min(first + SEGMENT_ROWS, inputs)) for first in range(0, inputs, SEGMENT_ROWS))
    claimed = [range(0)] * len(params.segments)
    steps, waiting = [], inputs
    while waiting:
        step = np.full(params.rows, -1)
        for index, segment in enumerate(params.segments):
            block = claimed[index] or next(blocks, range(0))
            taken, claimed[index] = block[: len(segment)], block[len(segment) :]
            step[segment.start : segment.start + len(taken)] = taken
            waiting -= len(taken)
        steps.append(step)
    return np.array(steps)


def cut_tiles(params: MacParams, weights: Weights, activations: Activations) -> Tiles:
    """Tiles `[outputs, inputs]` weights and `[batch, inputs]` activations, padding with zeros."""
    _check_formats(params, weights, activations)
    weight_fields = cut_weights(params, weights)
    rows = _rows_by_pass(params, weights)
    firsts, column_tiles = rows[:, ::SEGMENT_ROWS], len(weight_fields["last"])

    def per_vector(values: Ints, picks: Ints) -> Ints:
        by_step = _gather(values, picks).transpose(1, 0, 2)
        return np.broadcast_to(by_step, (column_tiles, *by_step.shape))

    if isinstance(activations, MxBlocks):
        codes, scales = per_vector(activations.codes, rows), per_vector(activations.scales, firsts // MX_BLOCK)
        return Tiles(weight_fields, {"codes": codes, "scales": scales})
    exponents = per_vector(activations.exponents, firsts // activations.size)
    return Tiles(weight_fields, {"mantissas": per_vector(activations.mantissas, rows), "exponents": exponents})


def _passes(weights: Weights) -> int:
    return weights.bits // CODE_BITS if isinstance(weights, IntWeights) else 1


def _rows_by_pass(params: MacParams, weights: Weights) -> Ints:
    return row_schedule(params, weights.codes.shape[1]).repeat(_passes(weights), axis=0)


def cut_weights(params: MacParams, weights: Weights) -> dict[str, Ints]:
    rows = _rows_by_pass(params, weights)
    firsts = rows[:, ::SEGMENT_ROWS]
    nibble = np.arange(len(rows)) % _passes(weights)

    def per_column(values: Ints, picks: Ints) -> Ints:
        by_tile = split_blocks(_gather(values, picks).transpose(1, 2, 0), params.cols)
        return by_tile.transpose(2, 0, 3, 1)

    def this_nibble(values: Ints) -> Ints:
        return values >> (CODE_BITS * nibble[:, None, None]) & 15

    if isinstance(weights, IntWeights):
        scales = per_column(weights.scales, firsts // weights.group)
        zeros = this_nibble(per_column(weights.zeros, firsts // weights.group))
        exponent = weights.exponent
    else:
        scales = per_column(weights.scales, firsts // MX_BLOCK)
        zeros, exponent = np.zeros_like(scales), 0
    grid = scales.shape[:2]
    per_tile = {
        "exponent": exponent,
        "mxfp4": int(isinstance(weights, MxBlocks)),
        "nibble": nibble,
        "last": (np.arange(len(rows)) == len(rows) - 1).astype(np.int64),
    }
    weight_fields = {"codes": this_nibble(per_column(weights.codes, rows)), "scales": scales, "zeros": zeros}
    return weight_fields | {name: np.broadcast_to(value, grid) for name, value in per_tile.items()}


def _gather(values: Ints, picks: Ints) -> Ints:
    return np.where(picks < 0, 0, values[:, picks])


def _check_formats(params: MacParams, weights: Weights, activations: Activations) -> None:
    if isinstance(weights, MxBlocks):
        if not params.has_mxfp4 or weights.element != FP4:
            raise InputError("mac: MX weights must be MXFP4, on an array with weights=mxfp4 or weights=both")
    elif not params.has_int4:
        raise InputError("mac: integer weights need an array with weights=int4 or weights=both")
    elif weights.bits > CODE_BITS and not params.wide_weights:
        raise InputError(f"mac: {weights.bits}-bit weights need an array with wide_weights=true")
    inputs = weights.codes.shape[1]
    if isinstance(activations, MxBlocks):
        elements, fits = activations.codes, params.has_mxfp8 and activations.element == FP8
    else:
        elements, limit = activations.mantissas, 1 << (params.activation_bits - 1)
        fits = not params.has_mxfp8 and -limit <= elements.min() and elements.max() < limit
        if activations.size % SEGMENT_ROWS and activations.size < inputs:
            raise InputError(f"mac: activation blocks of {activations.size} split a segment; use a multiple of 32")
    if not fits:
        raise InputError(f"mac: these activations are not {params.activations}; quantize them to that format")
    if elements.shape != (params.batch, inputs):
        raise InputError(f"mac: the activations have shape {elements.shape}; give {(params.batch, inputs)}")
