"""The matrix engine."""

from typing import NamedTuple

import numpy as np

from ....hw.core.instructions import ROW, Format, Matrix, Weights
from ....hw.core.weight_words import CENTRE, WeightWords
from ....hw.formats.blocks import Ints, ceil_div, round_up
from ....hw.formats.floats import FloatFormat
from ....hw.formats.mx import FP4, SCALE_NAN
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac import FP4_EXPONENT_OFFSET, MacParams
from ...compiling import compilable, compiled, unchecked
from ..arithmetic import aligned, least_top, round_to_block, shift
from ..floats import from_unit
from ..mac import scale_dots
from .storage import Storage, Values

_NO_VALUES = np.zeros(0, np.int64)


class _Shape(NamedTuple):
    """A head's matrix. Only the first `segments` of its inputs count, and the first `columns` are written."""

    tiles: int
    panels: int
    passes: int
    segments: int
    columns: int
    result_rows: int


class _Words(NamedTuple):
    """`WeightWords`, with the value of each code if they are MXFP4. A `centre` stands in for the zero points."""

    codes: np.ndarray
    scales: Ints
    zeros: Ints
    centre: int
    mx_values: Ints


class _Registers(NamedTuple):
    """The innermost loops run along the columns, so that the processor takes several at once."""

    totals: Ints  # [vector, column]
    tops: Ints
    new_tops: Ints  # [column]
    weights: Ints  # [segment, column, row]
    scales: Ints  # [segment, column]
    powers: Ints
    terms: Ints


