"""Steps through the vector program for its timing, with the KDA unit, the AttnRes engine and the logits' queue."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ....hw.blocks import ceil_div
from ....hw.isa import KDA_TARGETS, REDUCTIONS, SCRATCH_TARGETS, Finish, Grows, Source, Start, Target, VectorInstruction
from ....hw.machine import Machine
from ....hw.trace import Wait
from .array import Array
from .fetch import FetchThread
from .port import Port
from .sizes import MACRO_QUEUE_LATENCY, MIX_QUEUE_ROWS, logit_queue_rows

# From a row's multiply-add until a later one can use it: after a function or a pick, and through the cache's macro.
_FINISHED, _CACHED = 2, 3
# From a copy's last piece until a row can read it, and from the command until the first row.
_COPIED, _STARTED = 2, 2
_QUEUED_TARGETS = (*KDA_TARGETS, Target.MIX_SOURCE, Target.MIX_LAST_SOURCE, Target.LOGITS)
_UNIT_WAITS = {Source.MAC: Wait.MAC, Source.KDA: Wait.KDA, Source.MIX: Wait.MIX}

Answer = TypeVar("Answer")


class _Step(NamedTuple):
    """A step `is_plain` if its rows neither come from a unit nor go into a queue, so that none waits for another."""

    instruction: VectorInstruction
    rows: int
    is_plain: bool
    first_reads: frozenset[int]


class VectorThread:
    """`now` is the first cycle in which another row could be computed. `spent` has the cycles so far, by `Wait`."""

    def __init__(self, machine: Machine, fetch: FetchThread, array: Array, port: Port) -> None:
        self._machine, self._fetch, self._array, self._port = machine, fetch, array, port
        self._lanes, self._fetching = machine.lanes, fetch.run()
        self._steps = [self._plan(each) for each in machine.vector_program]
        self.now, self.spent = float(_STARTED), [0.0] * len(Wait)
        self.spent[Wait.MEMORY] = self.now
        self.kda_cycles = self.mix_cycles = self.cache_reads = 0
        self._cached = self._picked = 0.0
        self._kda_inputs: dict[Target, deque[float]] = {target: deque() for target in KDA_TARGETS}
        self._kda_output = self._kda_moved = self._kda_taken = 0.0
        self._mix_rows = deque([0.0] * MIX_QUEUE_ROWS, MIX_QUEUE_ROWS)
        self._mix_result = self._emitted = 0.0
        self._logit_rows: deque[tuple[float, float]] = deque()

    def run_position(self, position: int) -> None:
        lanes, spent, unfinished = self._lanes, self.spent, -1
        for i, rows, is_plain, first_reads in self._steps:
            length, repeats, source = i.length, i.repeats, i.a.source
            if i.grows == Grows.LENGTH:
                length, rows = position + 1, position // lanes + 1
            elif i.grows:
                repeats = position + 1
            if i.waits:
                self._wait(Wait.MEMORY, self._next(self._fetch.notices) + _COPIED)
            elif unfinished in first_reads:
                self._wait(Wait.EARLIER_STEP, self.now + _FINISHED - 1)
            if source == Source.CACHE:
                self._wait(Wait.EARLIER_STEP, self._cached)
                self.cache_reads += rows * repeats
            elif source == Source.PICKED:
                self._wait(Wait.EARLIER_STEP, self._picked)
            if is_plain:
                self.now += rows * repeats
            else:
                for _ in range(repeats):
                    self._run_vector(i, length, rows)
            spent[Wait.NOTHING] += rows * repeats
            unfinished = -1
            if i.target == Target.MAC:
                self._array.activations.append(self.now + 1)
            elif i.target == Target.CACHE:
                self._cached = self.now + _CACHED - 1
            if i.finish == Finish.PICK:
                self._picked = self.now + _FINISHED - 1
                self._fetch.picks.append(self.now)
            if i.finish and i.target in SCRATCH_TARGETS:
                within = (repeats - 1) // lanes if i.finish in REDUCTIONS else (repeats - 1) * i.stride + rows - 1
                unfinished = i.address + within

    def finish(self) -> float:
        """The cycle in which the fetch thread finds all its copies in and all logits out."""
        self._run_ahead()
        written = 0.0
        while self._logit_rows:
            written = self._port.write(*self._logit_rows.popleft())
        return max(self._fetch.now, written + 1)

    def _plan(self, i: VectorInstruction) -> _Step:
        operands = (i.a, i.b) if i.start == Start.FIRST_REPEAT else (i.a, i.b, i.c)
        reads = (each for each in operands if each.source == Source.SCRATCH)
        return _Step(
            i,
            ceil_div(i.length, self._lanes),
            i.a.source not in _UNIT_WAITS and i.target not in _QUEUED_TARGETS,
            frozenset(each.address // self._lanes if each.scalar else each.address for each in reads),
        )

    def _wait(self, reason: Wait, until: float) -> None:
        if until > self.now:
            self.spent[reason] += until - self.now
            self.now = until

    def _run_ahead(self) -> None:
        next(self._fetching, None)
        while self._array.advance():
            next(self._fetching, None)

    def _once_known(self, ask: Callable[[], Answer | None]) -> Answer:
        self._run_ahead()
        if (answer := ask()) is None:
            raise AssertionError("the cycle model's two threads wait for each other")
        return answer

    def _next(self, events: deque[float]) -> float:
        return self._once_known(lambda: events.popleft() if events else None)

    def _run_vector(self, i: VectorInstruction, length: int, rows: int) -> None:
        source, target, lanes = i.a.source, i.target, self._lanes
        if source == Source.KDA:
            self._wait(Wait.KDA, self._kda_result())
        for row in range(rows):
            live = min(lanes, length - row * lanes)
            if source == Source.MAC:
                self._take_products(row, rows, live)
            elif source == Source.MIX:
                self._take_mix(live)
            self.now += 1
            if target == Target.LOGITS:
                self._send_logits(row, live)
            elif target in (Target.MIX_SOURCE, Target.MIX_LAST_SOURCE):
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
        kda = self._machine.kda
        assert kda
        offered = max(inputs.popleft() for inputs in self._kda_inputs.values())
        collecting = kda.words_per_head - kda.words_per_column + 1
        self._kda_output = max(
            offered + kda.latency, self._kda_output + kda.cycles_per_head, self._kda_moved + collecting
        )
        self._kda_moved = max(self._kda_output, self._kda_taken)
        self.kda_cycles += kda.cycles_per_head
        return self._kda_moved + 1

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

    def _send_logits(self, row: int, live: int) -> None:
        if row == 0:
            self._emitted = self._next(self._fetch.emits)
        if len(self._logit_rows) > logit_queue_rows(self._machine):
            self._run_ahead()
            self._wait(Wait.ROOM, self._port.write(*self._logit_rows.popleft()) + 1)
        ready = max(self.now + MACRO_QUEUE_LATENCY, self._emitted)
        self._logit_rows.append((ready, live / self._port.words_per_write))
