"""The KDA engine's bench."""

from collections.abc import Iterable

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Engine, Recur, State
from ...hw.core.kda_tokens import cycles_per_token, gathering_cycles
from ...hw.core.state_words import pack_heads, state_word_bytes
from ...hw.core.timeline import Activity
from ...hw.formats.blocks import ceil_div, quantize
from ...models.exact.core.kda import run_kda
from ...models.exact.core.storage import Storage, Values
from ...rtl_gen.core.kda.engine import KdaEngine
from ..drivers import BenchError
from .benches import Bench, Part, Receiver, Script, Sender, expect_equal
from .programs import Program, random_elements


def kda_engine(build: Build, *, has_queues: bool = True) -> KdaEngine:
    assert build.kda
    sizes = {"tokens": build.tokens, "kept_words": build.kept_state_words, "memory_ports": build.memory_ports}
    return KdaEngine(build.kda, build.floats, build.widths, **sizes, has_queues=has_queues)


class KdaScript(Script):
    """Random commands between all the places that a state can be in.

    Vectors come from the scratchpad's first third and fractions from its second, and results go to the rest. Commands
    with no tokens are left out where the others are timed back to back.
    """

    def __init__(
        self,
        build: Build,
        seed: int,
        *,
        stalls: bool,
        one_by_one: bool = False,
        has_queues: bool = True,
        commands: int = 10,
    ) -> None:
        assert build.kda
        self.name, self.params, self.has_queues = f"kda {seed}", build.kda, has_queues
        rng = self._rng = np.random.default_rng(seed)
        storage = self._storage = Storage(build, np.zeros(0, np.uint8))
        third = self._third = build.scratch_rows // 3
        storage.scratch[:] = random_elements(rng, build.floats, build.scratch_rows, 3 if seed % 4 else 150)
        # Most fractions lie from 0 to 1, and the rest must be clipped.
        fractions = random_elements(rng, build.floats, third, 2)
        storage.scratch[third : 2 * third] = fractions & ~((rng.random(fractions.shape) < 0.9) << build.floats.bits - 1)
        self._latencies = build.latencies
        self.program = Program([storage.scratch.copy()], stalls, one_by_one, build.latencies.leads[Engine.KDA])
        self.words_in: list[int] = []
        self._next_word = 0
        for _ in range(commands):
            self._add(build, least_tokens=int(not (stalls or one_by_one)))
        self.words_out = self._words(storage.states_out)

    def _words(self, heads: Iterable[np.ndarray]) -> list[int]:
        size = state_word_bytes(self.params)
        return [int.from_bytes(word.tobytes(), "little") for head in heads for word in head.reshape(-1, size)]

    def _add(self, build: Build, least_tokens: int) -> None:
        rng, params, storage, third = self._rng, self.params, self._storage, self._third
        rows, words = ceil_div(params.key_dim, ROW), params.words_per_head
        tokens, first_token = int(rng.integers(least_tokens, build.tokens + 1)), int(rng.integers(3))
        heads, step = int(rng.integers(1, 4 if words < 100 else 3)), max(1, tokens) + int(rng.integers(2))
        kept_heads = build.kept_state_words // words
        address = int(rng.integers(max(1, kept_heads - heads + 1))) * words
        sinks = [State.NOWHERE] + [State.QUEUE] * 2 * self.has_queues + [State.KEPT] * 3 * (heads <= kept_heads)
        is_kept = all(address + head * words in storage.kept_states for head in range(heads))
        sources = [each for each in sinks if is_kept or each != State.KEPT]

        def somewhere(part: int) -> int:
            return part * third + int(rng.integers(third - first_token - max(heads * rows, 2) * step))

        w = int(rng.integers(address + 1))
        each = Recur(
            heads=heads,
            first_head=int(rng.choice([0, 13, ROW - 2, ROW - 1])),
            q=somewhere(0),
            k=somewhere(0),
            v=somewhere(0),
            alpha=somewhere(1),
            beta=somewhere(1),
            result=somewhere(2),
            row_step=step,
            source=State(rng.choice(sources)),
            sink=State(rng.choice(sinks)),
            address=address - w,
        )
        values = Values(x=first_token, y=tokens, z=int(rng.choice([0, 1, 2, 64, 70])), w=w)
        if each.source == State.QUEUE and values.z:
            state = quantize(rng.normal(size=(heads, params.value_dim, params.key_dim)), params.state_bits)
            storage.states_in.extend(pack_heads(params, state))
            self.words_in += self._words(storage.states_in)
        self._time(heads, tokens)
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
