"""The memory as an engine sees it, and what the engines' scripts have in common."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import Engine, Instruction
from ....hw.core.timeline import Activity
from ....hw.core.transfer_steps import Steps
from ....models.exact.core.storage import Storage, Values
from ...case import BenchError
from ..benches import Bench, Part, Script, expect_equal
from ..parts import Commands, Receiver, Sender, command

AnyInstruction = TypeVar("AnyInstruction", bound=Instruction)
MEMORY_BYTES, LATENCY = 1 << 16, 24


def base_of(build: Build) -> int:
    """The engines get addresses this far above the exact model's. They carry past 4 GiB, or else into the top bit."""
    return (1 << min(32, build.widths.wide - 1)) - MEMORY_BYTES // 2


@dataclass
class TransferScript(Script, Generic[AnyInstruction]):
    """Runs `commands` on a memory of random bytes. Each port of the engine moves with `chance` in a cycle.

    With a chance of one, replies take `LATENCY` cycles, and the engine's steps are counted too.
    """

    engine: ClassVar[Engine]
    name: str
    build: Build
    commands: Sequence[tuple[AnyInstruction, Values]]
    chance: float = 1
    one_by_one: bool = False

    def storage(self, bench: Bench) -> Storage:
        storage = Storage(self.build, np.frombuffer(bench.random.randbytes(MEMORY_BYTES), np.uint8).copy())
        storage.scratch[:] = random_words(bench, storage.scratch.size).reshape(storage.scratch.shape)
        return storage

    def payloads(self, addresses: str = "x") -> list[dict]:
        return [
            command(each, values, **{name: getattr(values, name) + base_of(self.build) for name in addresses})
            for each, values in self.commands
        ]

    def check_pace(self, commands: Commands, steps: Sequence[Steps]) -> list[int]:
        """Each command starts in the cycle after the one before has taken its last step. Returns those cycles."""
        taken, lead = (commands.permits or commands).taken, self.build.latencies.leads[self.engine]
        expect_equal("the cycle that takes each command", taken, lead + np.cumsum([s.asking for s in steps]) - 1)
        return taken


def random_words(bench: Bench, count: int) -> np.ndarray:
    return np.frombuffer(bench.random.randbytes(4 * count), "<u4").astype(np.int64)


class Replies(Sender):
    """Offers each payload once its time has come. `longest_wait` is the most cycles for which one was refused."""

    def __init__(self, bench: Bench, name: str, chance: float) -> None:
        super().__init__(bench, name, chance=chance)
        self.due = deque[int]()
        self.longest_wait = self._wait = 0

    def add(self, payload: int, latency: int) -> None:
        self.payloads.append(payload)
        self.due.append(self.bench.cycle + latency)

    def may_offer(self) -> bool:
        return super().may_offer() and self.due[0] <= self.bench.cycle

    def sample(self) -> bool:
        if moves := super().sample():
            self.due.popleft()
        self._wait = self._wait + 1 if self._offering else 0
        self.longest_wait = max(self.longest_wait, self._wait)
        return moves


class ReadMemory(Part):
    """Serves `reads` and `beats`. `addresses` has each beat that was asked for."""

    def __init__(self, bench: Bench, content: np.ndarray, build: Build, chance: float) -> None:
        self.bench, self.content, self.build, self.chance = bench, content, build, chance
        self.requests, self.replies = Receiver(bench, "reads", self._read, chance), Replies(bench, "beats", chance)
        self.addresses: list[int] = []

    def drive(self) -> None:
        self.requests.drive()
        self.replies.drive()

    def sample(self) -> bool:
        return self.requests.sample() | self.replies.sample()

    @property
    def is_done(self) -> bool:
        return self.replies.is_done

    def _read(self, address: int) -> None:
        self.addresses.append(at := checked_address(address, self.build))
        latency = LATENCY if self.chance == 1 else self.bench.random.choice((1, 2, 3, LATENCY))
        self.replies.add(int.from_bytes(self.content[at : at + self.build.port_bytes].tobytes(), "little"), latency)


async def run_until_stuck(bench: Bench, memory: ReadMemory, others: Sequence[Part]) -> None:
    """An engine whose consumer waits must stop asking, and leave no beat in the port."""
    idle = 0
    while idle < 2 * LATENCY + memory.build.port_bytes:
        idle = 0 if await bench.step([memory, *others]) or bench["activity"].bits() == Activity.WORKING else idle + 1
    expect_equal("beats that hold up the port", len(memory.replies.payloads), 0)
    expect_equal("activity", bench["activity"].bits(), Activity.BLOCKED)


def checked_address(address: int, build: Build) -> int:
    if address % build.port_bytes or not 0 <= address - base_of(build) < MEMORY_BYTES:
        raise BenchError(f"0x{address:x} is not the address of a beat of the memory")
    return address - base_of(build)


def beats_between(first: int, end: int, port_bytes: int) -> range:
    return range(first - first % port_bytes, end, port_bytes)


def expect_within(what: str, got: int, least: int, most: int) -> None:
    if not least <= got <= most:
        raise BenchError(f"{what} is {got}, expected {least} to {most}")
