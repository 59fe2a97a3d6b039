"""The load engine's bench."""

import copy
from dataclasses import dataclass
from random import Random
from typing import Any

from ....hw.core.build import STATE_QUEUE_WORDS, Build
from ....hw.core.instructions import ROW, Engine, Load, Space
from ....hw.core.state_words import state_word_bits
from ....hw.core.transfer_steps import Steps, load_steps, piece_sizes
from ....models.exact.core.storage import Storage, Values
from ....models.exact.core.transfers import load
from ..benches import Bench, Part, expect_equal
from ..parts import Commands, Receiver, ScratchModel
from .memory import LATENCY, MEMORY_BYTES, ReadMemory, TransferScript, beats_between, expect_within, run_until_stuck


def random_load(random: Random, build: Build, space: Space) -> tuple[Load, Values]:
    """It needs 64 rows, lines and entries."""
    word, words = build.word_bytes(space), random.randint(1, 4)
    records = 1 if space in (Space.SCRATCH, Space.NIBBLES) else random.choice((1, 2, 5, ROW + 3))
    short = 0 if space == Space.STATE else random.choice((0, random.randrange(word)))
    more = random.randint(0, records)
    instruction = Load(
        space=space,
        offset=random.randrange(MEMORY_BYTES // 4),
        records=records - more,
        record_bytes=words * word - short,
        address=random.randrange(20),
        step=random.randint(4, 9),
        point=random.randrange(128),
    )
    return instruction, Values(x=random.randrange(MEMORY_BYTES // 2), y=more, z=random.randrange(8))


@dataclass
class LoadScript(TransferScript[Load]):
    """Compares every memory with the exact model's when each command finishes.

    With `states_wait`, no word is taken while the engine can go on. With `never_holds_up`, every beat must be taken
    at once. `finishes` gives the cycles in which the commands must finish.
    """

    engine = Engine.LOAD
    states_wait: bool = False
    never_holds_up: bool = False
    finishes: tuple[int, ...] = ()
    checks_pace: bool = False

    async def run(self, bench: Bench) -> None:
        expected = self.storage(bench)
        got, states = copy.deepcopy(expected), []

        def check(number: int) -> None:
            load(expected, *self.commands[number])
            for name in ("scratch", "window", "table"):
                expect_equal(f"after command {number}, {name}", getattr(got, name), getattr(expected, name))

        memory = ReadMemory(bench, expected.memory, self.build, self.chance)
        commands = Commands(bench, self.payloads(), self.chance, one_by_one=self.one_by_one, on_finished=check)
        parts = [memory, *self._memories(bench, got), commands]
        if self.states_wait:
            await run_until_stuck(bench, memory, parts[1:])
        if "states.valid" in bench:
            parts.append(Receiver(bench, "states", states.append, self.chance))
        await bench.run(parts)
        for _ in range(int(self.build.port_bytes + STATE_QUEUE_WORDS / self.chance) * bool(states)):
            await bench.step(parts)
        self._check_states(states, expected)
        steps = self._check_reads(memory)
        if self.never_holds_up:
            expect_equal("the longest that a beat waited", memory.replies.longest_wait, 0)
        if self.finishes:
            expect_equal("the cycle in which each command finished", commands.finished, self.finishes)
        if self.checks_pace:
            last_steps, latencies = self.check_pace(commands, steps), self.build.latencies
            soonest = latencies.read_request + LATENCY + latencies.load_write
            latest = soonest + latencies.load_queue + self.build.port_bytes // min(self._sizes.values())
            for number, (taken, finished) in enumerate(zip(last_steps, commands.finished, strict=True)):
                expect_within(f"command {number}'s wait for its data", finished - taken, soonest, latest)

    @property
    def _sizes(self) -> dict[Space, int]:
        used = {each.space for each, _ in self.commands}
        return piece_sizes(used, self.build.port_bytes, self.build.cache_passes, self.build.kda)

    def _memories(self, bench: Bench, got: Storage) -> list[Part]:
        def write_window(payload: Any) -> None:
            got.window[payload["line"], payload["bank"]] = payload["channels"]

        def write_table(payload: Any) -> None:
            got.table[payload["address"]] = payload["word"]

        writes = ["scratch"] * ("scratch.valid" in bench)
        takers = {"window": write_window, "table": write_table}
        others = (Receiver(bench, name, take, self.chance) for name, take in takers.items() if f"{name}.valid" in bench)
        return [ScratchModel(bench, got.scratch, writes=writes, write_chance=self.chance), *others]

    def _check_states(self, states: list[int], expected: Storage) -> None:
        if not (kda := self.build.kda):
            return
        size, mask = self.build.word_bytes(Space.STATE), (1 << state_word_bits(kda)) - 1
        words = [word for head in expected.states_in for word in head.reshape(-1, size)]
        expect_equal(
            "states", list(map(hex, states)), [hex(int.from_bytes(x.tobytes(), "little") & mask) for x in words]
        )

    def _check_reads(self, memory: ReadMemory) -> list[Steps]:
        """Each beat that holds a byte of a piece is read once, and none past those."""
        size, addresses, steps = self.build.port_bytes, [], []
        for each, values in self.commands:
            first, records = values.x + each.offset, values.y + each.records
            unused = max(0, each.record_bytes - 4) if each.space == Space.SCALAR else 0
            addresses += (beats := beats_between(first, first + records * each.record_bytes - unused, size))
            steps.append(load_steps(each, first, records, self._sizes[each.space], size))
            expect_equal("the beats that `load_steps` counts", steps[-1].beats, len(beats))
        expect_equal("reads", memory.addresses, addresses)
        return steps
