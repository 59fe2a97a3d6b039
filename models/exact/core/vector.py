"""The vector engine."""

import numpy as np

from ....hw.core.instructions import FUNCTIONS, ROW, Element, Finish, Index, Operand, Rows, Source, Target, Vector
from ....hw.formats.blocks import Ints, ceil_div
from ....hw.formats.floats import FLOAT_EXPONENT_MIN, FloatFormat
from ....hw.formats.weights import CODE_BITS
from ..floats import Numbers, add, apply_function, at_point, multiply, round_to_mxfp8, running_sums, to_blocks
from .storage import WORD_MASK, Storage, Values

_LOWEST = -(1 << 40)


def order_key(form: FloatFormat, x: Numbers) -> Ints:
    """An integer that rises with a normalized value."""
    octaves = (x.exponents - FLOAT_EXPONENT_MIN) << form.bits
    return np.where(x.mantissas < 0, -octaves, octaves) + x.mantissas


class _Pass:
    """Every array is `[repeat, token, row, lane]`, or has size one along an axis that it does not depend on."""

    def __init__(self, storage: Storage, instruction: Vector, values: Values) -> None:
        self.storage, self.instruction, self.values, self.form = storage, instruction, values, storage.build.floats
        count, length = values.y + instruction.tokens, instruction.length + values.z
        self.ordinal = np.arange(count)[None, :, None]
        self.token = storage.routed[self.ordinal] if instruction.routed else self.ordinal + values.x
        self.repeat = np.arange(instruction.repeats)[:, None, None]
        self.row = np.arange(ceil_div(length, ROW))[None, None, :]
        self.element = self.row[..., None] * ROW + np.arange(ROW)
        self.live = self.element < length
        self.shape = (instruction.repeats, count, self.row.size, ROW)

    def start(self, rows: Rows) -> Ints | int:
        index = {Index.ORDINAL: self.ordinal, Index.TOKEN: self.token, Index.REGISTER: self.values.w}
        return rows.address + index.get(rows.index, 0)

    def own_rows(self, rows: Rows) -> Ints:
        return self.start(rows) + self.row * rows.row_step + self.repeat * rows.repeat_step

    def operand(self, operand: Operand, constant: int) -> Numbers:
        form, storage = self.form, self.storage
        if operand.source == Source.ZERO:
            return Numbers.zeros(1, 1, 1, 1)
        if operand.source == Source.CONSTANT:
            return Numbers.unpack(form, np.full((1, 1, 1, 1), constant))
        if operand.source == Source.PICKED:
            picks = storage.picks[self.token, : self.instruction.rank]
            is_picked = (self.element[..., None] == picks[..., None, :]).any(axis=-1)
            return Numbers(*map(np.array, form.nearest(1))).where(is_picked)
        if operand.element == Element.OWN:
            return storage.read(self.own_rows(operand))
        chosen = operand.lane + {Element.REPEAT: self.repeat, Element.REGISTER: self.values.w}.get(operand.element, 0)
        words = storage.scratch[self.start(operand) + chosen // ROW * operand.row_step, chosen % ROW]
        return Numbers.unpack(form, np.broadcast_to(words, (*self.shape[:2], 1))[..., None])

    def computed(self) -> Numbers:
        form, each = self.form, self.instruction
        product = multiply(form, self.operand(each.a, 0), self.operand(each.b, each.b_constant))
        total = add(form, product, self.operand(each.c, each.c_constant), each.subtract)
        return total.where(np.broadcast_to(self.live, self.shape))

    def reduced(self, x: Numbers) -> Numbers:
        if self.instruction.finish == Finish.SUM:
            return running_sums(self.form, x)
        _, first = self.largest(order_key(self.form, x))
        return x.each(lambda part: np.take_along_axis(part.reshape(*first.shape, -1), first[..., None], -1)[..., 0])

    def largest(self, keys: Ints) -> tuple[Ints, Ints]:
        """Of each repeat and token, with its lowest index."""
        ranked = np.where(self.live, keys, _LOWEST).reshape(*self.shape[:2], -1)
        return ranked.max(axis=-1), ranked.argmax(axis=-1)

    def pick(self, fixed: Ints) -> None:
        storage, each, tokens = self.storage, self.instruction, self.token.ravel()
        (best,), (index,) = self.largest(fixed)
        wins = (best > storage.best[tokens]) | (each.first_index == 0)
        storage.best[tokens[wins]] = best[wins]
        storage.picks[tokens[wins], each.rank] = index[wins] + each.first_index

    def stage(self, x: Numbers) -> None:
        storage, each, mac = self.storage, self.instruction, self.storage.build.mac
        blocks = to_blocks(self.form, x, mac.activation_bits, ROW)
        blocks = round_to_mxfp8(blocks, mac.activation_bits) if each.mxfp8 else blocks
        by_token = each.target == Target.TOKEN_VECTORS
        vector, row = (
            (self.ordinal, self.repeat * each.result.repeat_step + self.row) if by_token else (self.repeat, self.row)
        )
        line = each.result.address + row // len(mac.segments) * each.result.row_step + vector // mac.batch
        place = line, vector % mac.batch, row % len(mac.segments)
        storage.activations[place], storage.activation_exponents[place] = blocks.mantissas, blocks.exponents[..., 0]


def run_vector(storage: Storage, instruction: Vector, values: Values) -> None:
    each, form, finish, result = (
        _Pass(storage, instruction, values),
        storage.build.floats,
        instruction.finish,
        instruction.result,
    )
    if instruction.target == Target.NOWHERE and finish != Finish.PICK:
        return
    x = each.computed()
    if instruction.target in (Target.TOKEN_VECTORS, Target.REPEAT_VECTORS):
        each.stage(x)
    elif finish in (Finish.SUM, Finish.MAX):
        element = each.repeat + instruction.first_index + values.w * (instruction.target == Target.SHIFTED)
        rows = each.start(result) + element // ROW * result.row_step
        storage.scratch[rows, element % ROW] = each.reduced(x).pack(form)[..., None]
    elif finish in (Finish.FIX, Finish.PICK):
        fixed = at_point(form, x, instruction.point)
        if finish == Finish.PICK:
            each.pick(fixed)
        if instruction.target == Target.SCRATCH:
            storage.scratch[each.own_rows(result)] = fixed & WORD_MASK
        elif instruction.target == Target.WINDOW:
            spare = 64 - storage.build.cache_passes * CODE_BITS
            lines = result.address + values.w // ROW * result.row_step + each.row.ravel()
            storage.window[lines, values.w % ROW] = fixed[0, 0] << spare >> spare
    else:
        x = apply_function(form, finish, x).where(each.live) if finish in FUNCTIONS else x
        storage.write(each.own_rows(result), x)
