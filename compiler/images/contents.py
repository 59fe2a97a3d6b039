"""The bytes of a checkpoint's tensors in its image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...hw.core.instructions import ROW
from ...hw.core.weight_words import PanelLayout, WeightWords
from ...hw.formats.blocks import Floats, ceil_div, split_blocks
from ...hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ...hw.formats.mx import MX_BLOCK
from ...hw.formats.weights import CODE_BITS, IntWeights, Weights
from ...inputs.errors import InputError
from ...networks.quantizers.matrices import Quantized
from ..program import Buffer
from .checkpoint import CheckpointImage
from .image import Block

_ROWS_AT_ONCE = 1024


def tensor_contents(image: CheckpointImage, model: Quantized) -> Iterator[tuple[Buffer, int, bytes]]:
    """Gives each stretch of bytes, after its buffer and its offset in that."""
    form, workload = FloatFormat(image.params.float_bits), model.workload
    for node, buffer in image.parameters.items():
        tensor, values = node.result, workload.values(node.result.name)
        if node.bound and (largest := np.abs(values).max()) > node.bound:
            raise InputError(f"{tensor.name} reaches {largest:g}, past a router's ±{node.bound}; check the file")
        by_value = values.reshape(tensor.heads, tensor.width, tensor.depth).swapaxes(1, 2)
        rows = split_blocks(by_value, ROW).swapaxes(1, 2)
        yield buffer, 0, stored_floats(form, tensor.name, rows).tobytes()[: buffer.size]
    for words in _stretches(image.network.vocabulary):
        rows = split_blocks(stored_floats(form, "emb", workload.values("emb", words)), image.embedding_bytes // 4)
        yield image.embedding, words.start * image.embedding_bytes, rows.astype("<u4").tobytes()
    for node, buffer in image.turns.items():
        for positions in _stretches(image.network.max_positions):
            angles = np.outer(np.r_[positions], node.rotary.frequencies(2 * node.result.width))
            rows = stored_floats(form, "turns", split_blocks(np.stack([np.cos(angles), np.sin(angles)], axis=1), ROW))
            yield buffer, positions.start * rows[0].nbytes, rows.tobytes()
    for block, buffer in image.blocks.items():
        layout = image.panel_layout(block)
        for expert in range(block.weights.experts):
            heads = (_part(model.stored(block.weights.name.format(expert)), block, head) for head in block.heads)
            yield (
                buffer,
                expert * image.block_bytes(block),
                b"".join(layout.pack(_words(layout, each)) for each in heads),
            )


def _stretches(rows: int) -> Iterator[slice]:
    """A long table is converted a part at a time, since that takes many times its size."""
    return (slice(first, min(first + _ROWS_AT_ONCE, rows)) for first in range(0, rows, _ROWS_AT_ONCE))


def _part(matrix: Weights, block: Block, head: int) -> Weights:
    """A block's inputs start at a whole group."""
    first, inputs = head * block.shape[1], block.inputs
    rows, group = slice(first + block.outputs.start, first + block.outputs.stop), getattr(matrix, "group", MX_BLOCK)
    groups = slice(inputs.start // group, ceil_div(inputs.stop, group))
    part = replace(matrix, codes=matrix.codes[rows, inputs.start : inputs.stop], scales=matrix.scales[rows, groups])
    return replace(part, zeros=part.zeros[rows, groups]) if isinstance(part, IntWeights) else part


def _words(layout: PanelLayout, weights: Weights) -> WeightWords:
    mac, passes = layout.mac, layout.format.passes

    def by_word(values: np.ndarray, per_tile: int) -> np.ndarray:
        """`[panel, tile, 1, column, ...]`, filled with zeros."""
        tiles = layout.words // passes
        padded = np.pad(
            values[:, : tiles * per_tile],
            ((0, -len(values) % mac.cols), (0, max(0, tiles * per_tile - values.shape[1]))),
        )
        return padded.reshape(-1, mac.cols, tiles, 1, per_tile).transpose(0, 2, 3, 1, 4)

    def per_segment(values: np.ndarray) -> np.ndarray:
        segments = by_word(values.astype(np.int64).repeat(1 << layout.group_order, axis=1), len(mac.segments))
        return segments.repeat(passes, axis=2).reshape(-1, mac.cols, len(mac.segments))

    shifts = CODE_BITS * np.arange(passes, dtype=np.uint16)[:, None, None]
    codes = (by_word(weights.codes.astype(np.uint16), mac.rows) >> shifts & 15).reshape(-1, mac.cols, mac.rows)
    scales = per_segment(weights.scales)
    return WeightWords(codes, scales, per_segment(weights.zeros) if isinstance(weights, IntWeights) else scales)


def stored_floats(form: FloatFormat, name: str, values: Floats) -> np.ndarray:
    """Each value as the vector engine holds it, in a 32-bit word. One too small for that becomes zero."""
    if not np.all(np.abs(values) < 2.0**127):
        raise InputError(f"{name} holds a value past 2^127; check the checkpoint")
    fractions, powers = np.frexp(values)
    mantissas = np.minimum(np.rint(np.ldexp(fractions, form.bits - 1)), (1 << (form.bits - 1)) - 1).astype(np.int64)
    exponents = powers.astype(np.int64) - (form.bits - 1)
    words = form.pack(mantissas, exponents)
    return np.where((values == 0) | (exponents < FLOAT_EXPONENT_MIN), form.pack(*form.nearest(0)), words).astype("<u4")
