"""A whole chip, bit for bit: runs its vector program, and does what its fetch program is meant to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...compiler.compiler import Compiled
from ...compiler.layout import Workload
from ...compiler.steps import IN_MEMORY, Buffer, Step, Vectors
from ...compiler.streaming_layout import StreamingLayout
from ...hw.core.isa import (
    FUNCTIONS,
    KDA_TARGETS,
    MAC_TARGETS,
    NIBBLE_POINT,
    PARAMETER_ROWS_PER_WORD,
    REDUCTIONS,
    SCRATCH_TARGETS,
    Finish,
    Grows,
    Operand,
    Packing,
    Source,
    Start,
    Target,
    VectorInstruction,
)
from ...hw.formats.blocks import Ints, round_up, unpack_nibbles
from ...hw.formats.floats import FLOAT_EXPONENT_MIN, PARAMETER_BITS
from ...networks.context import Context
from .chip_units import Heads, Matrices, Mixes
from .floats import Numbers, add, apply_function, at_point, multiply, running_sums, shorten
from .kda import zero_state
from .memory import Memory

# Told each step's number and its `[workload, repeat, element]` result. A reduction has one element per repeat.
Watcher = Callable[[int, Numbers], None]

_ALL = slice(None)


@dataclass(frozen=True)
class Decoded:
    """By workload and position: the logits as they are written, and every pick, of which the last is the argmax.

    Only a streaming chip leaves `contexts`, and its replays give nothing else.
    """

    logits: Ints
    picks: Ints
    contexts: Sequence[Context | None]

    @property
    def argmaxes(self) -> Ints:
        return self.picks[..., -1] if self.picks.size else np.zeros(self.picks.shape[:2], np.int64)


def decode_exactly(compiled: Compiled, workloads: Sequence[Workload], watch: Watcher | None = None) -> Decoded:
    """The workloads must have as many positions as each other."""
    chip, logits, picks = _Chip(compiled, workloads), [], []
    for done in range(len(workloads[0].tokens)):
        tokens = [
            workload.prompt[done] if done < len(workload.prompt) else int(picks[-1][index, -1])
            for index, workload in enumerate(workloads)
        ]
        chip.start(done, tokens)
        for index, seen in compiled.order(chip.position):
            result = chip.run(compiled.machine.vector_program[index], compiled.steps[index], seen)
            if watch:
                watch(index, result)
        logits.append(chip.logits)
        picks.append(np.array(list(chip.picks.values()), np.int64).reshape(-1, len(workloads)).T)
    return Decoded(np.stack(logits, axis=1), np.stack(picks, axis=1), chip.contexts())


def _region(value: object) -> str:
    return value.buffer.memory if isinstance(value, Vectors) and value.buffer else ""


class _Chip:
    """Memories are `[workload, element]`; operands are `[workload, repeat, element]`."""

    def __init__(self, compiled: Compiled, workloads: Sequence[Workload]) -> None:
        machine, self._batch = compiled.machine, len(workloads)
        self._layout, self._machine, self._workloads = compiled.layout, machine, workloads
        self._form, self._lanes, depths = machine.floats, machine.lanes, machine.depths
        self._scratch = Numbers.zeros(self._batch, (depths.scratch + depths.state) * self._lanes)
        positions = machine.positions if machine.streams else len(workloads[0].tokens)
        self._cache = Numbers.zeros(self._batch, positions, depths.cache_per_position * self._lanes)
        size = round_up(compiled.parameter_rows, PARAMETER_ROWS_PER_WORD) * compiled.layout.parameter_row_bytes
        self._parameters = np.zeros((self._batch, size), np.uint8)
        self._matrices, self._mixes = Matrices(machine, compiled.layout, workloads), Mixes(machine)
        self._memory = Memory(self._layout, workloads) if isinstance(self._layout, StreamingLayout) else None
        self._heads, self.position = None, 0
        if kda := machine.kda:
            empty = (zero_state(kda, (self._batch,)) for _ in range(kda.heads))
            self._heads = Heads(machine, self._memory.head_states() if self._memory else empty)
        self._zero = Numbers.zeros(1, 1, 1)
        self._constants = [Numbers(*(np.full((1, 1, 1), part) for part in each)) for each in machine.constants]
        self._picked, self.logits = np.zeros(self._batch, np.int64), np.zeros((self._batch, 0), np.int64)
        self.picks: dict[Step, Ints] = {}
        self._looks_up = bool(compiled.layer_ends)
        self._fill(map(compiled.layout.constants, workloads))

    def _fill(self, contents: Iterable[Iterable[tuple[Buffer, np.ndarray]]]) -> None:
        for memory, copies in zip(self._parameters, contents, strict=True):
            for buffer, values in copies:
                start, data = buffer.address * self._layout.parameter_row_bytes, np.frombuffer(values.tobytes(), "u1")
                memory[start : start + len(data)] = data

    def start(self, done: int, tokens: Sequence[int]) -> None:
        self.position = done
        if self._memory:
            self._memory.done = done
            self.position += self._memory.first
        if self._looks_up:
            self._fill(map(self._layout.embedding, self._workloads, tokens))

    def contexts(self) -> Sequence[Context | None]:
        return (
            self._memory.contexts(self._heads.states if self._heads else ()) if self._memory else [None] * self._batch
        )

    def run(self, i: VectorInstruction, step: Step, seen: range) -> Numbers:
        length = len(seen) if i.grows == Grows.LENGTH else i.length
        repeats = len(seen) if i.grows == Grows.REPEATS else i.repeats
        form, lanes = self._form, self._lanes
        a, b, c = (self._operand(i, name, step, repeats, length, seen) for name in "abc")
        if i.slide:
            taken = np.arange(lanes) + i.slide - lanes
            a = a.at(..., taken % lanes).where((taken >= 0) & (taken < lanes))
        if i.start != Start.NEVER and (self.position == 0 or i.start == Start.FIRST_REPEAT):
            c = self._zero
        result = Numbers.zeros(self._batch, repeats, round_up(length, lanes))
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
            gathered = Numbers.zeros(self._batch, round_up(repeats, lanes))
            gathered.put((_ALL, slice(repeats)), totals)
            self._scratch.put((_ALL, i.address * lanes + np.arange(gathered.mantissas.shape[1])), gathered)
            return totals.at(..., None)
        self._deliver(i, step, result, length)
        return result.at(*live)

    def _reduce(self, i: VectorInstruction, x: Numbers, length: int) -> Numbers:
        if i.finish == Finish.MAX:
            lanes = at_point(self._form, x.at(..., slice(length)), i.point).argmax(axis=-1)[..., None]
            return x.each(lambda part: np.take_along_axis(part, lanes, -1)[..., 0])
        return running_sums(self._form, x.each(lambda part: part.reshape(*part.shape[:2], -1, self._lanes)))

    def _operand(self, i: VectorInstruction, name: str, step: Step, repeats: int, length: int, seen: range) -> Numbers:
        operand: Operand = getattr(i, name)
        if operand.source in (Source.ZERO, Source.CONSTANT):
            return self._constants[operand.address] if operand.source == Source.CONSTANT else self._zero
        form, starts = self._form, operand.address + operand.stride * np.arange(repeats)[:, None]
        places = starts if operand.scalar else starts * self._lanes + np.arange(length)
        match operand.source:
            case Source.SCRATCH:
                return self._scratch.at(_ALL, places)
            case Source.CACHE:
                return self._cache.at(_ALL, np.arange(repeats)[:, None], places)
            case Source.PARAMETER if self._memory and (region := _region(step.operands[name])) in IN_MEMORY:
                return self._memory.read(region, places, seen)
            case Source.PARAMETER if self._machine.tiled:
                return Numbers.unpack(form, self._parameters.view("<u4")[:, places].astype(np.int64))
            case Source.PARAMETER:
                if i.packing == Packing.INTERLEAVED:
                    phases = starts % PARAMETER_ROWS_PER_WORD
                    places = (starts - phases) * self._lanes + phases + PARAMETER_ROWS_PER_WORD * np.arange(length)
                if i.packing == Packing.NIBBLES:
                    values = unpack_nibbles(self._parameters)[:, places] << NIBBLE_POINT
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
                return Numbers(*(np.stack(part, axis=1)[..., :length] for part in zip(*outputs, strict=True)))
            case _:
                return self._mixes.take().at(_ALL, None)

    def _deliver(self, i: VectorInstruction, step: Step, rows: Numbers, length: int) -> None:
        (_, repeats, padded), live = rows.mantissas.shape, rows.at(..., slice(length))
        places = (i.address + i.stride * np.arange(repeats)[:, None]) * self._lanes + np.arange(padded)
        if i.target in SCRATCH_TARGETS:
            # With no stride, each repeat overwrites the one before.
            kept = _ALL if i.stride else slice(-1, None)
            self._scratch.put((_ALL, places[kept]), rows.at(_ALL, kept))
        if i.target == Target.CACHE:
            positions = np.arange(repeats)[:, None] if self._memory else self.position
            self._cache.put((_ALL, positions, places), shorten(self._form, rows, self._machine.params.cache_bits))
        elif i.target == Target.MEMORY:
            assert self._memory
            self._memory.write(_region(step.result), places, rows)
        elif i.target in MAC_TARGETS:
            self._matrices.give(i.address, live.at(_ALL, 0), is_fp8=i.target == Target.MAC_FP8)
        elif i.target == Target.LOGITS:
            self.logits = at_point(self._form, live.at(_ALL, 0), i.point)
        elif i.target in KDA_TARGETS:
            assert self._heads
            self._heads.give(i.target, live)
        elif i.target not in (Target.NOWHERE, Target.SCRATCH):
            self._mixes.give(live.at(_ALL, 0))
