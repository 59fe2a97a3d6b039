"""The KDA engine's bench."""

from collections.abc import Iterable
from random import Random

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine, Recur, Space, State
from ...hw.core.kda_tokens import cycles_per_token, gathering_cycles
from ...hw.core.state_words import pack_heads, state_word_bytes
from ...hw.core.timeline import Activity
from ...hw.formats.blocks import ceil_div
from ...models.exact.core.kda import run_kda
from ...models.exact.core.storage import Storage
from ..case import BenchError
from .benches import Bench, Part, Script, expect_equal
from .parts import Receiver, Sender
from .programs import Program, random_elements, random_fractions
from .unit_commands import Placed, Zones, random_recurrence, random_states


class KdaScript(Script):
    """Random commands between all the places that a state can be in.

    Vectors come from the scratchpad's first third and fractions from its second, and results go to the rest. Commands
    with no tokens are left out where the others are timed back to back.
    """

    def __init__(self, build: Build, seed: int, *, stalls: bool, one_by_one: bool = False, commands: int = 10) -> None:
        assert build.kda
        self.name, self.params, self.has_queues = f"kda {seed}", build.kda, Space.STATE in build.used_spaces
        rng = self._rng = np.random.default_rng(seed)
        storage = self._storage = Storage(build, np.zeros(0, np.uint8))
        third = build.scratch_rows // 3
        zones, random = Zones(*(range(at * third, (at + 1) * third) for at in range(3))), Random(seed)
        storage.scratch[:] = random_elements(rng, build.floats, build.scratch_rows, 3 if seed % 4 else 150)
        storage.scratch[zones.fractions] = random_fractions(rng, build.floats, third)
        self._latencies = build.latencies
        self.program = Program([storage.scratch.copy()], stalls, one_by_one, build.latencies.leads[Engine.KDA])
        self.words_in: list[int] = []
        self._next_word = 0
        options = {"has_queues": self.has_queues, "least_tokens": not (stalls or one_by_one)}
        for _ in range(commands):
            self._add(random_recurrence(build, random, zones, storage.kept_states, **options))
        self.words_out = self._words(storage.states_out)

    def _words(self, heads: Iterable[np.ndarray]) -> list[int]:
        size = state_word_bytes(self.params)
        return [int.from_bytes(word.tobytes(), "little") for head in heads for word in head.reshape(-1, size)]

    def _add(self, drawn: Placed[Recur]) -> None:
        each, values, storage = drawn.instruction, drawn.values, self._storage
        if each.source == State.QUEUE and values.z:
            storage.states_in.extend(pack_heads(self.params, random_states(self.params, self._rng, each.heads)))
            self.words_in += self._words(storage.states_in)
        self._time(each.heads, values.y)
        self.program.add(run_kda, storage, each, values)

    def _time(self, heads: int, tokens: int) -> None:
        """Follows the engine's docstring."""
        params, program, period, latencies = self.params, self.program, cycles_per_token(self.params), self._latencies
        if program.one_by_one or not program.commands:
            wait = gathering_cycles(params) - 1 + latencies.kda_read if tokens else latencies.kda_fetch
            self._next_word = program.next_start + wait
        if not tokens:
            moving = (heads - 1) * max(2, params.words_per_head) + params.words_per_head
            program.finishes.append(self._next_word + moving + latencies.kda_write)
            return
        self._next_word += heads * tokens * period
        first_write = self._next_word - period + params.latency + latencies.kda_write
        program.finishes.append(first_write + ceil_div(params.value_dim, ROW) - 1)

    async def run(self, bench: Bench) -> None:
        program, stored = self.program, list[int]()
        queues: list[Part] = []
        if self.has_queues:
            queues.append(Sender(bench, "states_in", self.words_in, program.chance(bench)))
            queues.append(Receiver(bench, "states_out", stored.append, program.chance(bench)))
        cycles = await program.run(bench, queues)
        expect_equal("the stored state", np.array(stored, object), np.array(self.words_out, object))
        if cycles[Activity.AWAITING_MEMORY] and not (program.stalls and self.has_queues):
            raise BenchError("the engine blamed a memory that never kept it waiting")
