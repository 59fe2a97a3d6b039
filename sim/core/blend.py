"""The AttnRes engine's bench."""

from random import Random

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import Blend, Engine
from ...models.exact.core.attnres import run_attnres
from ...models.exact.core.storage import Storage, Values
from .benches import Bench, Script
from .programs import Program, random_elements
from .unit_commands import Zones, random_mix


class BlendScript(Script):
    """Random mixes, of several tokens in one command or of one token in several. Results go to the upper half."""

    def __init__(self, build: Build, seed: int, *, stalls: bool, one_by_one: bool = False, commands: int = 8) -> None:
        assert build.attnres
        self.name, self.params = f"blend {seed}", build.attnres
        rng, self._storage = np.random.default_rng(seed), Storage(build, np.zeros(0, np.uint8))
        # Every fourth case has scores that saturate, and results outside an element's range.
        self._storage.scratch[:] = random_elements(rng, build.floats, build.scratch_rows, 3 if seed % 4 else 150)
        self._latencies, self._next_read = build.latencies, build.latencies.leads[Engine.ATTNRES]
        self.program = Program([self._storage.scratch.copy()], stalls, one_by_one, lead=self._next_read)
        rows, random = range(build.scratch_rows), Random(seed)
        lower, upper = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        for mix in range(commands):
            for part in random_mix(build, random, Zones(lower, lower, upper), has_query=mix > 0):
                self._add(part.instruction, part.values)

    def _add(self, each: Blend, values: Values) -> None:
        program, beats, latencies = self.program, self.params.beats, self._latencies
        start = program.next_start if program.one_by_one else self._next_read
        self._next_read = start + (each.opens + values.y * each.sources) * beats
        delay = latencies.blend_read + self.params.latency + beats - 1 if each.closes else latencies.blend_finish
        program.finishes.append(max(self._next_read - 1 + delay, program.next_start))
        program.add(run_attnres, self._storage, each, values)

    async def run(self, bench: Bench) -> None:
        await self.program.run(bench)
