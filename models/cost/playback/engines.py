"""When each engine takes and finishes a command that has become valid."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from ....hw.core import instructions as isa
from ....hw.core.build import READS_IN_FLIGHT, STATE_QUEUE_WORDS, Build
from ....hw.core.instructions import INTEGER_SPACES, ROW, Engine, Space, State, Weights
from ....hw.core.kda_tokens import cycles_per_token, gathering_cycles
from ....hw.core.latencies import LOAD_QUEUE_BEATS, Latencies
from ....hw.core.timing import loader_steps, matrix_cycles, matrix_shape, transfer_steps
from ....hw.core.weight_words import STRIP_COLUMNS
from ....hw.formats.blocks import ceil_div
from ...exact.core.storage import Values
from .port import Flow, Pipe, Port
from .vector import vector_timing

UNKNOWN = -1.0


@dataclass(frozen=True)
class MemoryModel:
    """A read's data is ready after `latency` and up to `jitter` more cycles, and never before the read ahead of it."""

    latency: int
    jitter: int
    stall_percent: int

    @cache  # noqa: B019  # there are only a few memories
    def last_of(self, beats: int) -> float:
        """The mean latency of the last of so many reads in a row."""
        mean, count = float(self.latency), self.jitter + 1
        for delay in range(1, count):
            sooner = 1.0
            for ahead in range(min(beats, count)):
                sooner *= min(1.0, (delay + ahead) / count)
            mean += 1 - sooner
        return mean


@dataclass(eq=False, slots=True)
class Job:
    """A command. It `needs` others to have finished. `working` and `starved` are its engine's cycles on it."""

    place: int
    instruction: Any
    values: Values
    dispatched: float
    needs: list["Job"]
    valid: float = UNKNOWN
    taken: float = UNKNOWN
    finished: float = UNKNOWN
    working: float = 0.0
    starved: float = 0.0
    beats: tuple[float, float] = (0.0, 0.0)


def _nothing(now: float) -> None:
    """For a flow that nothing waits for."""


