"""The vector engine."""

from typing import NamedTuple

import numpy as np

from ....hw.core.instructions import NIBBLE_WORDS, ROW, Element, Finish, Index, Operand, Rows, Source, Target, Vector
from ....hw.formats.blocks import Ints, ceil_div
from ....hw.formats.floats import FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ....hw.formats.weights import CODE_BITS
from ...compiling import compilable, compiled, unchecked
from ..floats import (
    ZERO,
    Numbers,
    apply_function,
    at_point,
    highest_exponent,
    multiply_add,
    normalize,
    pack,
    round_to_mxfp8,
    running_sums,
    to_blocks,
    unpack,
)
from .storage import WORD_MASK, Storage, Values


class _Memories(NamedTuple):
    scratch: Ints
    picks: Ints
    best: Ints
    routed: Ints
    window: Ints
    cache_bits: int


class _Turn(NamedTuple):
    """One repeat of one token, with the register `w`."""

    repeat: int
    ordinal: int
    token: int
    w: int


def run_vector(storage: Storage, instruction: Vector, values: Values) -> None:
    each, build = instruction, storage.build
    words = np.empty((each.repeats, values.y + each.tokens, ceil_div(each.length + values.z, ROW), ROW), np.int64)
    cache_bits = build.cache_passes * CODE_BITS
    memories = _Memories(storage.scratch, storage.picks, storage.best, storage.routed, storage.window, cache_bits)
    storage.saturations += _run(build.floats, each, values, memories, words, np.empty((5, ROW), np.int64))
    if each.target in (Target.TOKEN_VECTORS, Target.REPEAT_VECTORS):
        bits = build.mac.activation_bits
        blocks = to_blocks(build.floats, words, bits, ROW)
        blocks = round_to_mxfp8(blocks, bits) if each.mxfp8 else blocks
        mantissas, exponents = np.ascontiguousarray(blocks.mantissas), np.ascontiguousarray(blocks.exponents)
        by_token = each.target == Target.TOKEN_VECTORS
        _stage(each.result, by_token, mantissas, exponents, storage.activations, storage.activation_exponents)


@compiled
def _run(form: FloatFormat, each: Vector, values: Values, memories: _Memories, words: Ints, operands: Ints) -> int:
    """Fills the `[repeat, token, row, lane]` words with `a * b ± c`, and finishes those that are not for the array.

    Returns how many rows saturate.
    """
    length, saturated = each.length + values.z, 0
    for repeat in range(words.shape[0]):
        for ordinal in range(words.shape[1]):
            turn = _Turn(repeat, ordinal, memories.routed[ordinal] if each.routed else values.x + ordinal, values.w)
            _compute(form, each, memories, turn, length, operands, words[repeat, ordinal])
            saturated += _saturated_rows(form, each, words[repeat, ordinal])
    is_staged = each.target == Target.TOKEN_VECTORS or each.target == Target.REPEAT_VECTORS
    if is_staged or (each.target == Target.NOWHERE and each.finish != Finish.PICK):
        return saturated
    for repeat in range(words.shape[0]):
        for ordinal in range(words.shape[1]):
            turn = _Turn(repeat, ordinal, memories.routed[ordinal] if each.routed else values.x + ordinal, values.w)
            if each.finish == Finish.SUM or each.finish == Finish.MAX:
                _reduce(form, each, memories, turn, length, words[repeat, ordinal])
            else:
                _finish(form, each, memories, turn, length, words[repeat, ordinal])
    return saturated


@compilable
def _saturated_rows(form: FloatFormat, each: Vector, rows: Ints) -> int:
    if each.finish == Finish.EXP2 or each.finish == Finish.RECIPROCAL or each.finish == Finish.RSQRT:
        return 0
    is_fixed, count = each.finish == Finish.FIX or each.finish == Finish.PICK, 0
    for row in range(len(rows)):
        count += highest_exponent(form, rows[row]) > (
            form.headroom - each.point if is_fixed else FLOAT_EXPONENT_MAX - 1
        )
    return count


@unchecked
def _copy(source: Ints, target: Ints, mask: int) -> None:
    for lane in range(ROW):
        target[lane] = source[lane] & mask


@compilable
def _start(rows: Rows, turn: _Turn) -> int:
    if rows.index == Index.ORDINAL:
        return rows.address + turn.ordinal
    if rows.index == Index.TOKEN:
        return rows.address + turn.token
    return rows.address + (turn.w if rows.index == Index.REGISTER else 0)


@compilable
def _own_row(rows: Rows, turn: _Turn, row: int) -> int:
    return _start(rows, turn) + row * rows.row_step + turn.repeat * rows.repeat_step


@compilable
def _element_at(operand: Operand, turn: _Turn) -> tuple[int, int]:
    """Gives the row and the lane of the element that an operand gives to all lanes."""
    element = operand.lane + (turn.repeat if operand.element == Element.REPEAT else 0)
    element += turn.w if operand.element == Element.REGISTER else 0
    return _start(operand, turn) + element // ROW * operand.row_step, element % ROW


