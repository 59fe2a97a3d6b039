"""The bench of the sequencer and the command queues, with stand-ins for the engines."""

import dataclasses
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random
from typing import Any

import numpy as np

from ...hw.core.build import PROGRAM_LINE, Build
from ...hw.core.chip import STATUS_BAD_HEADER
from ...hw.core.encoding import FieldWidths, encode, field_bits, field_types
from ...hw.core.instructions import (
    BRANCHES,
    FIRST_INSTRUCTION,
    MOST_UNFINISHED,
    REGISTERS,
    Engine,
    Instruction,
    Op,
    Scalar,
    Vector,
)
from ...hw.formats.blocks import round_up
from ...models.exact.core.sequencer import Issued, follow, is_taken
from ...models.exact.core.storage import Storage
from ..drivers import BenchError
from .benches import Bench, Part, Receiver, Script, Sender, command, pack, unpack

# The program writes the table's first entries, and the load engine as many after them.
_ENTRIES = 4
_COUNTER, _INDEX = REGISTERS - 1, REGISTERS - 2


def random_program(build: Build, random: Random, length: int) -> tuple[Instruction, ...]:
    """One that ends, with loops, skips and any waits. Its commands have any fields, so no real engine could run it."""
    program: list[Instruction] = [Scalar(op=Op.WRITE, immediate=at) for at in range(_ENTRIES)]
    while len(program) < length:
        program.append(Scalar(op=Op.ADD, result=_COUNTER))
        start = FIRST_INSTRUCTION + len(program)
        for _ in range(random.randint(1, 30)):
            program += _random_steps(build, random, FIRST_INSTRUCTION + len(program))
        program.append(Scalar(op=Op.ADD, result=_COUNTER, x=_COUNTER, immediate=1))
        program.append(Scalar(op=Op.BRANCH_BELOW, x=_COUNTER, immediate=random.randint(1, 3), target=start))
    return (*program, Scalar(op=Op.END, immediate=random.getrandbits(32), waits=(0,) * len(Engine)))


def _random_steps(build: Build, random: Random, place: int) -> list[Instruction]:
    kinds, wide = list(build.engines.values()), build.widths.wide
    waits = tuple(random.choice((0, 1, 2, 14, *[MOST_UNFINISHED] * 16)) for _ in Engine)
    common: dict[str, Any] = {"waits": waits, **{name: random.randrange(REGISTERS) for name in "xyzw"}}
    if random.random() < 0.4:
        each = dataclasses.replace(_random_fields(random.choice(kinds), build.widths, random), **common)
        # A long run without waits reaches the limit on unfinished commands.
        return [each, *[dataclasses.replace(each, waits=Scalar.waits)] * 17 * (random.random() < 0.04)]
    op, result = random.choice([op for op in Op if op != Op.END]), random.randrange(_INDEX)
    number = random.choice((0, random.randrange(4), random.getrandbits(wide)))
    each = Scalar(op=op, result=result, immediate=number, **common)

    def indexed(most: int, **changes: int) -> list[Instruction]:
        limited = Scalar(op=Op.MINIMUM, result=_INDEX, x=random.randrange(REGISTERS), immediate=random.randint(0, most))
        return [limited, dataclasses.replace(each, **changes)]

    if op in BRANCHES:
        return [dataclasses.replace(each, target=place + 2), Scalar(op=Op.ADD, result=result, x=result, immediate=1)]
    if op in (Op.READ, Op.WRITE):
        return indexed(1, x=_INDEX, immediate=random.randrange(_ENTRIES * (1 + (op == Op.READ)) - 1))
    if op == Op.PICK:
        return indexed(
            build.tokens - 1, x=_INDEX, immediate=0 if build.program_lines else random.randrange(build.ranks)
        )
    if op == Op.NEXT_EXPERT:
        search = indexed(build.tokens, y=_INDEX, immediate=random.randint(1, build.ranks))
        return [*search, Scalar(op=Op.ROUTED, result=random.randrange(_INDEX))]
    return [each]


def _random_fields(kind: Any, widths: FieldWidths, random: Random) -> Any:
    def chosen(hint: Any, bits: int) -> Any:
        if dataclasses.is_dataclass(hint):
            return _random_fields(hint, widths, random)
        if isinstance(hint, type):
            return random.choice(list(hint)) if issubclass(hint, IntEnum) else random.random() < 0.5
        return random.getrandbits(bits)

    return kind(**{name: chosen(field_types(kind)[name], bits) for name, bits in field_bits(kind, widths).items()})


