"""The memory that a chip is run against."""

from dataclasses import dataclass
from typing import Literal

from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div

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


def patience(machine: Machine) -> int:
    """A chip that asks nothing of memory for this long has hung: it is far more than a position can take."""
    rows = sum(ceil_div(each.length, machine.lanes) * each.repeats for each in machine.vector_program)
    heads = machine.kda.heads * machine.kda.latency if machine.kda else 0
    tiles = machine.depths.store * machine.params.panel_columns // machine.params.mac_cols
    return 1000 + 2 * (heads + tiles + machine.lanes * rows + 20 * len(machine.vector_program))
