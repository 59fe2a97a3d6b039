"""What a chip shows of itself in each cycle, for profiles and for finding faults."""

from enum import IntEnum, auto

# The trace's bits that say a unit is at work, lowest first.
BUSY_UNITS = ("mac", "kda", "attnres")


class Wait(IntEnum):
    """What keeps the vector engine from computing a row."""

    NOTHING = 0
    MEMORY = auto()
    MAC = auto()
    KDA = auto()
    MIX = auto()
    EARLIER_STEP = auto()
    ROOM = auto()
