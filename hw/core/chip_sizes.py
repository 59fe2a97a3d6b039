"""A chip's queue depths and address widths, which the generator builds and the cost model counts."""

from ..formats.blocks import ceil_div, ceil_log2
from ..technology.cells import MACRO_MIN_DEPTH
from .isa import NIBBLES_PER_PARAMETER, PARAMETER_ROWS_PER_WORD, Space
from .machine import TABLE_BANKS, Machine
from .streaming import PAGE_WORDS

# A queue with more entries is in a macro, and an entry can leave it only so many cycles after it came.
MOST_REGISTER_ENTRIES, MACRO_QUEUE_LATENCY = 4, 2
MIX_QUEUE_ROWS = 2
# A chip that keeps its programs writes logits in pieces of this size at most.
WRITE_BYTES = 16
WAITING_ROWS, MOST_WAITING_ROWS = 8, 64
WAITING_DESTINATIONS, WAITING_WINDOWS = 16, 2


def queue_latency(entries: int) -> int:
    return MACRO_QUEUE_LATENCY if entries > MOST_REGISTER_ENTRIES else 1


def panel_queue_entries(machine: Machine) -> int:
    """The queue lets the fetch thread run as far ahead as the ring, or the memory's latency, allows."""
    return max(MOST_REGISTER_ENTRIES, machine.depths.ring)


def logit_queue_rows(machine: Machine) -> int:
    """A chip that streams weights is held up by the port in any case, so it gains nothing from a long queue."""
    if machine.depths.ring or machine.streams:
        return WAITING_ROWS
    return min(MOST_WAITING_ROWS, ceil_div(machine.logits, machine.lanes))


def cache_rows(machine: Machine) -> int:
    return machine.depths.cache_per_position * machine.positions


def row_address_bits(machine: Machine) -> int:
    """Holds a row's address in any of the vector engine's memories."""
    depths = machine.depths
    nibble_rows = NIBBLES_PER_PARAMETER * PARAMETER_ROWS_PER_WORD * depths.parameters
    return ceil_log2(max(depths.scratch + depths.state, nibble_rows, cache_rows(machine), depths.activations))


def store_address_bits(machine: Machine) -> int:
    """Holds a word's address in the weight store."""
    return ceil_log2(max(MACRO_MIN_DEPTH, machine.depths.store))


def place_bits(machine: Machine) -> int:
    """Holds a byte's address in any space that a copy can fill."""
    depths = machine.depths
    words = {Space.TABLE: ceil_div(depths.table, TABLE_BANKS), Space.PARAMETERS: depths.parameters}
    words |= {Space.STATE: 1, Space.VECTOR_CODE: 1, Space.FETCH_CODE: PAGE_WORDS}
    depth_of = {space: max(MACRO_MIN_DEPTH, words.get(space, depths.store)) for space in machine.spaces}
    return ceil_log2(max(depth * machine.word_bytes(space) for space, depth in depth_of.items()))
