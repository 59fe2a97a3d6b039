"""The matrix engine."""

import numpy as np

from ....hw.core.instructions import ROW, Format, Matrix, Weights
from ....hw.core.weight_words import CENTRE, WeightWords
from ....hw.formats.blocks import Blocks, Ints, ceil_div, round_up
from ....hw.formats.mx import FP4, SCALE_NAN
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import FP4_EXPONENT_OFFSET, MacParams
from ..arithmetic import NO_TOP, Sum, bit_length, share_exponent
from ..floats import from_blocks
from .storage import Storage, Values


def run_matrix(storage: Storage, instruction: Matrix, values: Values) -> None:
    mac, each = storage.build.mac, instruction
    inputs = values.z if each.weights == Weights.VALUES else each.inputs
    outputs = values.z if each.weights == Weights.KEYS else each.outputs
    tiles, panels = ceil_div(inputs, mac.rows), ceil_div(outputs, mac.cols)
    if each.weights in (Weights.KEYS, Weights.VALUES):
        passes, words = storage.build.cache_passes, _window_words(storage, each, values, tiles, panels)
    else:
        passes = each.format.passes
        words = (
            storage.ring.popleft() if each.weights == Weights.RING else storage.kept_weights[each.address + values.w]
        )

    vector = np.arange(values.y + each.vectors)
    if not vector.size:
        return
    head = np.arange(each.heads)[:, None, None]
    tile = head * tiles * (not each.shares_inputs) + np.arange(tiles)[:, None]
    place = each.activations + tile * each.tile_step + vector // mac.batch, vector % mac.batch
    is_live = np.arange(tiles * len(mac.segments)).reshape(tiles, 1, -1, 1) < ceil_div(inputs, ROW)
    activations = Blocks(storage.activations[place] * is_live, storage.activation_exponents[place], ROW)
    is_centred = each.weights in (Weights.KEYS, Weights.VALUES) or passes > 1
    sums = _multiply(mac, each, words, activations, passes, is_centred=is_centred)

    form, column = storage.build.floats, np.arange(min(panels * mac.cols, round_up(outputs, ROW)))
    row = head * ceil_div(outputs, ROW) + column // ROW
    rows = each.result + row * each.row_step + vector[:, None] * each.vector_step
    storage.scratch[rows, column % ROW] = from_blocks(form, sums, mac.output_bits).pack(form)[..., column]


def _window_words(storage: Storage, each: Matrix, values: Values, tiles: int, panels: int) -> WeightWords:
    """The window as the array takes it: centred codes, with a scale of one."""
    mac, passes, is_keys = storage.build.mac, storage.build.cache_passes, each.weights == Weights.KEYS
    position, channel = (
        np.arange(values.z)[:, None],
        np.arange(ceil_div(each.inputs if is_keys else each.outputs, ROW) * ROW),
    )
    held = storage.window[
        each.address + values.w + position // ROW * each.line_step + channel // ROW, position % ROW, channel % ROW
    ]
    matrix = np.zeros((panels * mac.cols, tiles * mac.rows), np.int64)
    held = (held if is_keys else held.T)[: len(matrix)]
    matrix[: held.shape[0], : held.shape[1]] = held
    centred = matrix.reshape(panels, mac.cols, tiles, 1, mac.rows) + (1 << (passes * CODE_BITS - 1))
    codes = (
        (centred >> CODE_BITS * np.arange(passes)[:, None] & 15)
        .transpose(0, 2, 3, 1, 4)
        .reshape(-1, mac.cols, mac.rows)
    )
    scales = np.ones((len(codes), mac.cols, len(mac.segments)), np.int64)
    return WeightWords(codes, scales, 0 * scales)


def _multiply(
    mac: MacParams, each: Matrix, words: WeightWords, activations: Blocks, passes: int, *, is_centred: bool
) -> Blocks:
    """`[head, vector, output]` sums of `[head, tile, vector, segment, row]` activations."""
    heads, tiles, vectors, segments, _ = activations.mantissas.shape
    is_mx = each.format == Format.MXFP4 and not is_centred

    def by_step(values: Ints) -> Ints:
        """`[step, head, segment, output, ...]`."""
        split = values.reshape(heads, -1, tiles * passes, mac.cols, segments, values[0, 0].size // segments)
        return split.transpose(2, 0, 4, 1, 3, 5).reshape(tiles * passes, heads, segments, -1, split.shape[-1])

    codes, scales, zeros = by_step(words.codes), by_step(words.scales), by_step(words.zeros)
    # Doubles hold every dot product exactly, and multiply far sooner than integers do.
    inputs = activations.mantissas.transpose(1, 0, 3, 2, 4).astype(np.float64)
    sums = Sum.start(mac.accumulator)
    for step in range(tiles * passes):
        tile, nibble = divmod(step, passes)
        zero = CENTRE * (nibble == passes - 1) if is_centred else zeros[step]
        weights = FP4.integers[codes[step]] if is_mx else codes[step].astype(np.float64) - zero
        dots = (inputs[tile] @ weights.swapaxes(-1, -2)).astype(np.int64).transpose(0, 2, 3, 1)
        scale = scales[step, ..., 0].swapaxes(1, 2)[:, None]
        exponents = activations.exponents[:, tile, :, None] + CODE_BITS * nibble - each.point
        if is_mx:
            scale, exponents = np.ones(1, np.int64), exponents + scale + FP4_EXPONENT_OFFSET
        terms, lengths = dots * scale, bit_length(dots) + (bit_length(scale) if mac.has_int4 else 0)
        sums = sums.add(terms, exponents, np.where(terms == 0, NO_TOP, exponents + lengths))
    is_nan = is_mx & (scales == SCALE_NAN).any(axis=(0, 2, 4))[:, None]
    shape = heads, vectors, -1, mac.cols
    totals = np.where(is_nan, 0, sums.total).reshape(shape)
    mantissas, exponents, _ = share_exponent(totals, sums.exponent.reshape(shape), mac.output_bits)
    return Blocks(mantissas.reshape(heads, vectors, -1), exponents, mac.cols)
