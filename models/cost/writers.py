"""When what a chip writes leaves by its port."""

import math
from abc import ABC, abstractmethod
from collections import deque

from ...hw.core.chip_sizes import MACRO_QUEUE_LATENCY, WAITING_DESTINATIONS, WRITE_BYTES, logit_queue_rows
from ...hw.core.isa import Space
from ...hw.core.machine import Machine
from ...hw.formats.floats import FIXED_BITS
from .port import Port


class Writer(ABC):
    """Rows wait in a queue, and then go to the `destinations` that the fetch thread has given."""

    def __init__(self, machine: Machine, port: Port) -> None:
        self._machine, self._port, self._depth = machine, port, logit_queue_rows(machine)
        self.destinations: deque[float] = deque()
        self.writes, self._written = 0.0, 0.0

    def give_destination(self, offered: float) -> float | None:
        """Returns when it is taken, or None if that is not yet known."""
        self.destinations.append(offered + 1)
        return offered

    @abstractmethod
    def open(self, given: float) -> None:
        """What follows goes to the next destination."""

    @abstractmethod
    def send_row(self, offered: float, elements: int) -> float:
        """Returns when the queue takes it."""

    @abstractmethod
    def drain(self) -> float:
        """The first cycle in which all has been written."""


class LogitWriter(Writer):
    """Writes only when no read waits. So a row's time is worked out as late as can be, once those reads are known."""

    def __init__(self, machine: Machine, port: Port) -> None:
        super().__init__(machine, port)
        self._elements_per_write = math.gcd(machine.logits, WRITE_BYTES // (FIXED_BITS // 8))
        self._rows: deque[tuple[float, float]] = deque()
        self._given = 0.0

    def open(self, given: float) -> None:
        self._given = given

    def send_row(self, offered: float, elements: int) -> float:
        if len(self._rows) > self._depth:
            offered = max(offered, self._write(*self._rows.popleft()))
        self._rows.append((max(offered + MACRO_QUEUE_LATENCY, self._given), elements / self._elements_per_write))
        self.writes += self._rows[-1][1]
        return offered

    def drain(self) -> float:
        while self._rows:
            self._write(*self._rows.popleft())
        return self._written

    def _write(self, ready: float, writes: float) -> float:
        now, reading, rate = max(ready, self._written), self._port.reading, self._port.rate
        while reading:
            start, end, spare = reading[0]
            if now < start:
                if writes <= (start - now) * rate:
                    break
                writes, now = writes - (start - now) * rate, start
            if now < end:
                if writes <= (end - now) * spare:
                    rate = spare
                    break
                writes, now = writes - (end - now) * spare, end
            reading.popleft()
        self._written = now + writes / rate
        return self._written


class StreamingWriter(Writer):
    """Writes rows and state ahead of any read."""

    def __init__(self, machine: Machine, port: Port) -> None:
        super().__init__(machine, port)
        self._rows = deque([0.0] * (self._depth + 1), self._depth + 1)
        self._closed: deque[float] = deque([0.0] * WAITING_DESTINATIONS)

    def give_destination(self, offered: float) -> float | None:
        if not self._closed:
            return None
        offered = max(offered, self._closed.popleft())
        self.destinations.append(offered + MACRO_QUEUE_LATENCY)
        return offered

    def open(self, given: float) -> None:
        self._closed.append(self._written)
        self._written = max(self._written, given)
        self._port.reading.clear()

    def send_row(self, offered: float, elements: int) -> float:
        offered = max(offered, self._rows[0])
        self._rows.append(self.write(offered + MACRO_QUEUE_LATENCY, Space.PARAMETERS))
        return offered

    def write(self, ready: float, space: Space) -> float:
        """Returns the cycle after the word's last write."""
        writes = max(1, self._machine.word_bytes(space) // self._machine.params.port_bytes)
        start = max(ready, self._written)
        self._written, self.writes = start + writes / self._port.rate, self.writes + writes
        spans = self._port.writing
        spans.append((spans.pop()[0] if spans and spans[-1][1] >= start else start, self._written))
        return self._written

    def drain(self) -> float:
        return self._written
