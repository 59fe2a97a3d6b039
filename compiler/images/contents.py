"""The bytes of a checkpoint's tensors in its image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...hw.core.instructions import ROW, Format
from ...hw.core.weight_words import PanelLayout, WeightWords
from ...hw.formats.blocks import Floats, ceil_div, split_blocks
from ...hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ...hw.formats.mx import MxBlocks
from ...hw.formats.weights import CODE_BITS, IntWeights
from ...inputs.errors import InputError
from ...networks.k3_workload import K3Workload
from ...networks.quantizers.grids import covering_grid
from ..program import Buffer
from .checkpoint import GROUP_ORDER, CheckpointImage
from .image import Block

_ROWS_AT_ONCE = 1024


def tensor_contents(image: CheckpointImage, workload: K3Workload) -> Iterator[tuple[Buffer, int, bytes]]:
    """Each piece, with its offset in its buffer."""
    form = FloatFormat(image.params.float_bits)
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
            heads = (_weights(workload, block, expert, head, layout.format) for head in block.heads)
            yield (
                buffer,
                expert * image.block_bytes(block),
                b"".join(layout.pack(_words(layout, each)) for each in heads),
            )


def _stretches(rows: int) -> Iterator[slice]:
    """A long table is converted a part at a time, since that takes many times its size."""
    return (slice(first, min(first + _ROWS_AT_ONCE, rows)) for first in range(0, rows, _ROWS_AT_ONCE))


def _weights(workload: K3Workload, block: Block, expert: int, head: int, form: Format) -> IntWeights | MxBlocks:
    name, (_, width, inputs) = block.weights.name.format(expert), block.shape
    outputs, columns = slice(block.outputs.start, block.outputs.stop), slice(block.inputs.start, block.inputs.stop)
    if block.weights.transposed:
        return quantize_matrix(
            name, workload.values(name, slice(head * inputs, (head + 1) * inputs)).T[outputs, columns], form
        )
    rows, stored = slice(head * width + outputs.start, head * width + outputs.stop), workload.tensors[name]
    if isinstance(stored, MxBlocks) and form == Format.MXFP4:
        segments = slice(columns.start // ROW, ceil_div(columns.stop, ROW))
        return replace(stored, codes=stored.codes[rows, columns], scales=stored.scales[rows, segments])
    return quantize_matrix(name, workload.values(name, rows)[:, columns], form)


def quantize_matrix(name: str, matrix: Floats, form: Format) -> IntWeights | MxBlocks:
    grid = covering_grid(name, matrix, None if form == Format.MXFP4 else form.passes * CODE_BITS, ROW << GROUP_ORDER)
    return grid.weights(grid.codes(matrix, grid.groups(matrix.shape[1])))


def _words(layout: PanelLayout, weights: IntWeights | MxBlocks) -> WeightWords:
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
