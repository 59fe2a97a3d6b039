"""Turns a checkpoint's tensors into the bytes of a tiled image."""

import numpy as np

from ..hw.core.chip import ChipParams
from ..hw.core.isa import Format, Space
from ..hw.core.tiles import TILED_FORMATS
from ..hw.formats.blocks import Floats, join_blocks, split_blocks
from ..hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ..hw.formats.mx import FP4, MxBlocks, quantize_mx
from ..hw.formats.weights import CODE_BITS, INT_SCALE_BITS, IntWeights, Weights
from ..hw.units.mac import SEGMENT_ROWS
from ..hw.units.mac_tiles import cut_weights
from ..inputs.errors import InputError


def quantize_matrix(name: str, matrix: Floats, kind: Format) -> Weights:
    if kind == Format.MXFP4:
        return quantize_mx(matrix, FP4, "round-up")
    form, groups = TILED_FORMATS[kind], split_blocks(matrix, TILED_FORMATS[kind].group)
    largest_code, middle = (1 << form.bits) - 1, 1 << (form.bits - 1)
    low, high = np.minimum(groups.min(axis=-1), 0), np.maximum(groups.max(axis=-1), 0)
    is_centred = Space.ZEROS not in form.parts
    wanted = np.maximum(high, -low) / (middle - 1) if is_centred else (high - low) / largest_code
    scales = np.maximum(np.ceil(np.ldexp(wanted, form.point)), 1)
    if scales.max() >= 1 << (INT_SCALE_BITS - 1):
        raise InputError(
            f"{name} holds a weight of size {np.abs(matrix).max():g}, past an integer format's 30; choose dense=mxfp4"
        )
    steps = np.ldexp(scales, -form.point)
    zeros = np.full(steps.shape, middle) if is_centred else np.minimum(np.rint(-low / steps), largest_code)
    codes = join_blocks(
        np.clip(np.rint(groups / steps[..., None]) + zeros[..., None], 0, largest_code), matrix.shape[1]
    )
    codes, scales, zeros = (each.astype(np.int64) for each in (codes, scales, zeros))
    return IntWeights(codes, scales, zeros, -form.point, form.group, form.bits)


def panel_bytes(params: ChipParams, weights: Weights, kind: Format) -> bytes:
    form = TILED_FORMATS[kind]
    tiles = cut_weights(params.mac.model_copy(update={"cols": params.panel_columns}), weights)
    panels = len(tiles["codes"])

    def per_group(values: np.ndarray) -> np.ndarray:
        """`[panel, step, column, segment]` to `[panel, group, column]`."""
        by_segment = values[:, :: form.passes].swapaxes(2, 3).reshape(panels, -1, params.panel_columns)
        return by_segment[:, :: form.group // SEGMENT_ROWS]

    parts = {
        Space.ZEROS: per_group(tiles["scales" if isinstance(weights, MxBlocks) else "zeros"]).astype("u1"),
        Space.SCALES: per_group(tiles["scales"]).astype("<i2"),
        Space.CODES: (tiles["codes"][..., 0::2] | tiles["codes"][..., 1::2] << CODE_BITS).swapaxes(2, 3).astype("u1"),
    }
    sizes = form.part_bytes(params, weights.codes.shape[1])
    return b"".join(
        parts[part][at].tobytes().ljust(size, b"\0") for at in range(panels) for part, size in sizes.items()
    )


def stored_floats(form: FloatFormat, name: str, values: Floats) -> np.ndarray:
    """Each value as the vector engine holds it, in a 32-bit word. One too small for that becomes zero."""
    if not np.all(np.abs(values) < 2.0**127):
        raise InputError(f"{name} holds a value past 2^127; check the checkpoint")
    fractions, powers = np.frexp(values)
    mantissas = np.minimum(np.rint(np.ldexp(fractions, form.bits - 1)), (1 << (form.bits - 1)) - 1).astype(np.int64)
    exponents = powers.astype(np.int64) - (form.bits - 1)
    words = form.pack(mantissas, exponents)
    return np.where((values == 0) | (exponents < FLOAT_EXPONENT_MIN), form.pack(*form.nearest(0)), words).astype("<u4")
