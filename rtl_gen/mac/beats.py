"""How an array of any depth takes its beats, reads them and sends its results."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream

from ...hw.formats.weights import CODE_BITS
from ...hw.units.mac import FP4_EXPONENT_OFFSET, FP8_EXPONENT_OFFSET, MacParams
from ..common.block import named, register


def handshake(
    m: Module, weights: stream.Interface, activations: stream.Interface, results: stream.Interface
) -> tuple[Signal, Signal]:
    """Whether the pipeline moves, which it does unless a result waits, and whether it takes a beat of each input."""
    advance = named(m, "advance", ~results.valid | results.ready)
    capture = named(m, "capture", advance & weights.valid & activations.valid)
    m.d.comb += [weights.ready.eq(advance & activations.valid), activations.ready.eq(advance & weights.valid)]
    return advance, capture


def is_mxfp4(params: MacParams, tile: Any) -> Value:
    return tile.mxfp4 if params.weights == "both" else Value.cast(int(params.has_mxfp4))


def tile_exponent(params: MacParams, tile: Any) -> Value:
    exponent = tile.exponent + Mux(is_mxfp4(params, tile), FP4_EXPONENT_OFFSET, 0)
    return exponent + tile.nibble * CODE_BITS if params.wide_weights else exponent


def column_name(params: MacParams, vector: int, column: int) -> str:
    return f"column{column}" if params.batch == 1 else f"vector{vector}_column{column}"


def column_weights(params: MacParams, tile: Any, column: int) -> dict[str, Value]:
    fields = ["codes", "scales", "zeros"] if params.has_int4 else ["codes", "scales"]
    return {field: tile[field][column] for field in fields}


def segment_elements(params: MacParams, beat: Any, vector: int, rows: range) -> Value:
    elements = Value.cast((beat.codes if params.has_mxfp8 else beat.mantissas)[vector])
    bits = len(elements) // params.rows
    return elements[rows.start * bits : rows.stop * bits]


def segment_exponent(m: Module, params: MacParams, beat: Any, vector: int, index: int, of_tile: Value) -> Signal:
    own = beat.scales[vector][index] + FP8_EXPONENT_OFFSET if params.has_mxfp8 else beat.exponents[vector][index]
    return named(m, f"exponent{vector}_{index}", of_tile + own, signed(params.accumulator.exponent_bits))


def hold_result(
    m: Module, vector: int, columns: Sequence[Any], exponent: Value, overflow: Value, enable: Value
) -> dict[str, Signal]:
    """One vector's part of each field of the result, in the payload's order."""
    fields = {"mantissas": Cat(column.mantissa for column in columns), "exponents": exponent, "overflow": overflow}
    if columns[0].params.has_nan:
        fields["nan"] = Cat(column.nan for column in columns)
    return {name: register(m, f"result_{name}{vector}", value, enable) for name, value in fields.items()}


def result_payload(vectors: Sequence[dict[str, Signal]]) -> Value:
    return Cat(fields[name] for name in vectors[0] for fields in vectors)
