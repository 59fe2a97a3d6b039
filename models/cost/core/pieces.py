"""What several engines are built with."""

from ....hw.core.build import Build
from ....hw.core.latencies import is_pipelined
from ....hw.core.sizes import MOST_REGISTER_ENTRIES, STEPS_AHEAD
from ....hw.formats.blocks import ceil_log2
from ..gates import Gates, Logic, Parts, logic, queue


def records(name: str, width: int, depth: int) -> Parts:
    return queue(name, width, depth, in_macro=depth > MOST_REGISTER_ENTRIES)


def ahead(build: Build, width: int) -> Parts:
    if is_pipelined(build.pipeline):
        yield from queue("steps", width, STEPS_AHEAD)


def skid_buffer(width: int) -> Logic:
    return logic("skid", 1, Gates(flip_flops=width + 1, selects=width))


def stage(bits: float) -> Gates:
    """Flip-flops that load in every cycle, and so lack the multiplexer that the others have."""
    return Gates(flip_flops=bits, selects=-bits)


def masks(bits: float) -> Gates:
    return Gates(selects=bits / 2)


def offsets(bits: float) -> Gates:
    """Registers that add a step to themselves, and go back to zero."""
    return Gates(flip_flops=bits, selects=bits / 2, carries=bits)


def loops(bits: float) -> Gates:
    """Counters that are compared with a command's field."""
    return Gates(flip_flops=bits, selects=bits / 2, carries=1.5 * bits)


def aligner(port_bytes: int, piece_bytes: int, starts: int) -> Gates:
    """Takes a piece from a beat and the bytes before it, at one of so many `starts`."""
    held, moved = piece_bytes - 1, 0.0
    for bit in range(ceil_log2(starts)):
        kept = min(held + port_bytes, held + (1 << bit))
        moved += (kept + min(kept, max(0, held + port_bytes - (1 << bit)))) / 2
    return Gates(flip_flops=8 * held, selects=8 * moved)
