"""Runs the fetch program for its timing: registers hold real values, and a copy is a count of pieces."""

import operator
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from ...compiler.fetch_program import POSITION
from ...hw.core.chip_sizes import MACRO_QUEUE_LATENCY, WAITING_WINDOWS, panel_queue_entries, queue_latency
from ...hw.core.isa import Condition, FetchInstruction, Keeping, Op, Space
from ...hw.core.machine import Machine, word_bytes
from ...hw.core.streaming import PAGE_WORDS, PROGRAM_ADDRESS, QUEUE_WORDS
from ...hw.core.tiles import TILED_FORMATS, passes_of
from ...hw.formats.blocks import ceil_div
from ...hw.units.mac import SEGMENT_ROWS
from .array import Array, Panel
from .port import Port, Traffic, cut
from .writers import Writer

_TESTS = {
    Condition.EQUAL: operator.eq,
    Condition.UNEQUAL: operator.ne,
    Condition.BELOW: operator.lt,
    Condition.NOT_BELOW: operator.ge,
}
# From a page's last piece to its first instruction.
_PAGED = 2
# Yields False while it must know a later time, and True wherever it may be left to rest.
Work = Generator[bool, None, None]


class WordQueue:
    """When each word that is not yet in use `arrives`, and when each that no later word has replaced was `used`."""

    def __init__(self, depth: int) -> None:
        self.arrives: deque[float] = deque()
        self.used: deque[float] = deque([0.0] * depth)


class _Load(NamedTuple):
    """A panel's copies, and its results."""

    copies: tuple[Traffic, ...]
    results: int