@compilable
def _read(operand: Operand, word: int, scratch: Ints, turn: _Turn, row: int, lanes: Ints) -> None:
    """Fills the lanes with a row of an operand. `word` is its value unless it lies in the scratchpad."""
    if operand.source == Source.SCRATCH:
        if operand.element == Element.OWN:
            _copy(scratch[_own_row(operand, turn, row)], lanes, WORD_MASK)
            return
        word = scratch[_element_at(operand, turn)]
    for lane in range(ROW):
        lanes[lane] = word


@compilable
def _compute(
    form: FloatFormat, each: Vector, memories: _Memories, turn: _Turn, length: int, operands: Ints, rows: Ints
) -> None:
    a, b, c, zero = operands[0], operands[1], operands[2], pack(form, ZERO)
    for row in range(len(rows)):
        _read(each.a, zero, memories.scratch, turn, row, a)
        _read(each.b, each.b_constant if each.b.source == Source.CONSTANT else zero, memories.scratch, turn, row, b)
        _read(each.c, each.c_constant if each.c.source == Source.CONSTANT else zero, memories.scratch, turn, row, c)
        if each.nibbles:
            line, first = _element_at(each.c, turn)
            for lane in range(ROW):
                word, nibble = divmod(lane, ROW // NIBBLE_WORDS)
                c[lane] = memories.scratch[line, first + word] >> CODE_BITS * nibble & 15
        if each.a.source == Source.PICKED:
            for pick in memories.picks[turn.token, : each.rank]:
                if pick // ROW == row:
                    a[pick % ROW] = pack(form, normalize(form, 1, 0))
        multiply_add(form, operands, each.subtract, rows[row])
        for lane in range(length - row * ROW, ROW):
            rows[row, lane] = zero


@compilable
def order_key(form: FloatFormat, x: Numbers) -> int:
    """An integer that rises with a normalized value."""
    octaves = (x.exponents - FLOAT_EXPONENT_MIN) << form.bits
    return (-octaves if x.mantissas < 0 else octaves) + x.mantissas


@compilable
def _reduce(form: FloatFormat, each: Vector, memories: _Memories, turn: _Turn, length: int, rows: Ints) -> None:
    if each.finish == Finish.SUM:
        result = running_sums(form, rows)
    else:
        result = unpack(form, rows[0, 0])
        for element in range(length):
            x = unpack(form, rows[element // ROW, element % ROW])
            if order_key(form, x) > order_key(form, result):
                result = x
    element = turn.repeat + each.first_index + (turn.w if each.target == Target.SHIFTED else 0)
    row = _start(each.result, turn) + element // ROW * each.result.row_step
    memories.scratch[row, element % ROW] = pack(form, result)


@compilable
def _finish(form: FloatFormat, each: Vector, memories: _Memories, turn: _Turn, length: int, rows: Ints) -> None:
    result, is_fixed = each.result, each.finish == Finish.FIX or each.finish == Finish.PICK
    for row in range(len(rows)):
        lanes = rows[row]
        if is_fixed:
            for lane in range(ROW):
                lanes[lane] = at_point(form, unpack(form, lanes[lane]), each.point)
        elif each.finish != Finish.NONE:
            for lane in range(min(ROW, length - row * ROW)):
                lanes[lane] = pack(form, apply_function(form, each.finish, unpack(form, lanes[lane])))

        if each.target == Target.WINDOW:
            line = memories.window[result.address + turn.w // ROW * result.row_step + row, turn.w % ROW]
            for lane in range(ROW):
                line[lane] = lanes[lane] << 64 - memories.cache_bits >> 64 - memories.cache_bits
        elif each.target != Target.NOWHERE:
            _copy(lanes, memories.scratch[_own_row(result, turn, row)], WORD_MASK)
    if each.finish == Finish.PICK:
        _pick(each, memories, turn.token, length, rows)


@compilable
def _pick(each: Vector, memories: _Memories, token: int, length: int, fixed: Ints) -> None:
    for element in range(length):
        value = fixed[element // ROW, element % ROW]
        if each.first_index + element == 0 or value > memories.best[token]:
            memories.best[token], memories.picks[token, each.rank] = value, each.first_index + element


@compiled
def _stage(
    result: Rows, by_token: bool, mantissas: Ints, exponents: Ints, activations: Ints, activation_exponents: Ints
) -> None:
    """Puts a block for each `[repeat, token, row]` where the array takes it."""
    _, batch, segments = activation_exponents.shape
    for repeat in range(mantissas.shape[0]):
        for ordinal in range(mantissas.shape[1]):
            for own_row in range(mantissas.shape[2]):
                vector, row = (ordinal, repeat * result.repeat_step + own_row) if by_token else (repeat, own_row)
                line = result.address + row // segments * result.row_step + vector // batch
                activation_exponents[line, vector % batch, row % segments] = exponents[repeat, ordinal, own_row, 0]
                _copy(mantissas[repeat, ordinal, own_row], activations[line, vector % batch, row % segments], -1)
