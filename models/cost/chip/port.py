"""When copies cross the memory port, and when logits find a gap between them."""

import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple, Protocol

from ....hw.floats import FIXED_BITS
from ....hw.machine import READS_IN_FLIGHT, Machine
from .sizes import MACRO_QUEUE_LATENCY, WRITE_BYTES

# A request's register on the way out, and a piece's on the way in.
_PORT_REGISTERS = 2


class MemoryTiming(Protocol):
    @property
    def latency(self) -> int: ...

    @property
    def jitter(self) -> int: ...

    @property
    def stall_percent(self) -> int: ...


class Traffic(NamedTuple):
    """The copier takes a cycle for each piece. Pieces in a row that share a beat share a read."""

    pieces: int
    reads: int
    first_beat: int
    last_beat: int


def cut(beat: int, chunk: int, source: int, place: int, width: int, runs: int, stride: int, pitch: int) -> Traffic:
    """A copy, cut at each beat of the memory and each chunk on the chip."""
    pieces, reads = _count(beat, chunk, source % beat, place % chunk, width, runs, stride, pitch)
    return Traffic(pieces, reads, source // beat, (source + (runs - 1) * stride + width - 1) // beat)


@lru_cache(maxsize=1 << 14)
def _count(
    beat: int, chunk: int, source: int, place: int, width: int, runs: int, stride: int, pitch: int
) -> tuple[int, int]:
    pieces = reads = 0
    period = min(runs, max(beat // math.gcd(beat, stride), chunk // math.gcd(chunk, pitch)))
    for run in range(period):
        start, offset, repeats = source + run * stride, place + run * pitch, len(range(run, runs, period))
        beats = (start + width - 1) // beat - start // beat + 1
        chunks = (offset + width - 1) // chunk - offset // chunk + 1
        pieces += repeats * (chunks if (start - offset) % chunk == 0 else chunks + beats - 1)
        shares_beat = (start - stride + width - 1) // beat == start // beat
        reads += repeats * beats - shares_beat * (repeats - (run == 0))
    return pieces, reads


class Port:
    """Times are means over the memory's random delays, and so need not be whole."""

    def __init__(self, machine: Machine, memory: MemoryTiming) -> None:
        self._latency, self._jitter = memory.latency + _PORT_REGISTERS, memory.jitter
        self._rate = 1 - memory.stall_percent / 100
        # With a memory so slow that the copier runs out of tags, each piece waits for an earlier one's reply.
        self._piece_cycles = max(1.0, (self._latency + self._jitter) / (READS_IN_FLIGHT + 1))
        self.words_per_write = math.gcd(machine.logits, WRITE_BYTES // (FIXED_BITS // 8))
        self.last_cut = self.arrived = self._delay = self._written = 0.0
        self.reads, self._last_beat = 0, -1
        self._busy: deque[tuple[float, float, float]] = deque()

    def copy(self, offered: float, traffic: Traffic) -> float:
        """Returns when the copier takes it. Afterwards `arrived` is the cycle in which its last piece is written."""
        pieces, reads, first_beat, last_beat = traffic
        reads, self._last_beat = reads - (first_beat == self._last_beat), last_beat
        taken = max(offered, self.last_cut)
        cycles = max(pieces * self._piece_cycles, reads / self._rate)
        # Replies keep their order, so the last is as late as the latest of those that are close ahead of it.
        earlier = self._delay - (taken - self.last_cut) + 0.5
        rivals = reads + (earlier / (self._jitter + 1 - earlier) if earlier > 0 else 0)
        if self._rate < 1:
            rivals = min(rivals, math.sqrt(self._jitter / (1 - self._rate)))
        self._delay = min((self._jitter + 1) * rivals / (rivals + 1) - 0.5, self._jitter)
        self.last_cut = taken + cycles
        trip = self._latency + self._delay if reads else MACRO_QUEUE_LATENCY + 1
        self.arrived = max(self.arrived + pieces, self.last_cut + trip)
        self.reads += reads
        self._busy.append((taken + 1, self.last_cut + 1, self._rate - reads / cycles))
        return taken

    def write(self, ready: float, writes: float) -> float:
        """The cycle of a row's last write. Logits go only when no read does."""
        now, busy = max(ready, self._written), self._busy
        while busy:
            start, end, spare = busy[0]
            if now < start:
                if writes <= (start - now) * self._rate:
                    break
                writes, now = writes - (start - now) * self._rate, start
            if now < end:
                if writes <= (end - now) * spare:
                    self._written = now + writes / spare
                    return self._written - 1
                writes, now = writes - (end - now) * spare, end
            busy.popleft()
        self._written = now + writes / self._rate
        return self._written - 1
