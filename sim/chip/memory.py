"""The memory that a chip is run against."""

from dataclasses import dataclass
from typing import Literal

RESET_CYCLES = 16


@dataclass(frozen=True)
class MemoryTiming:
    """A read's data is ready after `latency` and up to `jitter` more cycles, and never before the read ahead of it.

    `stall_percent` of the cycles accept no request.
    """

    latency: int
    jitter: int
    stall_percent: int


MemoryName = Literal["timed", "slow", "stress", "slow-stress"]

MEMORY_TIMINGS: dict[MemoryName, MemoryTiming] = {
    "timed": MemoryTiming(24, 12, 0),
    "slow": MemoryTiming(48, 12, 0),
    "stress": MemoryTiming(24, 24, 5),
    "slow-stress": MemoryTiming(48, 24, 5),
}