class Engines:
    """`start` sets a job's times at once, or leaves that to the port."""

    def __init__(self, build: Build, latencies: Latencies, memory: MemoryModel) -> None:
        self._build, self._latencies, self._memory = build, latencies, memory
        self._latency = memory.last_of(READS_IN_FLIGHT)
        self._program, self._loads, self._stores, self._weights, self._drains, self._recurs = (
            deque[Flow]() for _ in range(6)
        )
        clients = [self._program, self._loads, self._stores, self._recurs, self._weights, self._drains]
        self.port = Port(clients, 1 - memory.stall_percent / 100, self._latency + 1)
        self._ring, self._states = Pipe(build.ring_words), Pipe(STATE_QUEUE_WORDS)
        self._finished = dict.fromkeys(Engine, UNKNOWN)
        self._written, self._vector_timing = dict[int, float](), cache(self._time_vector)
        self._vectors = dict[int, isa.Vector]()
        self._arrivals, self._sinks, self._state_stores = deque[tuple[Job, float]](), deque[Job](), deque[Job]()
        self._kda_free = self._blend_free = 0.0
        self._starts: dict[type, Callable[[Job], None]] = {
            isa.Vector: self._vector,
            isa.Matrix: self._matrix,
            isa.LoadWeights: self._load_weights,
            isa.LoadRows: self._load_weights,
            isa.Load: self._load,
            isa.Store: self._store,
            isa.Recur: self._recur,
            isa.Blend: self._blend,
        }

    def start(self, job: Job) -> None:
        self._starts[type(job.instruction)](job)

    def fetch(self, asked: float, beats: int) -> float:
        """Returns when a line of the program has come. It goes before all else."""
        self._program.append(Flow(asked + self._latency, beats, 1, 1, _nothing))
        return asked + self._memory.last_of(beats) + beats / self.port.rate

    def _finish(self, job: Job, taken: float, finished: float, gap: float = 1) -> None:
        engine = job.instruction.engine
        job.taken, job.finished = max(taken, job.valid), max(finished, self._finished[engine] + gap)
        self._finished[engine], job.beats = job.finished, (self.port.moved[0], self.port.moved[1])

    def _time_vector(self, place: int, values: Values) -> Any:
        return vector_timing(self._build, self._latencies, self._vectors[place], values)

    def _vector(self, job: Job) -> None:
        self._vectors[job.place], values, written = job.instruction, job.values, self._written
        timing = self._vector_timing(job.place, values)
        start = max([job.valid, *(written[row] - offset for row, offset in timing.reads if row in written)])
        last, job.working = start + timing.cycles - 1, timing.cycles
        self._written = {row: time for row, time in written.items() if time > last + 1}
        self._written.update((row, last + offset) for row, offset in reversed(timing.writes))
        self._finish(job, last, last + self._latencies.vector_write)

    def _matrix(self, job: Job) -> None:
        build, each, (_, y, z, _) = self._build, job.instruction, job.values
        (panels, words), mac, vectors = matrix_shape(build, each, z), build.mac, each.vectors + y
        rows = ceil_div(min(mac.cols, z if each.weights == Weights.KEYS else each.outputs), ROW)
        groups, last_writes = ceil_div(vectors, mac.batch), ((vectors - 1) % mac.batch + 1) * rows
        cycles, job.working = matrix_cycles(build, each, y, z) - max(0, last_writes - words), panels * groups * words
        delay = self._latencies.matrix_write + mac.latency + last_writes - 1

        def finish(last: float) -> None:
            self._finish(job, last, last + delay, panels * vectors * rows)

        if each.weights != Weights.RING:
            finish(job.valid + cycles - 1)
            return

        def done(now: float) -> None:
            # Words come a panel or a strip at a time, so the last of them are all still to be used.
            load, together = self._arrivals.popleft()
            last = max(now - 1, load.finished + together + (groups - 1) * words)
            job.starved = last + 1 - job.valid - cycles
            finish(last)

        self._drains.append(Flow(job.valid, panels * words, panels * words / cycles, 0, done, drains=self._ring))

    def _load_weights(self, job: Job) -> None:
        build, each, mac = self._build, job.instruction, self._build.mac
        if isinstance(each, isa.LoadRows):
            tiles, panels = ceil_div(each.inputs, mac.rows), ceil_div(each.outputs, mac.cols)
            words = tiles * panels
            together = tiles * min(panels, ceil_div(STRIP_COLUMNS, mac.cols))
            turn = (STRIP_COLUMNS // mac.cols + 1) * (mac.cols < STRIP_COLUMNS)
        else:
            words, together, turn = each.panels * each.panel_words, 1, 0
        beats, _, steps = loader_steps(build, each, job.values.w)
        job.working = steps
        if not each.keeps:
            self._arrivals.append((job, together))
            self._ring.capacity = max(together, build.ring_words - together + 1)

        def done(now: float) -> None:
            self._finish(job, now - 1 - self._latency, now - 1 + turn)

        pipe = None if each.keeps else self._ring
        self._weights.append(Flow(job.valid + self._latency, words, words / steps, beats / words, done, fills=pipe))

    def _load(self, job: Job) -> None:
        each, (x, y, _, _) = job.instruction, job.values
        beats, _, steps = transfer_steps(self._build, each, x, y)
        latency, job.working = self._memory.last_of(beats) if beats * 2 > steps else self._memory.last_of(2), steps
        words, rate = steps, 1.0
        if each.space == Space.STATE:
            words = (each.records + y) * each.record_bytes // self._build.word_bytes(Space.STATE)
        elif each.space in INTEGER_SPACES:
            rate = min(rate, LOAD_QUEUE_BEATS * steps / beats / (latency + steps / beats))
        wait = self._latencies.load_queue * (steps > beats)

        def done(now: float) -> None:
            self._finish(job, now - 1 - latency, now - 1 + wait)

        pipe = self._states if each.space == Space.STATE else None
        self._loads.append(Flow(job.valid + latency, words, rate * words / steps, beats / words, done, fills=pipe))

    def _store(self, job: Job) -> None:
        each, delay = job.instruction, self._latencies.store_write
        beats, _, job.working = transfer_steps(self._build, each, job.values.x, job.values.y)
        if each.space == Space.STATE:
            self._state_stores.append(job)
            self._store_state()
            return

        def done(now: float) -> None:
            self._finish(job, now - 1 - delay, now - 1)

        self._stores.append(Flow(job.valid + delay, job.working, 1, beats / job.working, done, writes=True))

    def _store_state(self) -> None:
        """Its beats are counted with the recurrence, which cannot run ahead of it."""
        if self._sinks and self._state_stores:
            recurrence, store = self._sinks.popleft(), self._state_stores.popleft()
            last = max(recurrence.finished, store.valid)
            self._finish(store, last, last + self._latencies.store_write)

    def _recur(self, job: Job) -> None:
        build, each, (_, tokens, position, _) = self._build, job.instruction, job.values
        assert build.kda
        kda, reads, writes = build.kda, each.source == State.QUEUE and position > 0, each.sink == State.QUEUE
        beats, period = build.word_bytes(Space.STATE) / build.port_bytes * writes, cycles_per_token(kda)
        words, gathering = kda.words_per_head, gathering_cycles(kda) * (tokens > 0)
        cycles = each.heads * (tokens * period or words)
        start, job.working = max(job.valid + gathering + 1, self._kda_free), each.heads * words * max(1, tokens)

        def done(now: float) -> None:
            job.starved, self._kda_free = now - start - cycles, now
            ahead = period + 1 if tokens else 0
            self._finish(
                job, now - ahead, now - period + kda.latency + ceil_div(kda.value_dim, ROW) - 1 if tokens else now + 1
            )
            if writes:
                self._sinks.append(job)
                self._store_state()

        pipe, rate = self._states if reads else None, words / (period if tokens else words)
        if not (reads or writes):
            done(start + cycles)
        elif tokens <= 1:
            self._recurs.append(Flow(start, each.heads * words, rate, beats, done, drains=pipe, writes=True))
        else:
            # A head's first token takes its state in, and its last gives it out.
            for head in range(1, each.heads + 1):
                self._recurs.append(Flow(start, words, rate, 0, _nothing, drains=pipe))
                self._recurs.extend([Flow(start, words * (tokens - 2), rate, 0, _nothing)] * (tokens > 2))
                self._recurs.append(
                    Flow(start, words, rate, beats, done if head == each.heads else _nothing, writes=True)
                )

    def _blend(self, job: Job) -> None:
        each, unit = job.instruction, self._build.attnres
        assert unit
        job.working = (each.opens + job.values.y * each.sources) * unit.beats
        last = job.valid + job.working - 1
        self._finish(job, last, last + self._latencies.blend_read + (unit.latency + unit.beats - 1) * each.closes)
