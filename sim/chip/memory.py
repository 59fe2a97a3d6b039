"""The memory that a chip is run against."""

from typing import Literal

from ...hw.core.latencies import MemoryTiming

RESET_CYCLES = 16


MemoryName = Literal["timed", "slow", "stress", "slow-stress"]

MEMORY_TIMINGS: dict[MemoryName, MemoryTiming] = {
    "timed": MemoryTiming(24, 12, 0),
    "slow": MemoryTiming(48, 12, 0),
    "stress": MemoryTiming(24, 24, 5),
    "slow-stress": MemoryTiming(48, 24, 5),
}
