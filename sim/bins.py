"""Functional coverage: the kinds of traffic that a unit should meet, counted in cases that passed.

A case passes only if each of its beats moved, bit for bit, so these are the beats that really happened.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..hw.formats.blocks import EXPONENT_MAX, EXPONENT_MIN, Ints, ceil_div
from ..hw.formats.mx import FP4, FP8, SCALE_NAN, Element
from ..hw.params import UnitParams
from ..hw.streams import Field, Stream
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaOp, KdaParams
from ..hw.units.mac import MacParams
from .case import Case

Beats = Mapping[str, Ints]  # by field, a row for each beat
Bins = Iterator[tuple[str, Any]]  # a flag, or a row of them, for each beat

MID_RUN_RESET = "reset in mid-run"


def unit_bins(design: UnitParams, passed: Sequence[Case]) -> dict[str, int]:
    """How many beats fell in each bin."""
    kinds: dict[type, Any] = {MacParams: _mac, KdaParams: _kda, AttnResParams: _attnres}
    bins = kinds[type(design)](design, *(_beats(stream, passed) for stream in design.streams))
    counts = {name: int((flags.any(axis=1) if flags.ndim > 1 else flags).sum()) for name, flags in bins}
    return counts | {MID_RUN_RESET: sum(bool(case.interrupt_after) for case in passed)}


def _beats(stream: Stream, cases: Sequence[Case]) -> Beats:
    beats = [beat for case in cases for beat in case.beats.get(stream.name, ())]
    return {field.name: _unpacked(field, [beat[field.name] for beat in beats]) for field in stream.fields}


def _unpacked(form: Field, texts: Sequence[str]) -> Ints:
    size = ceil_div(form.width, 8)
    packed = np.frombuffer(b"".join(int(text, 16).to_bytes(size, "little") for text in texts), np.uint8)
    bits = np.unpackbits(packed.reshape(len(texts), size), axis=1, count=form.width, bitorder="little")
    values = np.zeros((len(texts), form.width // form.bits), np.int64)
    for place in range(form.bits):
        sign = -1 if form.signed and place == form.bits - 1 else 1
        values += bits[:, place :: form.bits] * np.int64(sign << place)
    return values


def _input_block(name: str, mantissas: Ints, exponents: Ints, bits: int) -> Bins:
    yield f"{name}: all zero", ~mantissas.any(axis=1)
    yield f"{name}: largest mantissa", mantissas == (1 << bits - 1) - 1
    yield f"{name}: most negative mantissa", mantissas == -(1 << bits - 1)
    yield f"{name}: lowest exponent", exponents == EXPONENT_MIN
    yield f"{name}: highest exponent", exponents == EXPONENT_MAX


def _output_block(name: str, mantissas: Ints, exponents: Ints, overflow: Ints) -> Bins:
    is_zero, is_lowest = ~mantissas.any(axis=1), (exponents == EXPONENT_MIN).all(axis=1)
    yield f"{name}: ordinary", ~is_zero & ~is_lowest & ~overflow.any(axis=1)
    yield f"{name}: all zero", is_zero
    yield f"{name}: too small for the lowest exponent", ~is_zero & is_lowest
    yield f"{name}: saturated", overflow.any(axis=1) & (exponents == EXPONENT_MAX).any(axis=1)


def _mx_block(name: str, element: Element, codes: Ints, scales: Ints) -> Bins:
    sign, values = 1 << element.bits - 1, element.values[codes]
    yield f"{name}: negative zero", codes == sign
    yield f"{name}: smallest subnormal", codes % sign == 1
    yield f"{name}: largest value", values == element.largest
    yield f"{name}: most negative value", values == -element.largest
    if element.is_nan.any():
        yield f"{name}: NaN code", element.is_nan[codes]
    for meaning, scale in (("lowest", 0), ("highest", SCALE_NAN - 1), ("NaN", SCALE_NAN)):
        yield f"{name}: {meaning} scale", scales & SCALE_NAN == scale


def _mac(params: MacParams, weights: Beats, activations: Beats, results: Beats) -> Bins:
    codes, scales, last = weights["codes"], weights["scales"], weights["last"][:, 0] == 1
    is_mx = weights["mxfp4"][:, 0] == 1 if "mxfp4" in weights else np.full(len(codes), params.has_mxfp4)
    if params.has_int4:
        zeros = weights["zeros"][~is_mx]
        for name, values in (("code", codes[~is_mx]), ("zero point", zeros)):
            yield from ((f"INT4 weights: {name} {value}", values == value) for value in (0, 15))
        yield "INT4 weights: zero scale", scales[~is_mx] == 0
        yield "INT4 weights: negative scale", scales[~is_mx] < 0
    if params.wide_weights:
        yield from ((f"wide weights: nibble {nibble}", weights["nibble"] == nibble) for nibble in range(4))
    if params.has_mxfp4:
        yield from _mx_block("MXFP4 weights", FP4, codes[is_mx], scales[is_mx])
    if params.weights == "both":
        yield "weights: the format changes", is_mx[1:] != is_mx[:-1]
    if params.has_mxfp8:
        yield from _mx_block("MXFP8 activations", FP8, activations["codes"], activations["scales"])
    else:
        bits = params.activation_bits
        yield from _input_block("activations", activations["mantissas"], activations["exponents"], bits)
    yield "a sum of one tile", last & np.roll(last, 1)
    yield "a sum of several tiles", last & ~np.roll(last, 1)
    yield from _output_block("results", results["mantissas"], results["exponents"], results["overflow"])
    if params.has_nan:
        yield "results: NaN", results["nan"] == 1


def _kda(params: KdaParams, commands: Beats, _state_in: Beats, _state_out: Beats, outputs: Beats) -> Bins:
    steps = commands
    if params.state == "sram":
        ops, heads = commands["op"][:, 0], commands["head"][:, 0]
        steps = {name: values[ops == KdaOp.STEP] for name, values in commands.items()}
        for op in KdaOp:
            follows = (ops[1:] == KdaOp.STEP) & (ops[:-1] == op) & (heads[1:] == heads[:-1])
            yield f"command: {op.name.lower()}", ops == op
            yield f"a step straight after its head's {op.name.lower()}", follows
        yield "a step that is not committed", steps["commit"] == 0
        yield "a step of the first head", steps["head"] == 0
        yield "a step of the last head", steps["head"] == params.heads - 1
    for name in "qkv":
        yield from _input_block(name, steps[name], steps[f"{name}_exponent"], params.vector_bits)
    for name in ("alpha", "beta"):
        yield f"{name}: 0", steps[name] == 0
        yield f"{name}: 1", steps[name] == (1 << params.state_bits) - 1
    yield from _output_block("outputs", outputs["mantissas"], outputs["exponent"], outputs["overflow"])


def _attnres(params: AttnResParams, sources: Beats, queries: Beats, results: Beats) -> Bins:
    for name, beats in (("sources", sources), ("queries", queries)):
        yield from _input_block(name, beats["mantissas"], beats["exponent"], params.vector_bits)
    ends = np.flatnonzero(sources["last"][params.beats - 1 :: params.beats, 0])
    counts = np.diff(ends, prepend=-1)
    yield "a mix of one source", counts == 1
    yield "a mix of the most sources", counts == params.sources
    yield "a mix of too many sources", counts > params.sources
    yield from _output_block("results", results["mantissas"], results["exponent"], results["overflow"])
