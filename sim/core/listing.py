"""Assembles a test program with its data, and gives each instruction its registers and its waits."""

import mmap
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from random import Random
from typing import Any, cast

import numpy as np

from ...hw.core.build import PROGRAM_LINE, STEP_BITS, Build, program_lines_ahead
from ...hw.core.chip import STATUS_DONE
from ...hw.core.encoding import encode
from ...hw.core.instructions import (
    ELEMENT_BYTES,
    FIRST_INSTRUCTION,
    MOST_UNFINISHED,
    REGISTERS,
    Engine,
    Instruction,
    LoadWeights,
    Op,
    Scalar,
    Space,
    Store,
    Transfer,
)
from ...hw.formats.blocks import ceil_div, ceil_log2, round_up
from ...models.exact.core.program import execute
from ...models.exact.core.sequencer import Issued
from ...models.exact.core.storage import Storage, Values

# The program lies below this address, and its data above.
_DATA_FROM, _MOST_DATA_BYTES = 1 << 30, 1 << 26
# These do not look at what their own earlier commands have still to write.
_UNCHECKED = (Engine.KDA, Engine.ATTNRES)
# Of a needless wait for each engine. A scalar's holds up all that follows. The weight engine has few commands for its
# many slots, each of which counts for itself.
_WAIT_CHANCES = {None: 0.01, Engine.WEIGHTS: 0.5, Engine.MATRIX: 0.2}


@dataclass(frozen=True)
class Assembled:
    """`image` and `expected` hold the bytes of the `layout`'s ranges of addresses, end to end, before and after a run.

    `work` is about the cycles that the instructions would take one by one, and `longest` is the most of any one.
    """

    layout: tuple[range, ...]
    image: bytes
    expected: bytes
    answer: int
    status_address: int
    issued: tuple[Issued, ...]
    work: int
    longest: int


class _Memory:
    """Stands in for the exact model's array of all bytes, of which a program uses few. Pages take room once written."""

    def __init__(self, data_start: int) -> None:
        self._data_start = data_start
        # NumPy's own zeros would come in huge pages, and each far jump would have one cleared.
        self._program, self._data = (
            np.frombuffer(mmap.mmap(-1, size), np.uint8) for size in (_DATA_FROM, _MOST_DATA_BYTES)
        )

    def __len__(self) -> int:
        return self._data_start + len(self._data)

    def __getitem__(self, span: slice) -> np.ndarray:
        first = self._data_start
        return self._program[span] if span.start < first else self._data[span.start - first : span.stop - first]


