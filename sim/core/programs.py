"""What the benches of the matrix, KDA and AttnRes engines share: a program, and the scratchpad after each command."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...hw.core.instructions import ROW, Instruction
from ...hw.core.timeline import Activity
from ...hw.formats.blocks import Ints
from ...hw.formats.floats import FLOAT_EXPONENT_MAX, FLOAT_EXPONENT_MIN, FloatFormat
from ...models.exact.core.storage import Storage, Values
from ...rtl_gen.core.ports import ELEMENT_BITS
from .benches import Bench, Part, expect_equal
from .parts import Commands, ScratchModel, command

# How often each port is ready in a case with stalls. Some cases starve one port while the others run freely.
_CHANCES = (0.25, 0.7, 1.0)
# The options of a script that is timed back to back, of one that is timed command by command, and of two with stalls.
PACES = ({"stalls": False}, {"stalls": False, "one_by_one": True}, {"stalls": True}, {"stalls": True})


def random_elements(rng: np.random.Generator, form: FloatFormat, rows: int, spread: int = 6, centre: int = 0) -> Ints:
    """Most are near `2 ** centre`. Some are zero or at a mantissa's limits, and bits that no engine reads are noise."""
    shape, limit = (rows, ROW), 1 << form.bits - 1
    mantissas = rng.integers(-limit, limit, shape)
    mantissas = np.where(rng.random(shape) < 0.1, rng.choice([0, -1, -limit, limit - 1], shape), mantissas)
    exponents = np.clip(
        centre + rng.integers(-spread, spread, shape) - form.bits, FLOAT_EXPONENT_MIN, FLOAT_EXPONENT_MAX
    )
    return form.pack(mantissas, exponents) | rng.integers(1 << ELEMENT_BITS - form.width, size=shape) << form.width


def random_fractions(rng: np.random.Generator, form: FloatFormat, rows: int) -> Ints:
    """Most lie from 0 to 1, and the rest must be clipped."""
    elements = random_elements(rng, form, rows, spread := rng.choice([2, 2, 6, 14]), 2 - spread)
    return elements & ~((rng.random(elements.shape) < 0.9) << form.bits - 1)


class Activities(Part):
    """Counts the cycles of each `Activity`."""

    def __init__(self, bench: Bench) -> None:
        self._pin, self.cycles = bench["activity"], dict.fromkeys(Activity, 0)

    def sample(self) -> bool:
        self.cycles[Activity(self._pin.bits())] += 1
        return False


@dataclass
class Program:
    """Commands, with the scratchpad that the exact model had at the start and after each of them.

    With `stalls`, every port stalls at random. Otherwise the commands must finish in the cycles `finishes`.
    """

    scratch: list[Ints]
    stalls: bool
    one_by_one: bool = False
    lead: int = 0
    commands: list[dict[str, Any]] = field(default_factory=list)
    finishes: list[int] = field(default_factory=list)

    def add(
        self, run: Callable[[Storage, Any, Values], None], storage: Storage, each: Instruction, values: Values
    ) -> None:
        run(storage, each, values)
        self.commands.append(command(each, values))
        self.scratch.append(storage.scratch.copy())

    @property
    def next_start(self) -> int:
        """When the next command can start, if they go one by one. Only the first shows the engine's `lead`."""
        return self.finishes[-1] + 1 if self.finishes else self.lead

    def chance(self, bench: Bench) -> float:
        return bench.random.choice(_CHANCES) if self.stalls else 1

    async def run(self, bench: Bench, others: Sequence[Part] = ()) -> dict[Activity, int]:
        """When a command finishes, the scratchpad must have all its results, and none of the next one's."""
        rows, start, activities = self.scratch[0].copy(), bench.cycle, Activities(bench)

        def compare(number: int) -> None:
            expect_equal(f"after command {number}, {self.commands[number]}, scratch", rows, self.scratch[number + 1])

        chances = {
            "read_chance": self.chance(bench),
            "write_chance": min(0.7, self.chance(bench)) if self.stalls else 1,
        }
        scratch = ScratchModel(bench, rows, ["reads"] if "reads.valid" in bench else [], ["writes"], **chances)
        commands = Commands(bench, self.commands, self.chance(bench), one_by_one=self.one_by_one, on_finished=compare)
        await bench.run([scratch, *others, commands, activities])
        compare(len(self.commands) - 1)
        expect_equal("the activity at the end", bench["activity"].bits(), Activity.IDLE)
        if not self.stalls:
            expect_equal("the cycle of finish", np.array(commands.finished) - start, self.finishes)
        return activities.cycles
