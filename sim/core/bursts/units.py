"""Random commands for the KDA and AttnRes engines."""

from collections.abc import Collection

import numpy as np

from ....hw.core.instructions import (
    ROW,
    Blend,
    Engine,
    Load,
    Recur,
    Space,
    State,
    Store,
)
from ....hw.core.state_words import head_bytes, pack_heads
from ....hw.formats.blocks import Ints
from ....models.exact.core.storage import Values
from ..programs import random_elements
from ..scalar_steps import SATURATIONS
from ..unit_commands import (
    Placed,
    Zones,
    random_mix,
    random_recurrence,
    random_states,
)
from .draft import Bursts, Draft


class UnitBursts(Bursts):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.kept_heads, self.has_query = set[int](), False

    def mixes(self, count: int) -> None:
        assert self.build.attnres
        commands, (read, written), beats = list[Placed[Blend]](), self._halves(), self.build.attnres.beats
        for _ in range(count):
            commands += random_mix(self.build, self.random, Zones(read, read, written), has_query=self.has_query)
            self.has_query = True
        sources, queries = (
            (self._multiples, self._queries) if self.random.random() < 0.35 else (None, self.draft.fractions)
        )
        self.draft.fill({row for each in commands for row in each.vectors}, sources, anew=True)
        self.draft.fill(
            {row for each in commands for row in each.fractions},
            queries if self.random.random() < 0.8 else None,
            anew=True,
        )
        self._crowd_beside(commands)
        for each in commands:
            self.draft.will_write(each.results)
            self._add_placed(each, beats * (2 + each.values.y * self.build.attnres.sources))

    def recurrences(self, count: int) -> None:
        assert self.build.kda
        commands, (read, written), words = list[Placed[Recur]](), self._halves(), self.build.kda.words_per_head
        zones = Zones(read[: len(read) // 2], read[len(read) // 2 :], written)
        for _ in range(count):
            commands.append(each := random_recurrence(self.build, self.random, zones, self.kept_heads))
            if (recur := each.instruction).sink == State.KEPT:
                self.kept_heads.update(recur.address + each.values.w + head * words for head in range(recur.heads))
        self.draft.fill({row for each in commands for row in each.vectors}, anew=self.random.random() < 0.8)
        self.draft.fill({row for each in commands for row in each.fractions}, self.draft.fractions, anew=True)
        self._crowd_beside(commands)
        for each in commands:
            self.draft.will_write(each.results)
            self._add_recurrence(each)

    def _multiples(self, rows: int) -> Ints:
        """Of one row. As sources they have the same score, so a mix shows even a small error in a large one."""
        form = self.build.floats
        mantissas = self.rng.integers(-(1 << form.bits - 1), 1 << form.bits - 1, ROW) * self.rng.uniform(
            0.5, 1, (rows, 1)
        )
        return form.pack(mantissas.astype(np.int64), self.rng.integers(3, 5, (rows, 1)) - form.bits)

    def _queries(self, rows: int) -> Ints:
        return random_elements(self.rng, self.build.floats, rows, 1, self.random.randint(-2, 10))

    def _halves(self) -> list[range]:
        rows = range(self.build.scratch_rows)
        return self.random.sample([rows[: len(rows) // 2], rows[len(rows) // 2 :]], 2)

    def _crowd_beside(self, commands: Collection[Placed]) -> None:
        self.draft.store(results := {row for each in commands for row in each.results})
        self.draft.crowd({row for each in commands for row in each.vectors | each.fractions}, results)

    def _add_placed(self, each: Placed, cycles: int) -> None:
        writes = [*each.results, (SATURATIONS, each.instruction.engine)]
        self.listing.add(
            each.instruction, each.values, reads=each.vectors | each.fractions, writes=writes, cycles=cycles
        )
        self.draft.filled.update(each.results)

    def _add_recurrence(self, placed: Placed[Recur]) -> None:
        """State streams from the load through the unit to the store, so none of the three waits for another."""
        listing, kda, each = self.listing, self.build.kda, placed.instruction
        assert kda
        size, more = each.heads * head_bytes(kda), self.random.randint(0, each.heads)
        if each.source == State.QUEUE and placed.values.z:
            address = listing.put(pack_heads(kda, random_states(kda, self.rng, each.heads)).tobytes())
            load = Load(space=Space.STATE, records=each.heads - more, record_bytes=head_bytes(kda))
            listing.transfer(load, Values(y=more), address, size)
            listing.open[Engine.LOAD] = 1
        self._add_placed(placed, each.heads * max(1, placed.values.y) * (kda.words_per_head + kda.latency))
        if each.sink == State.QUEUE:
            listing.open[Engine.KDA] = 1
            store = Store(space=Space.STATE, records=each.heads - more, record_bytes=head_bytes(kda))
            listing.transfer(store, Values(y=more), listing.put(self.random.randbytes(size)), size)
        listing.open[Engine.LOAD] = listing.open[Engine.KDA] = 0
