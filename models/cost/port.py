"""When copies cross the memory port."""

import math
import random
from collections import deque
from functools import lru_cache
from typing import NamedTuple, Protocol

from ...hw.core.chip_sizes import MACRO_QUEUE_LATENCY
from ...hw.core.machine import READS_IN_FLIGHT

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
    """Times are means over the memory's random delays, and so need not be whole.

    `reading` has the spans in which it reads, and the share of their cycles left over. Reads give way to `writing`.
    """

    def __init__(self, memory: MemoryTiming) -> None:
        self._latency, self._jitter = memory.latency + _PORT_REGISTERS, memory.jitter
        self.rate, self._random = 1 - memory.stall_percent / 100, random.Random(0)
        self._last_cut = self._delay = self.arrived = 0.0
        self.reads, self._pieces, self._last_beat = 0, 0, -1
        self.reading: deque[tuple[float, float, float]] = deque()
        self.writing: deque[tuple[float, float]] = deque()
        # A piece that cannot be cut until the copier has a tag for it, and when that is.
        self._out_of_tags: deque[tuple[int, float]] = deque()

    def copy(self, offered: float, traffic: Traffic, room: float = 0.0, *, drawn: bool = False) -> float:
        """Returns when the copier takes it. Afterwards `arrived` is the cycle in which its last piece is written.

        Its first piece cannot be written before there is `room`. A `drawn` copy gets a seeded delay, not the mean.
        """
        pieces, reads, first_beat, last_beat = traffic
        reads, self._last_beat = reads - (first_beat == self._last_beat), last_beat
        start = taken = max(offered, self._last_cut)
        while self._out_of_tags and self._out_of_tags[0][0] < self._pieces + pieces:
            piece, freed = self._out_of_tags.popleft()
            start = max(start, freed - (piece - self._pieces) - 1)
        cycles = max(pieces, reads / self.rate)
        end = self._past_writes(start, cycles, reads / pieces) if reads and self.writing else start + cycles
        self._delay = self._latest_jitter(reads, end - cycles - self._last_cut)
        jitter = int((self._jitter + 1) * self._random.random() ** (1 / reads)) if drawn and reads else self._delay
        trip = self._latency + jitter if reads else MACRO_QUEUE_LATENCY + 1
        self.arrived = max(self.arrived + pieces, end + trip)
        if room + pieces - 1 > self.arrived:
            self.arrived = room + pieces - 1
            self._out_of_tags.append((self._pieces + READS_IN_FLIGHT + 1, room))
        self._last_cut, self._pieces, self.reads = end, self._pieces + pieces, self.reads + reads
        self.reading.append((start + 1, end + 1, self.rate - reads / cycles))
        return taken

    def _latest_jitter(self, reads: int, gap: float) -> float:
        """Replies keep their order, so the last is as late as the latest of those that are close ahead of it."""
        earlier = self._delay - gap + 0.5
        rivals = reads + (earlier / (self._jitter + 1 - earlier) if earlier > 0 else 0)
        if self.rate < 1:
            rivals = min(rivals, math.sqrt(self._jitter / (1 - self.rate)))
        return min((self._jitter + 1) * rivals / (rivals + 1) - 0.5, self._jitter)

    def _past_writes(self, start: float, cycles: float, reads_per_piece: float) -> float:
        """A piece that needs no read is cut even during a write."""
        end, writing = start + cycles, self.writing
        while writing and writing[0][0] < end + 1:
            first, last = writing.popleft()
            overlap = max(0.0, last - max(first, start + 1))
            end += max(overlap * reads_per_piece, overlap - (1 / reads_per_piece - 1) / 2)
        return end
