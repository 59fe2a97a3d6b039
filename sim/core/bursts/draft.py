"""A random program that is being written, and what it has left in the scratchpad."""

from collections.abc import Callable, Collection, Iterable, Iterator
from random import Random

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import (
    ELEMENT_BYTES,
    ROW,
    Finish,
    Load,
    Operand,
    Rows,
    Source,
    Space,
    Store,
    Target,
    Vector,
)
from ....hw.formats.blocks import Ints, ceil_div
from ....models.exact.core.storage import Values
from ..listing import Listing
from ..programs import random_elements, random_fractions
from ..scalar_steps import PICKS, SATURATIONS, ScalarSteps
from ..vector_commands import VectorCommand, lines_written, random_number, rows_touched

ROW_BYTES = ROW * ELEMENT_BYTES
# In cycles. That is enough for a stall to reach back through the deepest unit.
_LONGEST_CROWDING = 200


class Draft:
    """A row of the scratchpad is a place by its number. Nothing is read until the program has filled it."""

    def __init__(self, build: Build, random: Random, address_bits: int) -> None:
        self.build, self.random, self.rng = build, random, np.random.default_rng(random.getrandbits(64))
        self.listing = Listing(build, random, address_bits)
        self.scalars = ScalarSteps(self.listing, random)
        self.filled = set[object]()
        # The burst that wrote each row which has not been stored since.
        self.unstored, self.burst = dict[int, int](), 0
        self.stored_rows = list[tuple[int, int]]()

    def numbers(self, rows: int) -> Ints:
        """Near one, far apart, all small, all large, often equal, or with rows of zeros."""
        random, form = self.random, self.build.floats
        spread = random.choice((1, 1, 2, 2, 3, 6, 14, 40, 150))
        centre = 0 if random.random() < 0.7 else random.choice((-130, -100, -60, -20, -8, 6, 20, 60, 145))
        numbers = random_elements(self.rng, form, rows, spread, centre)
        if random.random() < 0.1:
            return self.rng.choice(numbers[0, :3], numbers.shape)
        return np.where(self.rng.random((rows, 1)) < 0.03, form.pack(*form.nearest(0)), numbers)

    def fractions(self, rows: int) -> Ints:
        return random_fractions(self.rng, self.build.floats, rows)

    def fill(self, rows: Iterable[int], draw: Callable[[int], Ints] | None = None, *, anew: bool = False) -> None:
        wanted = [row for row in rows if anew or row not in self.filled]
        self.store(wanted)
        for run in _strided(wanted):
            content = (draw or self.numbers)(len(run)).astype("<u4").tobytes()
            each = Load(space=Space.SCRATCH, record_bytes=len(content), address=run.start, step=run.step)
            self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=run)
        self.filled.update(wanted)

    def store(self, rows: Iterable[int]) -> None:
        """Stores those that hold a result which no store has taken."""
        for run in _strided([row for row in rows if row in self.unstored]):
            size = len(run) * ROW_BYTES
            address = self.listing.put(self.random.randbytes(size))
            each = Store(space=Space.SCRATCH, record_bytes=size, address=run.start, step=run.step)
            self.listing.transfer(each, Values(), address, size, reads=run, writes=[("memory", address)])
            self.stored_rows.append((address, len(run)))
            for row in run:
                del self.unstored[row]

    def will_write(self, rows: Collection[int]) -> None:
        self.store(rows)
        self.unstored.update(dict.fromkeys(rows, self.burst))

    def sometimes(self) -> bool:
        return self.random.random() < 0.5

    def add_vector(self, command: VectorCommand, awaited: Collection[object] = ()) -> None:
        each, values, _ = command
        reads, rows = rows_touched(command)
        memory = "window" if each.target == Target.WINDOW else "activations"
        writes = [*rows, *((memory, line) for line in lines_written(self.build, command)), (SATURATIONS, each.engine)]
        beats = each.repeats * (each.tokens + values.y) * ceil_div(each.length + values.z, self.build.vector_lanes)
        self.will_write(rows)
        writes += [PICKS] * (each.finish == Finish.PICK)
        self.listing.add(each, values, reads=[*reads, *awaited], writes=writes, cycles=2 * beats)

    def crowd(self, awaited: Collection[object], results: Collection[int]) -> None:
        """Often has the vector engine take one bank for long, just as the next commands start, so that they stall."""
        free = [row for row in range(self.build.scratch_rows) if row not in awaited and row not in results]
        if len(free) < 2 or self.random.random() < 0.6:
            return
        source, target = self.random.sample(free, 2)
        self.fill([source])
        a, b = Operand(source=Source.SCRATCH, address=source), Operand(source=Source.CONSTANT)
        each = Vector(
            a=a if self.sometimes() else Operand(),
            b=b,
            c=Operand(),
            b_constant=random_number(self.build, self.random, 3),
            result=Rows(address=target),
            length=self.random.randint(1, ceil_div(_LONGEST_CROWDING * self.build.vector_lanes, ROW)) * ROW,
            tokens=1,
        )
        self.add_vector(VectorCommand(each), awaited)
        self.filled.add(target)


class Bursts:
    """Each public method of a subclass adds a burst of so many commands to the draft."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.listing = draft, draft.listing
        self.build, self.random, self.rng = draft.build, draft.random, draft.rng


def _strided(rows: Iterable[int]) -> Iterator[range]:
    """The rows in order, as few runs of equal steps."""
    left = sorted(set(rows))
    while left:
        step, count = left[1] - left[0] if len(left) > 1 else 1, 1
        while count < len(left) and left[count] == left[0] + count * step:
            count += 1
        yield range(left[0], left[count - 1] + 1, step)
        del left[:count]
