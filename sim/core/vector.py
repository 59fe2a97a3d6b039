"""The vector engine's bench."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import ROW
from ...hw.formats.blocks import Ints
from ...models.exact.core.storage import Storage
from ...models.exact.core.vector import run_vector
from .benches import Bench, Part, Script, expect_equal
from .parts import Commands, Receiver, ScratchModel, command
from .vector_commands import VectorCommand, finishing_cycles, random_commands, random_number


@dataclass
class VectorProgram(Script):
    """Runs commands on a scratchpad that starts as `rows`, and compares with the exact model as each one finishes.

    Commands and reads are held up at random unless `cycles` says when each command must finish.
    """

    name: str
    build: Build
    rows: Ints
    commands: Sequence[VectorCommand]
    cycles: Sequence[int] | None = None

    async def run(self, bench: Bench) -> None:
        got, expected = (Storage(self.build, np.zeros(0, np.uint8)) for _ in range(2))
        got.scratch[:] = expected.scratch[:] = self.rows
        picks, chance = _PickReader(bench, expected), 1 if self.cycles else 0.7

        def take_block(block: Mapping[str, Any]) -> None:
            place = block["line"], block["lane"], block["segment"]
            got.activations[place], got.activation_exponents[place] = block["mantissas"], block["exponent"]

        def take_channels(row: Mapping[str, Any]) -> None:
            got.window[row["line"], row["bank"]] = row["channels"]

        def compare(number: int) -> None:
            instruction, values, routed = self.commands[number]
            expected.routed = np.array(routed, np.int64)
            run_vector(expected, instruction, values)
            for name in ("scratch", "activations", "activation_exponents", "window"):
                expect_equal(f"after {self.commands[number]}, {name}", getattr(got, name), getattr(expected, name))
            expect_equal(f"after {self.commands[number]}, saturations", [got.saturations], [expected.saturations])
            picks.may_check = True

        payloads = [
            command(instruction, values, routed_tokens=sum(1 << token for token in routed))
            for instruction, values, routed in self.commands
        ]
        commands = Commands(bench, payloads, chance, on_finished=compare)
        reads = [f"reads.{port}" for port in range(3)]
        memory = {"banks": self.build.banks, "bypasses": self.build.latencies.bypasses}
        scratch = ScratchModel(bench, got.scratch, reads, ["write"], read_chance=chance, **memory)
        windows = [Receiver(bench, "window", take_channels)] if self.build.window_lines else []
        await bench.run(
            [
                scratch,
                Receiver(bench, "activations", take_block),
                *windows,
                picks,
                _SaturationCounter(bench, got),
                commands,
            ]
        )
        for _ in range(self.build.tokens):
            picks.may_check = True
            await bench.step([picks])
        if self.cycles:
            expect_equal("the cycle that finished command ", commands.finished, self.cycles)


class _SaturationCounter(Part):
    def __init__(self, bench: Bench, storage: Storage) -> None:
        self.bench, self.storage = bench, storage

    def sample(self) -> bool:
        self.storage.saturations += self.bench["saturates"].bits()
        return False


class _PickReader(Part):
    """Reads each token's picks in turn. They are the model's only in the cycle after a command has finished."""

    def __init__(self, bench: Bench, expected: Storage) -> None:
        self.bench, self.expected, self.token, self.may_check = bench, expected, 0, True

    def drive(self) -> None:
        self.bench["picks.token"].set(self.token)

    def sample(self) -> bool:
        if self.may_check:
            expect_equal(f"picks[{self.token}]", self.bench["picks.picks"].get(), self.expected.picks[self.token])
            self.token, self.may_check = (self.token + 1) % self.expected.build.tokens, False
        return False


def random_programs(build: Build, seed: int, commands: int) -> list[VectorProgram]:
    """Timed and stalled programs, on numbers that are near 1, far apart, at the exponent's limits, or often equal."""
    programs = []
    styles = {"near": (2, 500), "far": (14, 500), "extreme": (120, 500), "tied": (1, 3)}
    for name, (octaves, distinct) in styles.items():
        for is_timed in (True, False):
            random = Random(f"{seed} {name} {is_timed}")
            numbers = [random_number(build, random, octaves) for _ in range(distinct)]
            rows = np.reshape(random.choices(numbers, k=build.scratch_rows * ROW), (-1, ROW))
            chosen = random_commands(build, random, commands)
            cycles = finishing_cycles(build, chosen) if is_timed else None
            programs.append(VectorProgram(f"{name}_{'timed' if is_timed else 'stalled'}", build, rows, chosen, cycles))
    return programs
