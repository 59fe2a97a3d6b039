"""The store engine's bench."""

from collections import deque
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import MOST_UNFINISHED, Engine, Space, Store
from ....hw.core.state_words import state_word_bits
from ....hw.core.transfer_steps import piece_sizes, store_steps
from ....models.exact.core.storage import Storage, Values
from ....models.exact.core.transfers import store
from ...case import BenchError
from ..benches import Bench, Part, expect_equal
from ..parts import Commands, Receiver, ScratchModel, Sender
from .memory import MEMORY_BYTES, TransferScript, beats_between, checked_address


def random_store(random: Random, build: Build, space: Space) -> tuple[Store, Values]:
    """It needs 64 rows."""
    word, words = build.word_bytes(space), 1 if space == Space.SCALAR else random.randint(1, 5)
    records = random.randint(1, 6) if space == Space.STATE else 1
    short = 0 if space == Space.STATE else random.choice((0, random.randrange(word)))
    more = random.randint(0, records)
    instruction = Store(
        space=space,
        offset=random.choice((0, random.randrange(MEMORY_BYTES // 4))),
        records=records - more,
        record_bytes=words * word - short,
        address=random.randrange(20),
        step=random.randint(0, 9),
    )
    z = random.getrandbits(32 if space == Space.SCALAR else 3)
    return instruction, Values(x=random.randrange(0, MEMORY_BYTES // 2, build.port_bytes), y=more, z=z)


@dataclass
class StoreScript(TransferScript[Store]):
    """Compares the memory with the exact model's, and sees that a command finishes only once its writes show."""

    engine = Engine.STORE

    async def run(self, bench: Bench) -> None:
        build, size = self.build, self.build.port_bytes
        expected = self.storage(bench)
        memory, states = _WriteMemory(bench, expected.memory.copy(), build, self.chance), self._states(bench, expected)
        sizes, steps, addresses, ends = piece_sizes(Space, size, build.cache_passes, build.kda), [], [], []
        for each, values in self.commands:
            store(expected, each, values)
            first, records = values.x + each.offset, values.y + each.records
            addresses += beats_between(first, first + records * each.record_bytes, size)
            steps.append(store_steps(each, first, records, sizes[each.space], size))
            ends.append(len(addresses))

        def check(number: int) -> None:
            if len(memory.addresses) < ends[number]:
                raise BenchError(f"command {number} finished before its last write showed")

        commands = _Stores(bench, self.payloads(), self.chance, one_by_one=self.one_by_one, on_finished=check)
        scratch = ScratchModel(bench, expected.scratch, reads=["scratch"], read_chance=self.chance)
        senders = [Sender(bench, "states", states, self.chance)] if states else []
        await bench.run([memory, scratch, *senders, commands])
        expect_equal("memory", memory.content, expected.memory)
        expect_equal("writes", memory.addresses, addresses)
        expect_equal("the beats that `store_steps` counts", np.cumsum([each.beats for each in steps]), ends)
        if self.chance == 1 and not memory.is_posted:
            delays = np.subtract(commands.finished, self.check_pace(commands, steps))
            expect_equal("each command's wait for its last write", delays, [build.latencies.store_write] * len(steps))

    def _states(self, bench: Bench, expected: Storage) -> list[int]:
        """Random words for all the stores of state, which the exact model gets as whole records."""
        states, size = [], self.build.word_bytes(Space.STATE)
        for each, values in self.commands:
            if each.space == Space.STATE and (kda := self.build.kda):
                for _ in range(values.y + each.records):
                    words = [bench.random.getrandbits(state_word_bits(kda)) for _ in range(each.record_bytes // size)]
                    content = b"".join(word.to_bytes(size, "little") for word in words)
                    expected.states_out.append(np.frombuffer(content, np.uint8))
                    states += words
        return states


class _Stores(Commands):
    """Posted writes can leave many stores unfinished. The sequencer limits their number, and so does this."""

    def may_offer(self) -> bool:
        return len(self.taken) - len(self.finished) < MOST_UNFINISHED and super().may_offer()


class _WriteMemory(Part):
    """Takes `writes`. If the engine has `writes_open`, each shows some cycles after it was taken."""

    def __init__(self, bench: Bench, content: np.ndarray, build: Build, chance: float) -> None:
        self.bench, self.content, self.build, self.is_posted = bench, content, build, "writes_open" in bench
        self.addresses: list[int] = []
        self._open = deque[dict[str, Any]]()
        self._writes = Receiver(bench, "writes", self._open.append, chance)

    def drive(self) -> None:
        self._writes.drive()
        if self.is_posted:
            self.bench["writes_open"].set(bool(self._open))

    def sample(self) -> bool:
        moves = self._writes.sample()
        while self._open and (not self.is_posted or self.bench.happens(0.4)):
            write = self._open.popleft()
            self.addresses.append(at := checked_address(write["address"], self.build))
            for lane, octet in enumerate(write["data"].to_bytes(self.build.port_bytes, "little")):
                if write["strobes"] >> lane & 1:
                    self.content[at + lane] = octet
                elif octet:
                    raise BenchError(f"byte {lane} of the beat at {at} is not written, and must be zero")
        return moves
