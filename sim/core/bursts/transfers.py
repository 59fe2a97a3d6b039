"""Random loads and stores."""

from collections.abc import Callable
from dataclasses import replace

from ....hw.core.instructions import (
    ROW,
    Load,
    Space,
    Transfer,
)
from ....hw.formats.blocks import ceil_div
from ....models.exact.core.storage import Values
from ..scalar_steps import TABLE
from ..transfers.loads import random_load
from ..transfers.stores import random_store
from .draft import ROW_BYTES, Bursts


class TransferBursts(Bursts):
    def transfers(self, count: int) -> None:
        spaces = [space for space in (Space.SCRATCH, Space.CACHE, Space.SCALAR) if space in self.build.used_spaces]
        for _ in range(count):
            self._load(self.random.choice(spaces))
        for _ in range(count):
            self._store_part(self.random.choice(spaces))
        self._load_back()

    def _drawn_within(
        self, limit: int, draw: Callable[[], tuple[Transfer, Values]]
    ) -> tuple[Transfer, Values, list[int]]:
        """A transfer anywhere in a memory of that size, and the rows, lines or entries that it has there."""
        while True:
            each, values = draw()
            step = self.random.choice((each.step, self.random.randrange(limit)))
            each = replace(each, address=self.random.randrange(limit), step=step)
            words, records = ceil_div(each.record_bytes, self.build.word_bytes(each.space)), values.y + each.records
            if each.space == Space.SCALAR:
                offsets = list(range(records))
            elif each.space == Space.CACHE and isinstance(each, Load):
                offsets = [line * step + word for line in range(ceil_div(records, ROW)) for word in range(words)]
            else:
                offsets = [values.z + word * step for word in range(words)]
            if len(set(offsets)) == len(offsets) and each.address + max(offsets) < limit:
                return each, values, [each.address + offset for offset in offsets]

    def _load(self, space: Space) -> None:
        build = self.build
        limit = {Space.CACHE: build.window_lines, Space.SCALAR: build.table_entries}.get(space, build.scratch_rows)
        each, values, places = self._drawn_within(limit, lambda: random_load(self.random, build, space))
        content = self.random.randbytes((values.y + each.records) * each.record_bytes)
        writes = {Space.CACHE: [("window", line) for line in places], Space.SCALAR: [TABLE]}.get(space, places)
        if space == Space.SCRATCH:
            self.draft.will_write(places)
            self.draft.filled.update(places)
        self.listing.transfer(each, values, self.listing.put(content), len(content), writes=writes)
        if space == Space.SCALAR:
            self.draft.scalars.report_entries(places)

    def _store_part(self, space: Space) -> None:
        each, values, rows = self._drawn_within(
            self.build.scratch_rows, lambda: random_store(self.random, self.build, space)
        )
        rows = [] if space == Space.SCALAR else rows
        self.draft.fill(rows)
        address = self.listing.put(self.random.randbytes(each.record_bytes))
        each = replace(each, ends_position=self.draft.sometimes())
        self.listing.transfer(each, values, address, each.record_bytes, reads=rows)

    def _load_back(self) -> None:
        """A load that waits for a store must find what that wrote."""
        if self.draft.stored_rows:
            address, count = self.draft.stored_rows[-1]
            rows = range(start := self.random.randint(0, self.build.scratch_rows - count), start + count)
            self.draft.will_write(rows)
            self.draft.filled.update(rows)
            each = Load(space=Space.SCRATCH, record_bytes=count * ROW_BYTES, address=start, step=1)
            self.listing.transfer(each, Values(), address, each.record_bytes, reads=[("memory", address)], writes=rows)
