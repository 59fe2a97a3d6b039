"""A pass is one trip of one head's state through the KDA engine, with one token or with none."""

from enum import IntEnum

from amaranth.lib import data

from ....hw.core.instructions import State
from ....hw.formats.blocks import ceil_log2
from ...common.records import record


class Place(IntEnum):
    """A `State`, or the engine's own room for a head between two of its tokens."""

    NOWHERE = State.NOWHERE
    QUEUE = State.QUEUE
    KEPT = State.KEPT
    WORKING = len(State)


def ending_layout(address_bits: int) -> data.StructLayout:
    """What is left to do once a pass's state has gone to its sink. Unless it `steps`, it has no token and no result."""
    return record(steps=1, result=address_bits, row_step=address_bits, ends_command=1)


def pass_layout(address_bits: int, kept_words: int) -> data.StructLayout:
    """`kept` is the head's first word, if its `source` or its `sink` is the kept state."""
    place = ceil_log2(len(Place))
    members = {"source": place, "sink": place, "kept": ceil_log2(max(1, kept_words))}
    return data.StructLayout({**members, **ending_layout(address_bits).members})
