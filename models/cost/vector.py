"""Steps through the vector program for its timing, with the KDA unit and the AttnRes engine."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...hw.core.chip_sizes import MACRO_QUEUE_LATENCY, MIX_QUEUE_ROWS
from ...hw.core.isa import (
    KDA_TARGETS,
    MAC_TARGETS,
    REDUCTIONS,
    SCRATCH_TARGETS,
    UNIT_RESULTS,
    Finish,
    Grows,
    Source,
    Space,
    Start,
    Target,
    VectorInstruction,
)
from ...hw.core.machine import Machine
from ...hw.core.trace import Wait
from ...hw.formats.blocks import ceil_div
from ...hw.units.kda import KdaParams
from .array import Array
from .fetch import FetchThread
from .writers import StreamingWriter, Writer

# From a row's multiply-add until a later one can use it: after a function or a pick, and through the cache's macro.
_FINISHED, _CACHED = 2, 3
# From a copy's last piece until a row can read it, and from the command until the first row.
_COPIED, _STARTED = 2, 2
# In the KDA core, from a column's last word to its first update, and from a head's last update to its read-out.
_CORRECTED, _COLLECTED = 2, 2
_MIXED, _WRITTEN = (Target.MIX_SOURCE, Target.MIX_LAST_SOURCE), (Target.LOGITS, Target.MEMORY)


class _Step(NamedTuple):
    """A step `is_plain` if its rows neither come from a queue nor go into one, so that none waits for another."""

    instruction: VectorInstruction
    rows: int
    is_plain: bool
    takes_copies: bool
    first_reads: frozenset[int]


class VectorThread:
    """`now` is the first cycle in which another row could be computed. `spent` has the cycles so far, by `Wait`."""

    def __init__(self, machine: Machine, fetch: FetchThread, array: Array, writer: Writer) -> None:
        self._machine, self._fetch, self._array, self._writer = machine, fetch, array, writer
        self._lanes, self._fetching = machine.lanes, fetch.run()
        self._steps = [self._plan(each) for each in machine.vector_program]
        self.now, self.spent = float(_STARTED), [0.0] * len(Wait)
        self.spent[Wait.MEMORY] = self.now
        self.kda_cycles = self.mix_cycles = self.cache_reads = 0
        self._cached = self._picked = 0.0
        self._kda_inputs: dict[Target, deque[float]] = {target: deque() for target in KDA_TARGETS}
        self._kda_output = self._kda_moved = self._kda_taken = self._state_taken = self._state_written = 0.0
        in_core = machine.kda.words_per_column + 1 if machine.kda else 0
        self._states_updated = deque([0.0] * in_core, in_core)
        self._mix_rows = deque([0.0] * MIX_QUEUE_ROWS, MIX_QUEUE_ROWS)
        self._mix_result = 0.0

    def run_position(self, order: Iterable[tuple[int, range]]) -> None:
        """Takes each step's number, and the positions that it attends to."""
        lanes, spent, unfinished = self._lanes, self.spent, -1
        code = self._fetch.queues.get(Space.VECTOR_CODE)
        for index, positions in order:
            i, rows, is_plain, takes_copies, first_reads = self._steps[index]
            length, repeats, source = i.length, i.repeats, i.a.source
            if i.grows == Grows.LENGTH:
                length, rows = len(positions), ceil_div(len(positions), lanes)
            elif i.grows:
                repeats = len(positions)
            if unfinished in first_reads:
                self._wait(Wait.EARLIER_STEP, self.now + _FINISHED - 1)
            if code:
                self._wait(Wait.MEMORY, self._next(code.arrives) + 1)
            elif i.waits:
                self._wait(Wait.MEMORY, self._next(self._fetch.notices) + _COPIED)
            if source == Source.CACHE:
                self._wait(Wait.EARLIER_STEP, self._cached)
                self.cache_reads += rows * repeats
            elif source == Source.PICKED:
                self._wait(Wait.EARLIER_STEP, self._picked)
            if is_plain:
                self.now += rows * repeats
            else:
                if i.target in _WRITTEN or (code and source == Source.KDA):
                    self._writer.open(self._next(self._writer.destinations))
                for _ in range(repeats):
                    self._run_vector(i, length, rows, takes_copies)
            spent[Wait.NOTHING] += rows * repeats
            unfinished = -1
            if i.target in MAC_TARGETS:
                self._array.activations.append(self.now + 1)
            elif i.target == Target.CACHE:
                self._cached = self.now + _CACHED - 1
            if i.finish == Finish.PICK:
                self._picked = self.now + _FINISHED - 1
                self._fetch.picks.append(self.now)
            if i.finish and i.target in SCRATCH_TARGETS:
                within = (repeats - 1) // lanes if i.finish in REDUCTIONS else (repeats - 1) * i.stride + rows - 1
                unfinished = i.address + within
            if code:
                # An instruction leaves its queue as its last row enters the engine.
                code.used.append(self.now - 2)
                if i.ends_position:
                    self._fetch.windows_ended.append(self.now - 2)

    def finish(self) -> float:
        """The cycle in which the fetch thread comes to its end."""
        self._run_ahead()
        return self._fetch.now

    def _plan(self, i: VectorInstruction) -> _Step:
        operands = (i.a, i.b) if i.start == Start.FIRST_REPEAT else (i.a, i.b, i.c)
        reads = (each for each in operands if each.source == Source.SCRATCH)
        takes_copies = self._machine.streams and any(each.source == Source.PARAMETER for each in (i.a, i.b, i.c))
        is_queued = takes_copies or i.a.source in UNIT_RESULTS or i.target in (*KDA_TARGETS, *_MIXED, *_WRITTEN)
        first_reads = frozenset(each.address // self._lanes if each.scalar else each.address for each in reads)
        return _Step(i, ceil_div(i.length, self._lanes), not is_queued, takes_copies, first_reads)

    def _wait(self, reason: Wait, until: float) -> None:
        if until > self.now:
            self.spent[reason] += until - self.now
            self.now = until

    def _run_ahead(self) -> None:
        while next(self._fetching, False) | self._array.advance():
            pass

    def _once_known(self, ask: Callable[[], float | None]) -> float:
        while (answer := ask()) is None:
            if not (self._array.advance() or next(self._fetching, False) or self._array.advance()):
                answer = ask()
                assert answer is not None, "the cycle model's two threads wait for each other"
                break
        return answer

    def _next(self, events: deque[float]) -> float:
        return events.popleft() if events else self._once_known(lambda: events.popleft() if events else None)

    def _run_vector(self, i: VectorInstruction, length: int, rows: int, takes_copies: bool) -> None:
        source, target, lanes = i.a.source, i.target, self._lanes
        if source == Source.KDA:
            self._wait(Wait.KDA, self._kda_result())
        for row in range(rows):
            live = min(lanes, length - row * lanes)
            if source == Source.MAC:
                self._take_products(row, rows, live)
            elif source == Source.MIX:
                self._take_mix(live)
            elif takes_copies:
                copies = self._fetch.queues[Space.PARAMETERS]
                self._wait(Wait.MEMORY, self._next(copies.arrives))
                copies.used.append(self.now)
            self.now += 1
            if target in _WRITTEN:
                if not self._machine.streams:
                    self._run_ahead()
                self._wait(Wait.ROOM, self._writer.send_row(self.now, live))
            elif target in _MIXED:
                self._send_source(live)
        if source == Source.KDA:
            self._kda_taken = self.now - 1
        if target in KDA_TARGETS:
            self._kda_inputs[target].append(self.now + MACRO_QUEUE_LATENCY)

    def _take_products(self, row: int, rows: int, live: int) -> None:
        array, columns = self._array, self._machine.mac.cols
        if row * self._lanes % columns:
            array.hold(self.now)
            return
        count = ceil_div(live, columns)
        taken = array.take(self.now, count)
        if taken is None:
            # The ring may be too small for a whole row's panels.
            taken = self.now - 1
            for _ in range(count):
                asked = taken + 1
                taken = array.take(asked, 1) or self._once_known(lambda asked=asked: array.take(asked, 1))
        self._wait(Wait.MAC, taken)
        if columns > self._lanes:
            array.hold(self.now + min(columns // self._lanes, rows - row) - 1)

    def _kda_result(self) -> float:
        """A read-out waits in the unit and then in one register. The next head stops short of its first column."""
        kda, writer = self._machine.kda, self._writer
        assert kda
        offered = max(inputs.popleft() for inputs in self._kda_inputs.values())
        if isinstance(writer, StreamingWriter):
            unhindered = self._pass_state(kda, writer, offered)
        else:
            unhindered = max(offered + kda.latency, self._kda_output + kda.cycles_per_head)
        self._kda_output = max(unhindered, self._kda_moved + kda.words_per_head - kda.words_per_column + 1)
        self._kda_moved = max(self._kda_output, self._kda_taken)
        self.kda_cycles += kda.cycles_per_head
        return self._kda_moved + 1

    def _pass_state(self, kda: KdaParams, writer: StreamingWriter, offered: float) -> float:
        """A head's words go from memory through the core and back. Returns when its read-out shows.

        None is updated until its whole column is in, and the core holds a column and one more word.
        """
        states, updated, taken = self._fetch.queues[Space.STATE], self._states_updated, self._state_taken
        for _ in range(kda.column_groups):
            for word in range(kda.words_per_column):
                taken = max(taken + 1, offered, self._next(states.arrives), updated[word])
                states.used.append(taken)
            for _ in range(kda.words_per_column):
                updated.append(max(taken + _CORRECTED, self._state_written - 1))
                self._state_written = writer.write(updated[-1] + 1, Space.STATE)
        self._state_taken = taken
        return updated[-1] + _COLLECTED

    def _send_source(self, live: int) -> None:
        mix = self._machine.attnres
        assert mix
        self._wait(Wait.ROOM, self._mix_rows[0] + 1)
        beats = ceil_div(live, mix.lanes)
        self._mix_rows.append(max(self.now, self._mix_rows[-1]) + beats)
        self._mix_result = self._mix_rows[-1] + mix.latency
        self.mix_cycles += beats

    def _take_mix(self, live: int) -> None:
        mix = self._machine.attnres
        assert mix
        beats = ceil_div(live, mix.lanes)
        self._wait(Wait.MIX, max(self.now, self._mix_result) + beats - 1)
        self.mix_cycles += beats
