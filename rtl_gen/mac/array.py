"""The MAC array."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream

from ...hw.units.mac import FEWEST_STAGES, MacParams
from ..common.block import Block, flag, named, place, register, stream_ports
from ..common.scaling import block_exponent, largest
from .beats import (
    column_name,
    column_weights,
    handshake,
    hold_result,
    is_mxfp4,
    result_payload,
    segment_elements,
    segment_exponent,
    tile_exponent,
)
from .column import Column
from .inputs import SegmentInputs
from .staged_array import build_staged


class MacArray(Block):
    """Multiplies a weight tile by a slice of activations in every cycle, and sums until a tile is `last`.

    A result follows its last tile by `params.latency` cycles, and the whole pipeline stops while a result waits.
    Three stages are dot products, scaling and summing, and rounding to a shared exponent; `mac_schedule` has more.
    """

    weights: stream.Interface
    activations: stream.Interface
    results: stream.Interface

    def __init__(self, params: MacParams) -> None:
        self.params, self.arithmetic = params, params.arithmetic
        super().__init__("mac", params, stream_ports(params.streams))

    def build(self) -> Module:
        params = self.params
        if params.pipeline > FEWEST_STAGES:
            return build_staged(params, self.weights, self.activations, self.results)
        m = Module()
        tile: Any = self.weights.payload
        advance, capture = handshake(m, self.weights, self.activations, self.results)
        captured = flag(m, "captured", capture, advance)
        captured_last = register(m, "captured_last", tile.last, capture)
        add = named(m, "add", advance & captured)
        mid_sum = flag(m, "mid_sum", ~captured_last, add)
        summed = flag(m, "summed", captured & captured_last, advance)
        m.d.comb += self.results.valid.eq(flag(m, "result_valid", summed, advance))

        is_mx = is_mxfp4(params, tile)
        control = {
            "mxfp4": is_mx,
            "capture": capture,
            "captured_mxfp4": register(m, "captured_mxfp4", is_mx, capture),
            "add": add,
            "first": ~mid_sum,
        }
        exponent = named(m, "tile_exponent", tile_exponent(params, tile))
        results = []
        for vector in range(params.batch):
            shared = control | self._vector_inputs(m, vector, exponent, capture)
            columns = [self._column(m, vector, index, shared) for index in range(params.cols)]
            results.append(self._result(m, vector, columns, advance & summed))
        m.d.comb += self.results.payload.eq(result_payload(results))
        return m

    def _vector_inputs(self, m: Module, vector: int, exponent: Value, capture: Signal) -> dict[str, Value]:
        params, beat = self.params, self.activations.payload
        segments, exponents, nans = [], [], []
        for index, rows in enumerate(params.segments):
            part = segment_elements(params, beat, vector, rows)
            segments.append(place(m, f"inputs{vector}_{index}", SegmentInputs(params, len(rows)), elements=part))
            if params.has_mxfp8:
                nans += [segments[-1].nan, beat.scales[vector][index].all()]
            exponents.append(segment_exponent(m, params, beat, vector, index, exponent))
        inputs: dict[str, Value] = {
            "captured_exponents": register(m, f"captured_exponents{vector}", Cat(exponents), capture)
        }
        for index, segment in enumerate(segments):
            inputs[f"multiples{index}"] = segment.multiples
            if params.has_int4:
                inputs[f"input_sum{index}"] = segment.input_sum
        if params.has_nan:
            inputs["captured_nan"] = register(m, f"nan{vector}", Cat(nans).any(), capture) if nans else Value.cast(0)
        return inputs

    def _column(self, m: Module, vector: int, index: int, shared: dict[str, Value]) -> Column:
        own = column_weights(self.params, self.weights.payload, index)
        return place(m, column_name(self.params, vector, index), Column(self.params), **shared, **own)

    def _result(self, m: Module, vector: int, columns: list[Column], enable: Value) -> dict[str, Signal]:
        top = largest(m, f"top{vector}", [column.top for column in columns])
        exponent, overflow = block_exponent(m, f"shared_exponent{vector}", top, self.params.output_bits)
        m.d.comb += [column.shared_exponent.eq(exponent) for column in columns]
        return hold_result(m, vector, columns, exponent, overflow, enable)
