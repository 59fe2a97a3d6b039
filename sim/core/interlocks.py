"""Holds the control to the cycle: each command must start just when its waits and its queue allow."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import BRANCHES, MOST_UNFINISHED, Engine, Op, Scalar
from ...hw.formats.blocks import Flags
from ...models.exact.core.sequencer import Issued, is_taken
from ..case import BenchError


class Traced(NamedTuple):
    """A port of the control, and its bit if it has one for each engine. As text, it is Verilog."""

    port: str
    bit: int | None = None

    def __str__(self) -> str:
        return self.port if self.bit is None else f"{self.port}[{self.bit:d}]"


Trace = Mapping[Traced, Flags]


def _streams(build: Build, engine: Engine) -> tuple[str, str]:
    """The stream that shows an engine its commands, and the one that starts them."""
    name = engine.name.lower()
    return f"{name}_commands", f"{name}_{'permits' if build.latencies.leads[engine] else 'commands'}"


def traced_signals(build: Build) -> list[Traced]:
    """Those that `check_timing` needs."""
    streams = dict.fromkeys(stream for engine in build.engines for stream in _streams(build, engine))
    ports = ["ends", "table_valid", *(f"{stream}_{pin}" for stream in streams for pin in ("valid", "ready"))]
    return [*map(Traced, ports), *(Traced(port, at) for port in ("dispatched", "finished") for at in build.engines)]


class _Events(list[int]):
    """The cycles in which a flag was high. What did not happen in the trace counts as at its end."""

    def __init__(self, flags: Flags) -> None:
        super().__init__(np.flatnonzero(flags).tolist())
        self._end = len(flags)

    def at(self, number: int) -> int:
        return self[number] if number < len(self) else self._end

    def after(self, count: int, delay: int = 1) -> int:
        """The first cycle that follows so many of them."""
        return self.at(count - 1) + delay if count > 0 else 0


class _Stream:
    def __init__(self, trace: Trace, name: str) -> None:
        valid, ready = trace[Traced(f"{name}_valid")], trace[Traced(f"{name}_ready")]
        has_waited = np.concatenate([[False], (valid & ~ready)[:-1]])
        self.offered, self.taken = _Events(valid & ~has_waited), _Events(valid & ready)


class _Queue:
    """What happened to an engine's commands, of which `count` have been checked."""

    def __init__(self, build: Build, trace: Trace, engine: Engine) -> None:
        self.dispatched, self.finished = (_Events(trace[Traced(port, engine)]) for port in ("dispatched", "finished"))
        self.commands, self.starts = (_Stream(trace, name) for name in _streams(build, engine))
        self.count = 0


def check_timing(build: Build, issued: Iterable[Issued], trace: Trace) -> None:
    """The `trace` starts in a run's first cycle, and may stop before its last. `issued` is the whole run.

    A program in memory may dispatch later than `Latencies` says, since it waits for its cache. One in logic may not.
    """
    latencies, queues = build.latencies, {engine: _Queue(build, trace, engine) for engine in build.engines}
    cycle, end, loading = 1, len(trace[Traced("ends")]), set(_Events(trace[Traced("table_valid")]))
    # The trace has each pulse as it reaches the control.
    at_the_control = replace(latencies, weights_finish=0)

    def expect(what: str, got: int, due: int, *, may_be_late: bool = False) -> None:
        if got < min(due, end) or (got > due and not may_be_late):
            raise BenchError(f"{what} in cycle {got} of its run, expected {due}{' or later' * may_be_late}")

    for place, each, values in issued:
        unblocked = max(
            queue.finished.after(
                queue.count - each.waits[engine], at_the_control.hand_over_between(engine, each.engine)
            )
            for engine, queue in queues.items()
        )
        if isinstance(each, Scalar):
            cycle = max(cycle, unblocked)
            while each.op == Op.WRITE and cycle in loading:
                cycle += 1
            jumps = each.op in BRANCHES and is_taken(each, values, build.widths.wide)
            cycle += latencies.taken_branch if jumps else latencies.scalar_cycles(each.op, values.y)
            continue
        assert each.engine is not None
        queue, step = queues[each.engine], f"step {place}, for the {each.engine.name.lower()} engine,"
        number, dispatched = queue.count, queue.dispatched.at(queue.count)
        room = queue.starts.taken.after(number + 1 - build.queue_depths[each.engine])
        cycle = max(cycle, room, queue.finished.after(number + 1 - MOST_UNFINISHED))
        expect(f"{step} was dispatched", dispatched, cycle, may_be_late=not build.rom)
        due = max(dispatched + latencies.dispatch, unblocked, queue.starts.taken.after(number))
        expect(f"{step} was valid", queue.starts.offered.at(number), due)
        expect(f"{step} finished", queue.finished.at(number), due, may_be_late=True)
        if latencies.leads[each.engine]:
            due = max(dispatched + 1, queue.commands.taken.after(number))
            expect(f"{step} was shown", queue.commands.offered.at(number), due)
        queue.count, cycle = number + 1, dispatched + 1
    expect("the program ended", _Events(trace[Traced("ends")]).at(0), cycle - 1, may_be_late=not build.rom)
    for engine, queue in queues.items():
        if max(len(queue.dispatched), len(queue.finished)) > queue.count:
            raise BenchError(f"the {engine.name.lower()} engine had more than the program's {queue.count} commands")
