"""The bench of the sequencer and the command queues, with stand-ins for the engines."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...hw.core.build import PROGRAM_LINE, Build
from ...hw.core.chip import STATUS_BAD_HEADER
from ...hw.core.instructions import (
    FIRST_INSTRUCTION,
    Engine,
    Instruction,
    Vector,
)
from ...models.exact.core.sequencer import follow
from ...models.exact.core.storage import Storage
from ..case import BenchError
from .benches import Bench, Part, Script
from .control_programs import ENTRIES, program_image
from .interlocks import Trace, check_timing, traced_signals
from .parts import Receiver, Sender, command
from .pins import pack, unpack


@dataclass
class FollowedProgram(Script):
    """Holds every command and the answer to the exact model, and each command's first valid cycle to its waits.

    With a ROM, the cycle of each dispatch and of the end must be as `Latencies` says too. Each engine and the memory
    are ready with the given `chance`. A program in memory may take `most_beats` reads and `most_cycles`.
    """

    name: str
    build: Build
    program: tuple[Instruction, ...]
    chance: float = 1
    most_beats: float = np.inf
    most_cycles: float = np.inf

    async def run(self, bench: Bench) -> None:
        storage = Storage(self.build, np.zeros(0, np.uint8))
        storage.picks[:] = [[bench.random.randrange(6) for _ in row] for row in storage.picks]
        storage.table[ENTRIES : 2 * ENTRIES] = [bench.random.getrandbits(32) for _ in range(ENTRIES)]
        loads = [{"address": at, "word": storage.table[at]} for at in range(ENTRIES, 2 * ENTRIES)]
        loader = Sender(bench, "table", loads)
        others, issued = _Others(bench, self, storage.picks, loader), []
        for each in follow(storage, lambda place: self.program[place - FIRST_INSTRUCTION]):
            issued.append(each)
            if (engine := each.instruction.engine) is not None:
                routed = sum(1 << int(token) for token in storage.routed)
                others.engines[engine].expected.append(command(each.instruction, each.values, routed_tokens=routed))
        memory = [] if self.build.rom else [_Memory(bench, program_image(self.build, self.program), self.chance)]
        trace, ends = _Trace(bench, self.build), [part for each in others.engines.values() for part in each.parts]
        await bench.run([others, trace, *ends, loader, *memory])

        if others.answer != issued[-1].instruction.immediate:  # type: ignore[attr-defined]  # the last is `Op.END`
            raise BenchError(f"the answer is {others.answer}")
        check_timing(self.build, issued, trace.flags())
        if others.end > self.most_cycles or any(len(each.asked.taken) > self.most_beats for each in memory):
            raise BenchError(f"the run took {others.end} cycles and {len(memory[0].asked.taken)} beats")
        if any(others.end <= each.replies.taken[-1] for each in memory):
            raise BenchError("the run ended before its last read")


@dataclass
class RefusedImage(Script):
    """An image with one wrong bit in its signature gets the error's answer, and no command is dispatched."""

    name: str
    build: Build
    program: tuple[Instruction, ...]
    wrong_bit: int

    async def run(self, bench: Bench) -> None:
        image = bytearray(program_image(self.build, self.program)[: PROGRAM_LINE * self.build.instruction_bytes])
        image[self.wrong_bit // 8] ^= 1 << self.wrong_bit % 8
        memory = _Memory(bench, bytes(image), 1)
        while not bench["ends"].bits():
            await bench.step([memory])
            if bench["dispatched"].bits() or bench.cycle > 1000:
                raise BenchError("the image was not refused")
        if bench["answer"].bits() != STATUS_BAD_HEADER or not memory.is_done:
            raise BenchError("the refusal has the wrong answer, or leaves a read open")


@dataclass
class _Engine:
    """`due` has a cycle for each command that has started and not finished."""

    commands: Receiver
    permits: "_Permits | None" = None
    expected: deque[dict[str, Any]] = field(default_factory=deque)
    due: deque[int] = field(default_factory=deque)

    @property
    def parts(self) -> list[Part]:
        return [self.commands, *filter(None, [self.permits])]


class _Permits(Part):
    """Takes the permit of each command that the engine has taken. `taken` has the cycle in which each one moved."""

    def __init__(self, name: str, commands: Receiver, start: Callable[[], None]) -> None:
        self.name, self.commands, self.start, self.bench = name, commands, start, commands.bench
        self.taken: list[int] = []
        self._accepting = False

    def drive(self) -> None:
        self._accepting = len(self.taken) < len(self.commands.taken) and self.bench.happens(self.commands.chance)
        self.bench[f"{self.name}.ready"].set(self._accepting)

    def sample(self) -> bool:
        if moves := self._accepting and bool(self.bench[f"{self.name}.valid"].bits()):
            self.taken.append(self.bench.cycle)
            self.start()
        return moves


class _Others(Part):
    """All the engines, as the control sees them."""

    def __init__(self, bench: Bench, script: FollowedProgram, picks: np.ndarray, loader: Sender) -> None:
        self.bench, self.picks, self.loader = bench, picks, loader
        self.reloads = list(loader.payloads)
        self.answer: int | None = None
        self.end, self.delays = 0, (1, 1, 2, 5, 9, 40) if script.chance < 1 else (1,)
        self.engines = {engine: self._engine(engine, kind, script) for engine, kind in script.build.engines.items()}

    def _engine(self, engine: Engine, kind: type[Instruction], script: FollowedProgram) -> _Engine:
        name = f"{engine.name.lower()}_commands"
        shape = self.bench[f"{name}.payload"].shape

        def take(payload: dict[str, Any]) -> None:
            own = self.engines[engine]
            expected = unpack(shape, pack(shape, own.expected.popleft())) if own.expected else {}
            if kind is Vector and not payload["routed"]:
                expected["routed_tokens"] = payload["routed_tokens"]
            for key in payload:
                if payload[key] != expected.get(key):
                    raise BenchError(f"{name} gave {key}={payload[key]}, expected {expected.get(key)}")
            if not own.permits:
                start()

        def start() -> None:
            self.engines[engine].due.append(self.bench.cycle + self.bench.random.choice(self.delays))

        commands, leads = Receiver(self.bench, name, take, script.chance), script.build.latencies.leads[engine]
        return _Engine(commands, _Permits(f"{engine.name.lower()}_permits", commands, start) if leads else None)

    def drive(self) -> None:
        finishing = [engine for engine, each in self.engines.items() if each.due and each.due[0] <= self.bench.cycle]
        for engine in finishing:
            self.engines[engine].due.popleft()
        self.bench["finished"].set(sum(1 << engine for engine in finishing))
        if self.answer is None and self.bench.happens(0.3):
            self.loader.payloads.append(self.bench.random.choice(self.reloads))

    def react(self) -> None:
        token = self.bench["picks.token"].bits()
        self.bench["picks.picks"].set(self.picks[token % len(self.picks)])

    def sample(self) -> bool:
        bench, dispatched = self.bench, self.bench["dispatched"].bits()
        if self.answer is None and bench["ends"].bits():
            self.answer, self.end = bench["answer"].bits(), bench.cycle
        if bench.cycle > 50_000:
            raise BenchError("the program does not end")
        return dispatched > 0

    @property
    def is_done(self) -> bool:
        return self.answer is not None


class _Trace(Part):
    """Records what `check_timing` needs."""

    def __init__(self, bench: Bench, build: Build) -> None:
        self._signals = traced_signals(build)
        ports = {signal.port for signal in self._signals}
        self._pins = {port: bench[re.sub("_(valid|ready)$", r".\1", port)] for port in ports}
        self._values: dict[str, list[int]] = {port: [] for port in ports}

    def sample(self) -> bool:
        for port, pin in self._pins.items():
            self._values[port].append(pin.bits())
        return False

    def flags(self) -> Trace:
        return {each: np.array(self._values[each.port]) >> (each.bit or 0) & 1 == 1 for each in self._signals}


class _Memory(Part):
    LATENCY = 24

    def __init__(self, bench: Bench, image: bytes, chance: float) -> None:
        self.bench, self.image, self.coming = bench, image, deque[tuple[int, int]]()
        self.asked, self.replies = Receiver(bench, "reads", self._read, chance), Sender(bench, "beats", chance=chance)

    def _read(self, address: int) -> None:
        size = self.bench["beats.payload"].shape // 8
        if address % size or address >= len(self.image):
            raise BenchError(f"the program cache used the bad address {address}")
        self.coming.append((self.bench.cycle + self.LATENCY, int.from_bytes(self.image[address:][:size], "little")))

    def drive(self) -> None:
        if self.coming and self.coming[0][0] <= self.bench.cycle:
            self.replies.payloads.append(self.coming.popleft()[1])
        self.asked.drive()
        self.replies.drive()

    def sample(self) -> bool:
        return self.asked.sample() | self.replies.sample()

    @property
    def is_done(self) -> bool:
        return not self.coming and self.replies.is_done
