"""What an engine tells the profile."""

from amaranth import Mux, Value

from ...hw.core.timeline import Activity


def activity_of(*, working: Value, awaiting_memory: Value | int = 0, blocked: Value) -> Value:
    """Returns the `Activity` of the first condition that holds, or else `IDLE`."""
    waiting = Mux(awaiting_memory, Activity.AWAITING_MEMORY, Mux(blocked, Activity.BLOCKED, Activity.IDLE))
    return Mux(working, Activity.WORKING, waiting)


def transfer_activity(*, works: Value, is_blocked: Value, has_work: Value) -> Value:
    """Returns the `Activity` of an engine that uses the memory port. It awaits memory unless it is blocked."""
    waiting = Mux(is_blocked, Activity.BLOCKED, Mux(has_work, Activity.AWAITING_MEMORY, Activity.IDLE))
    return Mux(works, Activity.WORKING, waiting)
