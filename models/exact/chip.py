"""A whole chip, bit for bit: runs its vector program, and does what its fetch program is meant to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.blocks import Ints, ceil_div, unpack_nibbles
from ...hw.floats import FLOAT_EXPONENT_MIN, PARAMETER_BITS
from ...hw.isa import (
    FUNCTIONS,
    KDA_TARGETS,
    PARAMETER_ROWS_PER_WORD,
    REDUCTIONS,
    SCRATCH_TARGETS,
    Finish,
    Grows,
    Operand,
    Packing,
    Source,
    Space,
    Start,
    Target,
    VectorInstruction,
)
from ...hw.machine import word_bytes
from ..mapping.compiler import Compiled
from ..mapping.layout import Workload
from ..mapping.steps import Buffer, Step
from .chip_units import Heads, Matrices, Mixes
from .floats import Numbers, add, apply_function, at_point, multiply, running_sums, shorten

# Told each step's number and its `[workload, repeat, element]` result. A reduction has one element per repeat.
Watcher = Callable[[int, Numbers], None]

_ALL = slice(None)


@dataclass(frozen=True)
class Decoded:
    """By workload and position: the logits as they are written, and every pick, of which the last is the argmax."""

    logits: Ints
    picks: Ints

    @property
    def argmaxes(self) -> Ints:
        return self.picks[..., -1]


def decode_exactly(compiled: Compiled, workloads: Sequence[Workload], watch: Watcher | None = None) -> Decoded:
    """The workloads must have as many positions as each other."""
    chip, logits, picks = _Chip(compiled, workloads), [], []
    for position in range(len(workloads[0].tokens)):
        tokens = [
            workload.prompt[position] if position < len(workload.prompt) else int(picks[-1][index, -1])
            for index, workload in enumerate(workloads)
        ]
        chip.look_up(tokens)
        for index, step in enumerate(compiled.steps):
            result = chip.run(compiled.machine.vector_program[index], step, position)
            if watch:
                watch(index, result)
        logits.append(chip.logits)
        picks.append(np.stack(list(chip.picks.values()), axis=1))
    return Decoded(np.stack(logits, axis=1), np.stack(picks, axis=1))


class _Chip:
    """Memories are `[workload, element]`; operands are `[workload, repeat, element]`."""

    def __init__(self, compiled: Compiled, workloads: Sequence[Workload]) -> None:
        machine, self._batch = compiled.machine, len(workloads)
        self._layout, self._machine, self._workloads = compiled.layout, machine, workloads
        self._form, self._lanes, depths = machine.floats, machine.lanes, machine.depths
        self._scratch = Numbers.zeros(self._batch, (depths.scratch + depths.state) * self._lanes)
        self._cache = Numbers.zeros(self._batch, len(workloads[0].tokens), depths.cache_per_position * self._lanes)
        self._parameters = np.zeros(
            (self._batch, depths.parameters * word_bytes(machine.params, Space.PARAMETERS)), np.uint8
        )
        self._matrices, self._mixes = Matrices(machine, compiled.layout, workloads), Mixes(machine)
        self._heads = Heads(machine, self._batch) if machine.kda else None
        self._zero = Numbers.zeros(1, 1, 1)
        self._constants = [Numbers(*(np.full((1, 1, 1), part) for part in each)) for each in machine.constants]
        self._picked = self.logits = np.zeros(self._batch, np.int64)
        self.picks: dict[Step, Ints] = {}
        self._fill(map(compiled.layout.constants, workloads))

    def _fill(self, contents: Iterable[Iterable[tuple[Buffer, np.ndarray]]]) -> None:
        for memory, copies in zip(self._parameters, contents, strict=True):
            for buffer, values in copies:
                start, data = buffer.address * self._layout.parameter_row_bytes, np.frombuffer(values.tobytes(), "u1")
                memory[start : start + len(data)] = data

    def look_up(self, tokens: Sequence[int]) -> None:
        self._fill(map(self._layout.embedding, self._workloads, tokens))

    def run(self, i: VectorInstruction, step: Step, position: int) -> Numbers:
        length = position + 1 if i.grows == Grows.LENGTH else i.length
        repeats = position + 1 if i.grows == Grows.REPEATS else i.repeats
        form, lanes = self._form, self._lanes
        a, b, c = (self._operand(i, each, step, repeats, length) for each in (i.a, i.b, i.c))
        if i.slide:
            taken = np.arange(lanes) + i.slide - lanes
            a = a.at(..., taken % lanes).where((taken >= 0) & (taken < lanes))
        if i.start != Start.NEVER and (position == 0 or i.start == Start.FIRST_REPEAT):
            c = self._zero
        result = Numbers.zeros(self._batch, repeats, ceil_div(length, lanes) * lanes)
        live = (..., slice(length))
        products = multiply(form, a, b)
        if i.start == Start.FIRST_REPEAT:
            for repeat in range(repeats):
                this = (_ALL, slice(repeat, repeat + 1))
                c = add(form, products.at(*this), c, i.subtract)
                result.put((*this, slice(length)), c)
        else:
            total = add(form, products, c, i.subtract)
            result.put(live, apply_function(form, i.finish, total) if i.finish in FUNCTIONS else total)

        if i.finish == Finish.PICK:
            self._picked = self.picks[step] = at_point(form, result.at(*live), i.point)[:, 0].argmax(axis=-1)
        elif i.finish in REDUCTIONS:
            totals = self._reduce(i, result, length)
            gathered = Numbers.zeros(self._batch, ceil_div(repeats, lanes) * lanes)
            gathered.put((_ALL, slice(repeats)), totals)
            self._scratch.put((_ALL, i.address * lanes + np.arange(gathered.mantissas.shape[1])), gathered)
            return totals.at(..., None)
        self._deliver(i, result, length, position)
        return result.at(*live)

    def _reduce(self, i: VectorInstruction, x: Numbers, length: int) -> Numbers:
        if i.finish == Finish.MAX:
            lanes = at_point(self._form, x.at(..., slice(length)), i.point).argmax(axis=-1)[..., None]
            return x.each(lambda part: np.take_along_axis(part, lanes, -1)[..., 0])
        return running_sums(self._form, x.each(lambda part: part.reshape(*part.shape[:2], -1, self._lanes)))

    def _operand(self, i: VectorInstruction, operand: Operand, step: Step, repeats: int, length: int) -> Numbers:
        if operand.source in (Source.ZERO, Source.CONSTANT):
            return self._constants[operand.address] if operand.source == Source.CONSTANT else self._zero
        form, starts = self._form, operand.address + operand.stride * np.arange(repeats)[:, None]
        places = starts if operand.scalar else starts * self._lanes + np.arange(length)
        match operand.source:
            case Source.SCRATCH:
                return self._scratch.at(_ALL, places)
            case Source.CACHE:
                return self._cache.at(_ALL, np.arange(repeats)[:, None], places)
            case Source.PARAMETER if self._machine.tiled:
                return Numbers.unpack(form, self._parameters.view("<u4")[:, places].astype(np.int64))
            case Source.PARAMETER:
                if i.packing == Packing.INTERLEAVED:
                    phases = starts % PARAMETER_ROWS_PER_WORD
                    places = (starts - phases) * self._lanes + phases + PARAMETER_ROWS_PER_WORD * np.arange(length)
                if i.packing == Packing.NIBBLES:
                    values = unpack_nibbles(self._parameters)[:, places] << 12
                else:
                    values = self._parameters.view("<u2" if i.packing == Packing.UNSIGNED else "<i2")[:, places]
                spare = form.bits - PARAMETER_BITS
                return Numbers(values.astype(np.int64) << spare, np.full(values.shape, -i.parameter_point - spare))
            case Source.PICKED:
                (one, exponent), hit = form.nearest(1.0), np.arange(length) == self._picked[:, None, None]
                return Numbers(hit * one, np.where(hit, exponent, FLOAT_EXPONENT_MIN))
            case Source.MAC:
                assert step.product
                choice = step.product.choice
                sums = self._matrices.take(step.product, self.picks[choice.pick] if choice else 0 * self._picked)
                return sums.each(lambda part: part.reshape(self._batch, repeats, length))
            case Source.KDA:
                assert self._heads
                outputs = [self._heads.take() for _ in range(repeats)]
                return Numbers(*(np.stack(part, axis=1) for part in zip(*outputs, strict=True)))
            case _:
                return self._mixes.take().at(_ALL, None)

    def _deliver(self, i: VectorInstruction, rows: Numbers, length: int, position: int) -> None:
        (_, repeats, padded), live = rows.mantissas.shape, rows.at(..., slice(length))
        places = (i.address + i.stride * np.arange(repeats)[:, None]) * self._lanes + np.arange(padded)
        if i.target in SCRATCH_TARGETS:
            # With no stride, each repeat overwrites the one before.
            kept = _ALL if i.stride else slice(-1, None)
            self._scratch.put((_ALL, places[kept]), rows.at(_ALL, kept))
        if i.target == Target.CACHE:
            self._cache.put((_ALL, position, places), shorten(self._form, rows, self._machine.params.cache_bits))
        elif i.target == Target.MAC:
            self._matrices.give(i.address, live.at(_ALL, 0))
        elif i.target == Target.LOGITS:
            self.logits = at_point(self._form, live.at(_ALL, 0), i.point)
        elif i.target in KDA_TARGETS:
            assert self._heads
            self._heads.give(i.target, live)
        elif i.target not in (Target.NOWHERE, Target.SCRATCH):
            self._mixes.give(live.at(_ALL, 0))