class Listing:
    """The exact model follows the program as it grows, so that later instructions can depend on earlier results.

    An instruction waits for the commands that touch the places which it names, and at random for some others. It never
    waits for the latest `open` commands of an engine, which cannot finish until a later one has started.
    """

    def __init__(self, build: Build, random: Random, address_bits: int) -> None:
        self.build, self._random, self.place = build, random, FIRST_INSTRUCTION
        self.open = dict.fromkeys(Engine, 0)
        self.work = self._longest = self._base = 0
        # The data crosses a multiple of a large power of two, so that a carry runs far.
        border = random.randrange(
            _DATA_FROM + _MOST_DATA_BYTES, (1 << address_bits) - _MOST_DATA_BYTES, 1 << random.randint(8, 26)
        )
        self._data_start, self._data = border - random.randrange(0, 1 << 14, build.port_bytes), bytearray()
        self._storage = Storage(build, cast(np.ndarray, _Memory(self._data_start)))
        self._write(0, build.signature)
        self._execution, self._issued = execute(self._storage), list[Issued]()
        self._pages, self._page_start, self._page_end = list[range](), 0, 0
        # From the one that was used longest ago, each with its value if that is known.
        self._registers: dict[int, int | None] = dict.fromkeys(random.sample(range(1, REGISTERS), REGISTERS - 1), 0)
        self._counts = dict.fromkeys(Engine, 0)
        self._writers, self._readers = (defaultdict[Hashable, dict[Engine, int]](dict) for _ in range(2))

    def holding(self, value: int) -> int:
        """A register with that value."""
        number = next((number for number, held in self._registers.items() if held == value), None)
        if number is None:
            number = self.spare()
            self.add(Scalar(op=Op.ADD, result=number, immediate=value))
        del self._registers[number]
        self._registers[number] = value
        return number

    def spare(self) -> int:
        """A register for a result."""
        del self._registers[number := next(iter(self._registers))]
        self._registers[number] = None
        return number

    def put(self, content: bytes) -> int:
        """Puts bytes in memory, at any alignment, and returns their address."""
        start = len(self._data)
        aligning = -start % self.build.port_bytes
        self._data += self._random.randbytes(self._random.choice((0, aligning, self._random.randrange(40)))) + content
        self._write(self._data_start + start, bytes(self._data[start:]))
        return self._data_start + len(self._data) - len(content)

    def add(
        self,
        each: Instruction,
        values: Values | None = None,
        *,
        reads: Collection[Hashable] = (),
        writes: Collection[Hashable] = (),
        cycles: int = 0,
    ) -> None:
        """Any of the `values` that is not zero gets a register."""
        numbers: Any = {name: self.holding(value) for name, value in (values or Values())._asdict().items() if value}
        each = replace(each, waits=self._waits(each, reads, writes), **numbers)
        self._write(self.place * self.build.instruction_bytes, encode(each, self.build.widths))
        self.place, self._longest = self.place + 1, max(self._longest, cycles)
        self._page_end = max(self._page_end, self.place)
        self.work += cycles + ceil_div(self.build.instruction_bytes, self.build.port_bytes)
        if each.engine is not None:
            self._counts[each.engine] += 1
            for place in reads:
                self._readers[place][each.engine] = self._counts[each.engine]
            for place in writes:
                self._writers[place], self._readers[place] = {each.engine: self._counts[each.engine]}, {}

    def transfer(self, each: Transfer | LoadWeights, values: Values, address: int, size: int, **places: Any) -> None:
        """Adds a command that moves `size` bytes at an address, which it splits between `x` and the offset."""
        if self._base > address or self._random.random() < 0.1:
            self._base = self._random.randint(0, address)
        self.add(replace(each, offset=address - self._base), values._replace(x=self._base), **places)
        self.work += size // self.build.port_bytes

    def jump(self, target: int) -> None:
        """The next instruction goes there."""
        self.add(Scalar(op=Op.BRANCH_EQUAL, target=target))
        self.place = target

    def jump_far(self) -> None:
        """To a line that takes this one's slot in the program cache, and whose tag differs in one bit."""
        bits = range(ceil_log2(max(self.build.program_lines, 8) * PROGRAM_LINE), STEP_BITS)
        steps = min(1 << STEP_BITS, _DATA_FROM // self.build.instruction_bytes) - (1 << 14)
        if targets := [target for bit in bits if self.place < (target := self.place | 1 << bit) < steps]:
            self.jump(self._random.choice(targets))
            self._end_page()
            self._page_start = self.place - self.place % PROGRAM_LINE

    def storage(self) -> Storage:
        """What the core holds after all the commands so far."""
        self.add(Scalar(op=Op.ADD))
        self._follow()
        return self._storage

    def finish(self) -> Assembled:
        """The status follows the signature, in the place of instruction 0."""
        size, status, answer = self.build.port_bytes, len(self.build.signature), self._random.getrandbits(32)
        self.add(Store(space=Space.SCALAR, offset=status, record_bytes=ELEMENT_BYTES), Values(z=STATUS_DONE))
        self.add(Scalar(op=Op.END, immediate=answer, waits=(0,) * len(Engine)))
        self._end_page()
        data = bytes(self._data).ljust(round_up(len(self._data), size), b"\0")
        image, layout = (
            self._read(self._pages) + data,
            (*self._pages, range(self._data_start, self._data_start + len(data))),
        )
        self._follow()
        return Assembled(
            layout, image, self._read(layout), answer, status, tuple(self._issued), self.work, self._longest
        )

    def _waits(self, each: Instruction, reads: Collection[Hashable], writes: Collection[Hashable]) -> tuple[int, ...]:
        waits = list(each.waits)
        sources = [pair for place in reads for pair in self._writers[place].items()]
        users = [pair for place in writes for pair in (*self._writers[place].items(), *self._readers[place].items())]
        for engine, number in sources + users:
            if engine != each.engine or (engine in _UNCHECKED and (engine, number) in sources):
                waits[engine] = min(waits[engine], self._counts[engine] - number)
        for engine in self.build.engines:
            if self._random.random() < _WAIT_CHANCES.get(each.engine, 0.1):
                wait = self._random.choice((0, 0, 1, 2, self._random.randrange(MOST_UNFINISHED)))
                waits[engine] = min(waits[engine], self.open[engine] + wait)
        return tuple(waits)

    def _end_page(self) -> None:
        """The chip may read some lines past the last instruction."""
        build, size = self.build, self.build.port_bytes
        stop = round_up(self._page_end, PROGRAM_LINE) + (program_lines_ahead(build.program_lines) + 1) * PROGRAM_LINE
        first = self._page_start * build.instruction_bytes
        self._pages.append(range(first - first % size, round_up(stop * build.instruction_bytes, size)))

    def _follow(self) -> None:
        while not self._issued or self._issued[-1].place != self.place - 1:
            self._issued.append(next(self._execution))

    def _write(self, address: int, content: bytes) -> None:
        self._storage.memory[address : address + len(content)][:] = np.frombuffer(content, np.uint8)

    def _read(self, layout: Collection[range]) -> bytes:
        return b"".join(self._storage.memory[each.start : each.stop].tobytes() for each in layout)
