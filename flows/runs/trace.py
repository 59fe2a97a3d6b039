"""A run's timeline in the Trace Event format, which Perfetto opens."""

import json
from typing import Any

from ...hw.core.instructions import FIRST_INSTRUCTION, Engine
from ...hw.core.timeline import Activity
from .timed_runs import TimedRun

TRACE_FORMAT_VERSION = 1
_STEPS_TRACK = len(Engine)


def trace_json(run: TimedRun, clock_mhz: float, basis: str) -> str:
    """A track for each engine, on which a command lasts from when it may start until the engine takes the next."""

    def event(track: int, name: str, start: int, end: int, **details: Any) -> dict[str, Any]:
        # Whole nanoseconds, so that rounding makes no neighbours overlap.
        first, last = (round(1000 * cycle / clock_mhz) for cycle in (start, end))
        return {
            "ph": "X",
            "pid": 1,
            "tid": track + 1,
            "name": name,
            "ts": first / 1000,
            "dur": (last - first) / 1000,
            "args": details,
        }

    names = [*(engine.name.lower() for engine in Engine), "steps"]
    events = [
        {"ph": "M", "pid": 1, "tid": at + 1, "name": "thread_name", "args": {"name": name}}
        for at, name in enumerate(names)
    ]
    events.append(
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": f"{run.compiled.image.params.kind}, {basis}"}}
    )
    for step, (start, _), (end, _) in zip(run.steps, run.ends, run.ends[1:], strict=False):
        events.append(event(_STEPS_TRACK, step.phase, start, end, tokens=len(step.rows)))
    columns = (run.timeline[name].tolist() for name in ("engine", "step", "valid", "taken", "finished", "activity"))
    for engine, place, valid, taken, finished, activity in zip(*columns, strict=True):
        cycles = {
            "finished": finished,
            "working": activity[Activity.WORKING],
            "awaiting memory": activity[Activity.AWAITING_MEMORY],
        }
        events.append(
            event(
                engine,
                run.compiled.lines[place - FIRST_INSTRUCTION].name,
                valid,
                taken + 1,
                instruction=place,
                **cycles,
            )
        )
    about = {"format_version": TRACE_FORMAT_VERSION, "basis": basis, "clock_mhz": clock_mhz}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}, separators=(",", ":"))
