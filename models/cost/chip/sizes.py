"""The depths of a chip's queues, which bear on both its area and its cycles."""

from ....hw.blocks import ceil_div
from ....hw.machine import Machine

MIX_QUEUE_ROWS, WRITE_BYTES, MOST_WAITING_ROWS = 2, 16, 64
WAITING_ROWS, WAITING_DESTINATIONS, WAITING_WINDOWS = 8, 16, 2
# A queue with more entries is in a macro, and an entry can leave it only so many cycles after it came.
MOST_REGISTER_ENTRIES, MACRO_QUEUE_LATENCY = 4, 2


def panel_queue_entries(machine: Machine) -> int:
    return max(4, machine.depths.ring)


def logit_queue_rows(machine: Machine) -> int:
    if machine.depths.ring or machine.streams:
        return WAITING_ROWS
    return min(MOST_WAITING_ROWS, ceil_div(machine.logits, machine.lanes))


def queue_latency(entries: int) -> int:
    return MACRO_QUEUE_LATENCY if entries > MOST_REGISTER_ENTRIES else 1
