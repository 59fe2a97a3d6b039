"""When each command of a run happened. The simulation and the cycle model both give one."""

from enum import IntEnum

import numpy as np


class Activity(IntEnum):
    """What an engine's datapath does in a cycle, for the profile."""

    IDLE = 0
    WORKING = 1
    AWAITING_MEMORY = 2
    BLOCKED = 3


NEVER = -1
# One command. `step` is its instruction's number. It was `dispatched`, first `valid`, `taken` and `finished` in those
# cycles, or `NEVER`. The rest are as of its finish: its engine's cycles in each `Activity`, and the port's beats.
TIMELINE = np.dtype(
    [
        *((name, "<i8") for name in ("engine", "step", "dispatched", "valid", "taken", "finished")),
        ("activity", "<i8", len(Activity)),
        *((name, "<i8") for name in ("reads", "writes")),
        ("checksum", "<u8"),
    ]
)