def run_matrix(storage: Storage, instruction: Matrix, values: Values) -> None:
    mac, each = storage.build.mac, instruction
    inputs = values.z if each.weights == Weights.VALUES else each.inputs
    outputs = values.z if each.weights == Weights.KEYS else each.outputs
    tiles, panels = ceil_div(inputs, mac.rows), ceil_div(outputs, mac.cols)
    is_window = each.weights in (Weights.KEYS, Weights.VALUES)
    passes = storage.build.cache_passes if is_window else each.format.passes
    columns = min(panels * mac.cols, round_up(outputs, ROW))
    shape = _Shape(tiles, panels, passes, ceil_div(inputs, ROW), columns, ceil_div(outputs, ROW))
    if is_window:
        held = _window_words(storage, each, values, shape)
    elif each.weights == Weights.RING:
        held = storage.ring.popleft()
    else:
        held = storage.kept_weights[each.address + values.w]

    centre = CENTRE if is_window or passes > 1 else 0
    mx_values = FP4.integers if each.format == Format.MXFP4 and not centre else _NO_VALUES
    scales, zeros = np.ascontiguousarray(held.scales), np.ascontiguousarray(held.zeros)
    words = _Words(np.ascontiguousarray(held.codes, np.uint8), scales, zeros, centre, mx_values)
    sums, terms = (values.y + each.vectors, mac.cols), (mac.rows // ROW, mac.cols)
    sizes = sums, sums, mac.cols, (*terms, ROW), terms, terms, terms
    registers = _Registers(*[np.empty(size, np.int64) for size in sizes])
    activations = storage.activations, storage.activation_exponents
    _multiply(mac, storage.build.floats, each, shape, words, activations, registers, storage.scratch)


def _window_words(storage: Storage, each: Matrix, values: Values, shape: _Shape) -> WeightWords:
    """The window as the array takes it: centred codes, with a scale of one."""
    mac, is_keys = storage.build.mac, each.weights == Weights.KEYS
    codes = np.empty((shape.panels * shape.tiles * shape.passes, mac.cols, mac.rows), np.uint8)
    channels = round_up(each.inputs if is_keys else each.outputs, ROW)
    _cut_window(storage.window[each.address + values.w :], each.line_step, is_keys, values.z, channels, shape, codes)
    scales = np.ones((len(codes), mac.cols, mac.rows // ROW), np.int64)
    return WeightWords(codes, scales, 0 * scales)


@compiled
def _cut_window(
    lines: Ints, line_step: int, is_keys: bool, positions: int, channels: int, shape: _Shape, codes: np.ndarray
) -> None:
    _, cols, rows = codes.shape
    for panel in range(shape.panels):
        for tile in range(shape.tiles):
            word = (panel * shape.tiles + tile) * shape.passes
            for column in range(cols):
                for row in range(rows):
                    output, source = panel * cols + column, tile * rows + row
                    position, channel = (output, source) if is_keys else (source, output)
                    centred = 1 << (shape.passes * CODE_BITS - 1)
                    if position < positions and channel < channels:
                        centred += lines[position // ROW * line_step + channel // ROW, position % ROW, channel % ROW]
                    for nibble in range(shape.passes):
                        codes[word + nibble, column, row] = centred >> CODE_BITS * nibble & 15


@compiled
def _multiply(
    mac: MacParams,
    form: FloatFormat,
    each: Matrix,
    shape: _Shape,
    words: _Words,
    activations: tuple[Ints, Ints],
    registers: _Registers,
    scratch: Ints,
) -> None:
    inputs, input_exponents = activations
    for head in range(each.heads):
        for panel in range(shape.panels):
            first_word = (head * shape.panels + panel) * shape.tiles * shape.passes
            for vector in range(len(registers.totals)):
                for column in range(mac.cols):
                    registers.totals[vector, column] = mac.accumulator.start_total
                    registers.tops[vector, column] = mac.accumulator.start_top
            for step in range(shape.tiles * shape.passes):
                tile, nibble = divmod(step, shape.passes)
                word, live = first_word + step, shape.segments - tile * len(registers.weights)
                held = words.codes[word], words.scales[word], words.zeros[word]
                _decode(held, words, nibble == shape.passes - 1, CODE_BITS * nibble - each.point, registers)
                line = each.activations + (tile if each.shares_inputs else head * shape.tiles + tile) * each.tile_step
                for vector in range(len(registers.totals)):
                    at = line + vector // mac.batch, vector % mac.batch
                    _dot(inputs[at], live, registers.weights, registers.terms)
                    _add_terms(mac, input_exponents[at], registers, vector)
            if len(words.mx_values):
                _clear_nans(words.scales[first_word : first_word + shape.tiles], registers.totals)
            _write_panel(mac, form, each, shape, head, panel, registers, scratch)


@unchecked
def _decode(
    word: tuple[np.ndarray, Ints, Ints], words: _Words, is_top_nibble: bool, power: int, registers: _Registers
) -> None:
    """Turns a word into integer weights, each times its scale and its power of two."""
    (codes, scales, zeros), (segments, columns, rows) = word, registers.weights.shape
    for segment in range(segments):
        for column in range(columns):
            source, weights = codes[column, segment * ROW :], registers.weights[segment, column]
            if len(words.mx_values):
                registers.scales[segment, column] = 1
                registers.powers[segment, column] = power + scales[column, segment] + FP4_EXPONENT_OFFSET
                for row in range(rows):
                    weights[row] = words.mx_values[source[row] & 15]
            else:
                registers.scales[segment, column], registers.powers[segment, column] = scales[column, segment], power
                zero = words.centre * is_top_nibble if words.centre else zeros[column, segment]
                for row in range(rows):
                    weights[row] = source[row] - zero


@unchecked
def _dot(inputs: Ints, live_segments: int, weights: Ints, dots: Ints) -> None:
    """Fills `dots` with the products of one vector's `[segment, row]` inputs and the weights."""
    segments, columns, rows = weights.shape
    for segment in range(segments):
        for column in range(columns):
            total = 0
            for row in range(rows if segment < live_segments else 0):
                # Both fit 32 bits, and processors multiply several of those at once.
                total += np.int64(np.int32(inputs[segment, row])) * np.int32(weights[segment, column, row])
            dots[segment, column] = total


@unchecked
def _add_terms(mac: MacParams, input_exponents: Ints, registers: _Registers, vector: int) -> None:
    """Scales the dot products in `registers.terms`, and adds them to one vector's sums."""
    totals, tops, new_tops = registers.totals[vector], registers.tops[vector], registers.new_tops
    form, columns = mac.accumulator, len(totals)
    for column in range(columns):
        new_tops[column] = least_top(form, totals[column], tops[column])
    for segment in range(len(registers.terms)):
        terms, scales, powers = registers.terms[segment], registers.scales[segment], registers.powers[segment]
        exponent = input_exponents[segment]
        for column in range(columns):
            terms[column], top = scale_dots(mac, terms[column], scales[column], exponent + powers[column])
            new_tops[column] = max(new_tops[column], top)
    for column in range(columns):
        totals[column], tops[column] = shift(totals[column], new_tops[column] - tops[column]), new_tops[column]
    for segment in range(len(registers.terms)):
        terms, powers, exponent = registers.terms[segment], registers.powers[segment], input_exponents[segment]
        for column in range(columns):
            totals[column] += aligned(form, terms[column], exponent + powers[column], tops[column])


@compilable
def _clear_nans(scales: Ints, totals: Ints) -> None:
    """A sum that met MXFP4's NaN scale reads as zero."""
    for word in range(len(scales)):
        for column in range(scales.shape[1]):
            for scale in scales[word, column]:
                if scale == SCALE_NAN:
                    for vector in range(len(totals)):
                        totals[vector, column] = 0


@compilable
def _write_panel(
    mac: MacParams,
    form: FloatFormat,
    each: Matrix,
    shape: _Shape,
    head: int,
    panel: int,
    registers: _Registers,
    scratch: Ints,
) -> None:
    for vector in range(len(registers.totals)):
        sums, exponents = registers.totals[vector], registers.tops[vector]
        for column in range(mac.cols):
            exponents[column] -= mac.accumulator.precision
        exponent, _ = round_to_block(sums, exponents, mac.output_bits)
        for output in range(panel * mac.cols, min((panel + 1) * mac.cols, shape.columns)):
            row = each.result + (head * shape.result_rows + output // ROW) * each.row_step + vector * each.vector_step
            scratch[row, output % ROW] = from_unit(form, sums[output - panel * mac.cols], exponent, mac.output_bits)
