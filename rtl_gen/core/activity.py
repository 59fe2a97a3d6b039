"""What an engine tells the profile."""

from typing import Any

from amaranth import Mux, Value

from ...hw.core.timeline import Activity


def activity_of(*, working: Any, awaiting_memory: Any = 0, blocked: Any) -> Value:
    """The first of them that holds."""
    waiting = Mux(awaiting_memory, Activity.AWAITING_MEMORY, Mux(blocked, Activity.BLOCKED, Activity.IDLE))
    return Mux(working, Activity.WORKING, waiting)
