"""A run's memory in a cocotb bench, with every write held to the exact model."""

from pathlib import Path
from typing import Any

from ..drivers import BenchError


class WatchedMemory:
    def __init__(self, run: dict[str, Any], beat_bytes: int) -> None:
        self._run, self._beat_bytes, self._rewritten = run, beat_bytes, range(*run["rewritten"])
        self._memory, self._expected = bytearray(Path(run["image"]).read_bytes()), Path(run["expected"]).read_bytes()
        self.status_address = run["status_address"]
        self.last_write: int | None = None

    def read(self, address: int) -> bytes:
        """A wide beat may reach past the image's end, where it reads zeros."""
        if address % self._beat_bytes or not 0 <= address < len(self._memory):
            raise BenchError(f"the chip used the bad address {address}")
        return bytes(self._memory[address : address + self._beat_bytes]).ljust(self._beat_bytes, b"\0")

    def write(self, address: int, data: bytes) -> None:
        for place, byte in enumerate(data, start=address):
            if not 0 <= place < len(self._memory):
                raise BenchError(f"the chip used the bad address {place}")
            if byte != self._expected[place] and place not in self._rewritten:
                raise BenchError(f"the byte at {place} differs from the exact model's")
            self._memory[place] = byte
        self.last_write = address

    def write_beat(self, address: int, data: int, strobes: int) -> None:
        for at in reversed(range(self._beat_bytes)):
            if strobes >> at & 1:
                self.write(address + at, bytes([data >> 8 * at & 255]))

    def check_end(self, answer: int) -> None:
        if answer != self._run["answer"]:
            raise BenchError(f"the answer is 0x{answer:X}, expected 0x{self._run['answer']:X}")
        if self._memory != self._expected:
            pairs = enumerate(zip(self._memory, self._expected, strict=True))
            place = next(at for at, (got, wanted) in pairs if got != wanted)
            raise BenchError(f"the byte at {place} was never written")
        if self.last_write not in (None, self.status_address):
            raise BenchError("the status was not the last write")
