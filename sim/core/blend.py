"""The AttnRes engine's bench."""

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW, Blend, Engine
from ...hw.formats.blocks import ceil_div
from ...models.exact.core.attnres import run_attnres
from ...models.exact.core.storage import Storage, Values
from ...rtl_gen.core.blend import BlendEngine
from .benches import Bench, Script
from .programs import Program, random_elements


def blend_engine(build: Build) -> BlendEngine:
    assert build.attnres
    return BlendEngine(build.attnres, build.floats, build.widths)


class BlendScript(Script):
    """Random mixes, of several tokens in one command or of one token in several. Results go to the upper half."""

    def __init__(self, build: Build, seed: int, *, stalls: bool, one_by_one: bool = False, mixes: int = 8) -> None:
        assert build.attnres
        self.name, self.params, self._rng = f"blend {seed}", build.attnres, np.random.default_rng(seed)
        rng, self._storage = self._rng, Storage(build, np.zeros(0, np.uint8))
        # Every fourth case has scores that saturate, and results outside an element's range.
        self._storage.scratch[:] = random_elements(rng, build.floats, build.scratch_rows, 3 if seed % 4 else 150)
        self._latencies, self._next_read = build.latencies, build.latencies.leads[Engine.ATTNRES]
        self.program = Program([self._storage.scratch.copy()], stalls, one_by_one, lead=self._next_read)
        for mix in range(mixes):
            sources, opens = int(rng.integers(1, self.params.sources + 1)), not mix or rng.random() < 0.8
            if rng.random() < 0.6:
                self._add(sources, int(rng.integers(1, build.tokens + 1)), opens=opens, closes=True)
                continue
            while (taken := int(rng.integers(not opens, sources + 1))) < sources:
                self._add(taken, 1, opens=opens, closes=False)
                sources, opens = sources - taken, False
            self._add(sources, 1, opens=opens, closes=True)

    def _add(self, sources: int, tokens: int, *, opens: bool, closes: bool) -> None:
        rng, rows, half = self._rng, ceil_div(self.params.width, ROW), len(self._storage.scratch) // 2
        step = tokens + int(rng.integers(2))
        each = Blend(
            sources=sources,
            first=int(rng.integers(half - sources * rows * step)),
            query=int(rng.integers(half - rows)),
            result=half + int(rng.integers(half - rows * step)),
            row_step=step,
            opens=opens,
            closes=closes,
        )
        program, beats = self.program, self.params.beats
        start = program.next_start if program.one_by_one else self._next_read
        self._next_read = start + (opens + tokens * sources) * beats
        delay = self._latencies.blend_read + self.params.latency + beats - 1 if closes else self._latencies.blend_finish
        program.finishes.append(max(self._next_read - 1 + delay, program.next_start))
        program.add(run_attnres, self._storage, each, Values(y=tokens))

    async def run(self, bench: Bench) -> None:
        await self.program.run(bench)