class FetchThread:
    """`positions` follow the first, in any order, and end with the run's length. Picks take the experts in turn.

    On a streaming chip, reads wait for writes. So the thread rests after each, until the vector thread needs more.
    """

    def __init__(
        self,
        machine: Machine,
        table: Sequence[int],
        positions: Sequence[int],
        experts: int,
        units: tuple[Port, Writer, Array],
    ) -> None:
        self._machine, self._table, (self._port, self._writer, self._array) = machine, table, units
        self._positions, self._choices = iter(positions), cycle(range(experts))
        self._chunks = {space: min(machine.params.port_bytes, machine.word_bytes(space)) for space in machine.spaces}
        self._loads: dict[tuple[int, ...], list[_Load]] = {}
        self._group = self._panels = self._ring_words = 0
        self.now, self._wraps = 0.0 if machine.streams else 1.0, 1 << machine.params.port_address_bits
        self.picks: deque[float] = deque()
        self.notices: deque[float] = deque()
        self.queues = {space: WordQueue(depth - 1) for space, depth in QUEUE_WORDS.items() if machine.streams}
        self.windows_ended: deque[float] = deque([0.0] * WAITING_WINDOWS)

    def run(self) -> Work:
        machine, table, port = self._machine, self._table, self._port
        r, step, page = [0] * (machine.registers + 1), 0, -1
        while (i := machine.fetch_program[step]).op != Op.END:
            if machine.streams and step // PAGE_WORDS != page:
                page, size = step // PAGE_WORDS, PAGE_WORDS * machine.word_bytes(Space.FETCH_CODE)
                port.copy(self.now, self._cut(Space.FETCH_CODE, PROGRAM_ADDRESS + page * size, 0, size, 1, 0, 0))
                self.now = port.arrived + _PAGED
            op, entry, step = i.op, i.entry + r[i.index], step + 1
            if op == Op.MATRIX:
                loads = not r[i.d] if i.keeping == Keeping.ONCE else i.keeping != Keeping.KEPT
                addresses = table[entry : entry + 3] if i.reads_table else (i.immediate,)
                self.now += loads and i.reads_table
                yield from self._matrix(i, self._panels_of(step, i, [r[i.a] + each for each in addresses]), loads)
                continue
            left, right = r[i.a] + (table[entry] if i.reads_table else 0), r[i.b] + i.immediate
            self.now += i.reads_table
            if op == Op.ADD:
                r[i.d] = next(self._positions) if i.d == POSITION else (left + right) % self._wraps
                r[0] = 0
            elif op == Op.BRANCH:
                step = i.place if _TESTS[i.condition](left, right) else step
            elif op == Op.MULTIPLY:
                r[i.d] = left * i.immediate
            elif op == Op.MASK:
                r[i.d] = left & i.immediate
            elif op == Op.RECEIVE:
                while not self.picks:
                    yield False
                self.now = max(self.now, self.picks.popleft() + queue_latency(self._machine.depths.picks))
                r[i.d] = next(self._choices) * i.immediate
            elif op == Op.COPY and i.space in self.queues:
                yield from self._copy_words(i, left + right, i.runs + r[i.d])
            elif op == Op.COPY:
                traffic = self._cut(i.space, left + right, i.place, i.width, i.runs, i.stride, i.pitch)
                self.now = port.copy(self.now, traffic)
                if i.notifies:
                    self.notices.append(port.arrived)
            elif op == Op.WAIT:
                self.now = max(self.now, port.arrived + 1)
                if i.notifies:
                    self.now = max(self.now, self._writer.drain())
            elif op == Op.GROUP:
                self._group = i.immediate
            elif op == Op.EMIT:
                while (taken := self._writer.give_destination(self.now)) is None:
                    yield False
                self.now = taken
                if machine.streams:
                    yield True
            elif op == Op.WINDOW:
                while not self.windows_ended:
                    yield False
                self.now = max(self.now, self.windows_ended.popleft())
            elif op != Op.STORE:
                raise NotImplementedError(f"the cycle model met {op.name} at step {step - 1} of the fetch program")
            self.now += 1

    def _copy_words(self, i: FetchInstruction, source: int, runs: int) -> Work:
        port, queue, size = self._port, self.queues[i.space], self._machine.word_bytes(i.space)
        beat, offered = self._machine.params.port_bytes, self.now
        pieces = size // self._chunks[i.space]
        for run in range(runs):
            for address in range(source + run * i.stride, source + run * i.stride + i.width, size):
                while not queue.used:
                    yield False
                traffic = Traffic(pieces, pieces, address // beat, (address + size - 1) // beat)
                # The state's reads and its own writes cut each other into bursts, which mean delays would not show.
                taken = port.copy(offered, traffic, queue.used.popleft() + 2, drawn=i.space == Space.STATE)
                if address == source and not run:
                    self.now = taken
                queue.arrives.append(port.arrived + MACRO_QUEUE_LATENCY)
                yield True

    def _matrix(self, i: FetchInstruction, panels: list[_Load], loads: bool) -> Work:
        machine, port, array = self._machine, self._port, self._array
        words, entries = self._words(i), panel_queue_entries(machine)
        in_ring, multiplies, latency = i.keeping == Keeping.STREAM, i.keeping != Keeping.PRELOAD, queue_latency(entries)
        # A queue in a macro holds one more, and takes another two cycles after the first leaves.
        entries, refill = entries + latency - 1, latency - 1
        waits, now = i.notifies, self.now
        for copies, results in panels:
            if in_ring:
                self._ring_words += words
                if self._ring_words > machine.depths.ring:
                    while (freed := array.words_freed(self._ring_words - machine.depths.ring)) is None:
                        yield False
                    now = max(now, freed + 1)
            if loads:
                for traffic in copies[:-1]:
                    now = port.copy(now, traffic) + 1
            if multiplies and self._panels >= entries:
                while (read := array.panel_read(self._panels - entries)) is None:
                    yield False
                now = max(now, read + refill)
            if loads:
                now = port.copy(now, copies[-1])
            if multiplies:
                array.panels.append(Panel(port.arrived + 1 if loads else now + latency, words, results, waits, in_ring))
                self._panels, waits = self._panels + 1, False
            now += 1
            if machine.streams:
                yield True
        self.now = now

    def _words(self, i: FetchInstruction) -> int:
        return ceil_div(2 * i.runs, self._machine.params.mac_rows) * passes_of(i.format)

    def _cut(self, space: Space, source: int, place: int, *runs: int) -> Traffic:
        return cut(self._machine.params.port_bytes, self._chunks[space], source, place, *runs)

    def _panels_of(self, step: int, i: FetchInstruction, addresses: list[int]) -> list[_Load]:
        params = self._machine.params
        key = (step,) if self._machine.tiled else (step, *addresses)
        if key not in self._loads:
            self._loads[key] = []
            # A tiled panel's parts each start a beat of their own.
            alike = tuple(each._replace(last_beat=-1) for each in self._tiled(i)) if self._machine.tiled else ()
            for column in range(0, i.width, params.panel_columns):
                columns = min(params.panel_columns, i.width - column)
                parts = alike or tuple(self._nano(i, addresses, column, columns))
                self._loads[key].append(_Load(parts, ceil_div(columns, params.mac_cols)))
        return self._loads[key]

    def _nano(self, i: FetchInstruction, addresses: list[int], column: int, columns: int) -> Iterator[Traffic]:
        (codes, scales, zeros), first, width = addresses, i.immediate + column, self._machine.params.panel_columns
        groups, pitch = ceil_div(2 * i.runs, SEGMENT_ROWS << self._group), width << self._group
        yield self._cut(Space.ZEROS, zeros + first, 0, columns, groups, i.stride, pitch)
        yield self._cut(Space.SCALES, scales + 2 * first, 0, 2 * columns, groups, 2 * i.stride, 2 * pitch)
        yield self._cut(Space.CODES, codes + first, 0, columns, i.runs, i.stride, width)

    def _tiled(self, i: FetchInstruction) -> Iterator[Traffic]:
        params, form = self._machine.params, TILED_FORMATS[i.format]
        groups, apart = (
            ceil_div(2 * i.runs, form.group),
            params.panel_columns * form.group // SEGMENT_ROWS * form.passes,
        )
        for space in form.parts:
            if space == Space.CODES:
                size = word_bytes(params, space)
                yield self._cut(space, 0, 0, size, self._words(i), size, size)
            else:
                each = 2 if space == Space.SCALES else 1
                size = each * params.panel_columns
                yield self._cut(space, 0, 0, size, groups, size, each * apart)
