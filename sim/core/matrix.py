"""The matrix engine's bench."""

import dataclasses
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine, Matrix, Weights
from ...hw.core.timeline import Activity
from ...hw.formats.blocks import ceil_div
from ...hw.formats.weights import CODE_BITS
from ...models.exact.core.matrix import run_matrix
from ...models.exact.core.storage import Storage, Values
from ..case import BenchError
from .benches import Bench, Part, Script, expect_equal
from .parts import Sender
from .programs import Program, random_elements
from .unit_commands import WINDOW_WEIGHTS, Product, random_product, random_weight_words

Word = dict[str, Any]


class WeightBuffer(Part):
    """The ring takes a word with `chance` in each cycle, if it has room. With a chance of one it is always full."""

    def __init__(self, bench: Bench, ring: list[Word], kept: list[Word], size: int, chance: float) -> None:
        self.bench, self.ring, self.kept, self.size, self.chance = bench, ring, kept, size, chance
        self.arrived = self.released = self.refusals = 0
        self._read: Word | None = None

    def drive(self) -> None:
        if self._read:
            self.bench["weights.data"].set(self._read)
        arrivals = self.size if self.chance == 1 else self.bench.happens(self.chance)
        self._read, self.arrived = None, min(self.arrived + arrivals, self.released + self.size, len(self.ring))

    def react(self) -> None:
        if self.bench["weights.valid"].bits():
            address = self.bench["weights.address"].bits()
            if self.bench["weights.kept"].bits():
                if address >= len(self.kept):
                    raise BenchError(f"word {address} is past the {len(self.kept)} that are kept")
                self._read = self.kept[address]
            elif self.released + address < self.arrived:
                self._read = self.ring[self.released + address]
            self.refusals += self._read is None
        self.bench["weights.ready"].set(self._read is not None)

    def sample(self) -> bool:
        self.released += self.bench["weights.release"].bits()
        if self.released > self.arrived:
            raise BenchError("a word was released before it came")
        return self._read is not None


class MatrixScript(Script):
    """Random products of every kind that the build has. Only what they may read is written first."""

    def __init__(self, build: Build, seed: int, *, stalls: bool, one_by_one: bool = False, commands: int = 12) -> None:
        self.name, self.build, self.rng = f"matrix {seed}", build, np.random.default_rng(seed)
        storage = self.storage = Storage(build, np.zeros(0, np.uint8))
        storage.scratch[:] = random_elements(self.rng, build.floats, build.scratch_rows)
        limit, cache_limit = 1 << build.mac.activation_bits - 1, 1 << build.cache_passes * CODE_BITS - 1
        storage.activations[:] = self.rng.integers(-limit, limit, storage.activations.shape)
        # Sums at the far ends of this range leave that of an element.
        centre = self.rng.choice([-10, -10, -10, -140, 110], (build.activation_lines, 1, 1))
        storage.activation_exponents[:] = centre + self.rng.integers(-4, 4, storage.activation_exponents.shape)
        storage.window[:] = self.rng.integers(-cache_limit, cache_limit, storage.window.shape)
        self.program = Program([storage.scratch.copy()], stalls, one_by_one, build.latencies.leads[Engine.MATRIX])
        self.ring: list[Word] = []
        self.kept: list[Word] = []
        self.blocks, self.rows = set[tuple[int, int, int]](), set[tuple[int, int]]()
        self.words = self._first_write = self._writes = 0
        kinds = list(Weights) if build.window_lines else [Weights.RING, Weights.KEPT]
        random = Random(seed)
        for number in range(commands):
            self._add(random_product(build, random, kinds[(number + seed) % len(kinds)]))

    def _add(self, drawn: Product) -> None:
        each, (panels, words) = drawn.as_given, drawn.shape
        self.blocks, self.rows = self.blocks | drawn.blocks, self.rows | drawn.window_rows
        if each.weights not in WINDOW_WEIGHTS:
            each = dataclasses.replace(each, address=len(self.kept))
            self._give_weights(each, drawn.values, panels * words)
        self._time(drawn.instruction, drawn.vectors, words)
        self.program.add(run_matrix, self.storage, each, drawn.values)

    def _give_weights(self, each: Matrix, values: Values, count: int) -> None:
        words = random_weight_words(self.build.mac, self.rng, each.format, count)
        beats = [{name: field[at].tolist() for name, field in vars(words).items()} for at in range(count)]
        if each.weights == Weights.RING:
            self.storage.ring.append(words)
            self.ring += beats
        else:
            self.storage.kept_weights[each.address + values.w] = words
            self.kept += beats[-1:] * values.w + beats

    def _writes_of_sums(self, each: Matrix, vectors: int) -> Iterator[int]:
        mac = self.build.mac
        for _ in range(each.heads):
            for output in range(0, each.outputs, mac.cols):
                rows = ceil_div(min(mac.cols, each.outputs - output), ROW)
                yield from (max(1, min(mac.batch, vectors - at) * rows) for at in range(0, max(1, vectors), mac.batch))

    def _time(self, each: Matrix, vectors: int, words: int) -> None:
        """Follows the engine's docstring."""
        if self.program.one_by_one or not self.program.commands:
            # The first word is read at once, so the last is `words - 1` cycles later.
            self._first_write, self._writes = (
                self.program.next_start + self.build.mac.latency - 1 + self.build.latencies.matrix_write,
                0,
            )
        for writes in self._writes_of_sums(each, vectors):
            self._first_write, self._writes = self._first_write + max(words, self._writes), writes
            self.words += words
        self.program.finishes.append(self._first_write + self._writes - 1)

    async def run(self, bench: Bench) -> None:
        storage, program = self.storage, self.program
        blocks = [
            dict(zip(("line", "lane", "segment"), at, strict=True))
            | {"mantissas": storage.activations[at], "exponent": storage.activation_exponents[at]}
            for at in sorted(self.blocks)
        ]
        rows = [{"line": at[0], "bank": at[1], "channels": storage.window[at]} for at in sorted(self.rows)]
        ports = [name for name in ("vector_window", "loaded_window") if f"{name}.valid" in bench]
        writers = [Sender(bench, name, rows[at :: len(ports)], 0.8) for at, name in enumerate(ports)]
        await bench.run([Sender(bench, "activations", blocks), *writers])

        buffer = WeightBuffer(bench, self.ring, self.kept, self.build.ring_words, program.chance(bench))
        cycles = await program.run(bench, [buffer])
        expect_equal("the number of released words", buffer.released, len(self.ring))
        expect_equal("the number of working cycles", cycles[Activity.WORKING], self.words)
        expect_equal("the number of cycles that awaited memory", cycles[Activity.AWAITING_MEMORY], buffer.refusals)
