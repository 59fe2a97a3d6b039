"""The parts of a tile and of a slice of activations that each column and segment takes."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data

from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import FP4_EXPONENT_OFFSET, FP8_EXPONENT_OFFSET, MacParams
from ..common.block import named


def is_mxfp4(params: MacParams, tile: data.View) -> Value:
    return tile.mxfp4 if params.weights == "both" else Value.cast(int(params.has_mxfp4))


def tile_exponent(params: MacParams, tile: data.View) -> Value:
    exponent = tile.exponent + Mux(is_mxfp4(params, tile), FP4_EXPONENT_OFFSET, 0)
    return exponent + tile.nibble * CODE_BITS if params.wide_weights else exponent


def column_weights(params: MacParams, tile: data.View, column: int) -> dict[str, Value]:
    fields = ["codes", "scales", "zeros"] if params.has_int4 else ["codes", "scales"]
    return {field: tile[field][column] for field in fields}


def segment_elements(params: MacParams, beat: data.View, vector: int, rows: range) -> Value:
    elements = Value.cast((beat.codes if params.has_mxfp8 else beat.mantissas)[vector])
    bits = len(elements) // params.rows
    return elements[rows.start * bits : rows.stop * bits]


def segment_exponent(m: Module, params: MacParams, beat: data.View, vector: int, index: int, of_tile: Value) -> Signal:
    own = beat.scales[vector][index] + FP8_EXPONENT_OFFSET if params.has_mxfp8 else beat.exponents[vector][index]
    return named(m, f"exponent{vector}_{index}", of_tile + own, signed(params.accumulator.exponent_bits))