def program_image(build: Build, program: tuple[Instruction, ...]) -> bytes:
    """The signature, the instructions, and the bytes after them that the chip may read."""
    size = build.instruction_bytes
    words = [build.signature.ljust(size, b"\0"), *(encode(each, build.widths) for each in program)]
    return b"".join(words).ljust(
        (round_up(len(words), PROGRAM_LINE) + build.program_lines * PROGRAM_LINE) * size, b"\0"
    )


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
        storage.table[_ENTRIES : 2 * _ENTRIES] = [bench.random.getrandbits(32) for _ in range(_ENTRIES)]
        loads = [{"address": at, "word": storage.table[at]} for at in range(_ENTRIES, 2 * _ENTRIES)]
        loader = Sender(bench, "table", loads)
        others, issued = _Others(bench, self, storage.picks, loader), []
        for each in follow(storage, lambda place: self.program[place - FIRST_INSTRUCTION]):
            issued.append(each)
            if (engine := each.instruction.engine) is not None:
                routed = sum(1 << int(token) for token in storage.routed)
                others.engines[engine].expected.append(command(each.instruction, each.values, routed_tokens=routed))
        memory = [] if self.build.rom else [_Memory(bench, program_image(self.build, self.program), self.chance)]
        await bench.run([others, *(part for each in others.engines.values() for part in each.parts), loader, *memory])

        if others.answer != issued[-1].instruction.immediate:  # type: ignore[attr-defined]  # the last is `Op.END`
            raise BenchError(f"the answer is {others.answer}")
        self._check_timing(issued, others, set(loader.taken))
        if others.end > self.most_cycles or any(len(each.asked.taken) > self.most_beats for each in memory):
            raise BenchError(f"the run took {others.end} cycles and {len(memory[0].asked.taken)} beats")
        if any(others.end <= each.replies.taken[-1] for each in memory):
            raise BenchError("the run ended before its last read")

    def _check_timing(self, issued: list[Issued], others: "_Others", loading: set[int]) -> None:
        latencies, engines = self.build.latencies, others.engines
        counts, cycle = dict.fromkeys(engines, 0), 1

        def after(cycles: list[int], count: int, delay: int = 1) -> int:
            return cycles[count - 1] + delay if count > 0 else 0

        for place, each, values in issued:
            unblocked = max(
                after(engines[e].finished, counts[e] - each.waits[e], latencies.hand_over_between(e, each.engine))
                for e in engines
            )
            if isinstance(each, Scalar):
                cycle = max(cycle, unblocked)
                while each.op == Op.WRITE and cycle in loading:
                    cycle += 1
                jumps = each.op in BRANCHES and is_taken(each, values, self.build.widths.wide)
                cycle += latencies.taken_branch if jumps else latencies.scalar_cycles(each.op, values.y)
                continue
            assert each.engine is not None
            engine, number = engines[each.engine], counts[each.engine]
            taken, dispatched = engine.starts.taken, engine.dispatched[number]
            room = after(taken, number + 1 - self.build.queue_depths[each.engine])
            cycle = max(cycle, room, after(engine.finished, number + 1 - MOST_UNFINISHED))
            if dispatched < cycle or (self.build.rom and dispatched > cycle):
                raise BenchError(f"step {place} was dispatched in cycle {dispatched}, expected {cycle}")
            if engine.offered[number] != (due := max(dispatched + latencies.dispatch, unblocked, after(taken, number))):
                raise BenchError(f"step {place} was valid in cycle {engine.offered[number]}, expected {due}")
            if engine.permits and engine.shown[number] != max(dispatched + 1, after(engine.commands.taken, number)):
                raise BenchError(f"step {place} did not lead as soon as it could, but in cycle {engine.shown[number]}")
            counts[each.engine], cycle = number + 1, dispatched + 1
        if others.end < cycle - 1 or (self.build.rom and others.end >= cycle):
            raise BenchError(f"the run ended in cycle {others.end}, expected {cycle - 1}")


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
    """The lists have a cycle for each command. `due` has one for each that was taken and has not finished.

    A command is first `shown`, and is `offered` once its waits are over, which is later only if it has `permits`.
    """

    commands: Receiver
    permits: "_Permits | None" = None
    expected: deque[dict[str, Any]] = field(default_factory=deque)
    dispatched: list[int] = field(default_factory=list)
    shown: list[int] = field(default_factory=list)
    offered: list[int] = field(default_factory=list)
    finished: list[int] = field(default_factory=list)
    due: deque[int] = field(default_factory=deque)

    @property
    def starts(self) -> "Receiver | _Permits":
        return self.permits or self.commands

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
            self.engines[engine].finished.append(self.bench.cycle)
        self.bench["finished"].set(sum(1 << engine for engine in finishing))
        if self.answer is None and self.bench.happens(0.3):
            self.loader.payloads.append(self.bench.random.choice(self.reloads))

    def react(self) -> None:
        token = self.bench["picks.token"].bits()
        self.bench["picks.picks"].set(self.picks[token % len(self.picks)])

    def sample(self) -> bool:
        bench, dispatched = self.bench, self.bench["dispatched"].bits()
        for engine, each in self.engines.items():
            each.dispatched += [bench.cycle] * (dispatched >> engine & 1)
            for port, cycles in ((each.commands, each.shown), (each.starts, each.offered)):
                if bench[f"{port.name}.valid"].bits() and len(cycles) == len(port.taken):
                    cycles.append(bench.cycle)
        if self.answer is None and bench["ends"].bits():
            self.answer, self.end = bench["answer"].bits(), bench.cycle
        if bench.cycle > 50_000:
            raise BenchError("the program does not end")
        return dispatched > 0

    @property
    def is_done(self) -> bool:
        return self.answer is not None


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
