"""A run's memory in a cocotb bench, with every write held to the exact model."""

import re
from itertools import accumulate
from pathlib import Path
from typing import Any

from ..case import BenchError


class WatchedMemory:
    def __init__(self, run: dict[str, Any], beat_bytes: int) -> None:
        self._run, self._beat_bytes, self._rewritten = run, beat_bytes, range(*run["rewritten"])
        self._memory, self._expected = bytearray(Path(run["image"]).read_bytes()), Path(run["expected"]).read_bytes()
        layout = [range(*each) for each in run["layout"]]
        # Each range of addresses, and where it starts among the bytes.
        self._layout = list(zip(layout, accumulate(map(len, layout), initial=0), strict=False))
        self.status_address = run["status_address"]
        self.last_write: int | None = None

    def read(self, address: int) -> bytes:
        """A wide beat may reach past the image's end, where it reads zeros."""
        if address % self._beat_bytes:
            raise BenchError(f"the chip used the bad address {address}")
        first = self._index(address)
        return bytes(self._memory[first : first + self._beat_bytes]).ljust(self._beat_bytes, b"\0")

    def write(self, address: int, data: bytes) -> None:
        span = slice(self._index(address), self._index(address + len(data) - 1) + 1)
        if data != self._expected[span]:
            for place, (got, wanted) in enumerate(zip(data, self._expected[span], strict=False), start=address):
                if got != wanted and place not in self._rewritten:
                    raise BenchError(f"the byte at {place} differs from the exact model's")
        self._memory[span], self.last_write = data, address

    def write_beat(self, address: int, data: int, strobes: int) -> None:
        content = data.to_bytes(self._beat_bytes, "little")
        for marked in reversed(list(re.finditer("1+", f"{strobes:b}"[::-1]))):
            self.write(address + marked.start(), content[marked.start() : marked.end()])

    def check_end(self, answer: int) -> None:
        if answer != self._run["answer"]:
            raise BenchError(f"the answer is 0x{answer:X}, expected 0x{self._run['answer']:X}")
        if self._memory != self._expected:
            places = zip(
                (place for each, _ in self._layout for place in each), self._memory, self._expected, strict=True
            )
            place = next(place for place, got, wanted in places if got != wanted)
            raise BenchError(f"the byte at {place} was never written")
        if self.last_write not in (None, self.status_address):
            raise BenchError("the status was not the last write")

    def _index(self, address: int) -> int:
        for addresses, first in self._layout:
            if address in addresses:
                return first + address - addresses.start
        raise BenchError(f"the chip used the bad address {address}")
