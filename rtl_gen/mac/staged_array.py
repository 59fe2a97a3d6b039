"""The logic of a MAC array with more than three stages."""

from typing import Any

from amaranth import Cat, Module, Signal, Value, unsigned
from amaranth.lib import stream

from ...hw.formats.blocks import EXPONENT_BITS
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import mac_schedule
from ..common.block import flag, named, place
from ..common.scaling import block_exponent
from ..common.stages import Stages, apart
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
from .staged_column import StagedColumn
from .staged_terms import StagedInputs


def build_staged(
    params: MacParams, weights: stream.Interface, activations: stream.Interface, results: stream.Interface
) -> Module:
    m = Module()
    tile: Any = weights.payload
    stages = Stages(m, mac_schedule(params), Signal(params.pipeline, name="enables"))
    advance, capture = handshake(m, weights, activations, results)
    control, has_result = _control(stages, advance, capture, tile.last)
    m.d.comb += results.valid.eq(has_result)

    is_mx = is_mxfp4(params, tile)
    control |= {"mxfp4": is_mx, "late_mxfp4": stages.carry("mxfp4", is_mx, "decode", "select")}
    exponent = named(m, "tile_exponent", tile_exponent(params, tile))
    fields = []
    for vector in range(params.batch):
        shared = control | _vector_inputs(stages, params, activations.payload, vector, exponent)
        columns = []
        for index in range(params.cols):
            own = column_weights(params, tile, index)
            columns.append(place(m, column_name(params, vector, index), StagedColumn(params), **shared, **own))
        fields.append(_result(stages, params, vector, columns))
    m.d.comb += results.payload.eq(result_payload(fields))
    return m


def _control(stages: Stages, advance: Value, capture: Value, last: Value) -> tuple[dict[str, Value], Value]:
    """The columns' control inputs, and whether the last stage holds a result. A stage loads only what is valid."""
    m, control = stages.m, {"enables": stages.enables}
    valid, last = capture, stages.carry("last", last, "decode", "align")
    for stage, cut in enumerate(stages.schedule.cuts):
        m.d.comb += stages.enables[stage].eq(advance & valid)
        if cut == "align":
            control["first"] = ~flag(m, "mid_sum", ~last, stages.enables[stage])
        elif cut == "accumulate":
            control["pending"] = valid
            valid = valid & stages.finish("last", last, "align")
        valid = flag(m, f"valid_s{stage + 1}", valid, advance)
    return control, valid


def _vector_inputs(stages: Stages, params: MacParams, beat: Any, vector: int, exponent: Value) -> dict[str, Value]:
    m, inputs, exponents, nans = stages.m, dict[str, Value](), [], []
    for index, rows in enumerate(params.segments):
        ports = {"enables": stages.enables, "elements": segment_elements(params, beat, vector, rows)}
        segment = place(m, f"inputs{vector}_{index}", StagedInputs(params, len(rows)), **ports)
        exponents.append(segment_exponent(m, params, beat, vector, index, exponent))
        inputs[f"multiples{index}"] = segment.multiples
        if params.has_int4:
            inputs[f"input_sum{index}"] = segment.input_sum
        if params.has_mxfp8:
            nans += [segment.nan, beat.scales[vector][index].all()]
    inputs["exponents"] = stages.carry(f"exponents{vector}", Cat(exponents), "decode", "select")
    if params.has_nan:
        inputs["input_nan"] = (
            stages.carry(f"nan{vector}", Cat(nans).any(), "decode", "select") if nans else Value.cast(0)
        )
    return inputs


def _result(stages: Stages, params: MacParams, vector: int, columns: list[StagedColumn]) -> dict[str, Signal]:
    m = stages.m
    top = stages.largest(f"vector{vector}_top", [column.top for column in columns], stages.schedule.family("largest"))
    shared = apart(m, f"share{vector}", _block_exponent, unsigned(EXPONENT_BITS + 1), top=top, bits=params.output_bits)
    shared = stages.finish(f"shared{vector}", shared, "share")
    m.d.comb += [column.shared_exponent.eq(shared[:-1]) for column in columns]
    shared = stages.carry(f"shared{vector}", shared, "distance", "round")
    return hold_result(m, vector, columns, shared[:-1], shared[-1], stages.enables[-1])


def _block_exponent(m: Module, top: Value, bits: int) -> Value:
    """The exponent that a result's mantissas share, and above it whether that is out of range."""
    return Cat(*block_exponent(m, "exponent", top, bits))
