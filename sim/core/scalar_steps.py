"""The sequencer's share of a random program. Each result is stored, so that a bench can check it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from random import Random

from ...hw.core.build import PROGRAM_LINE
from ...hw.core.instructions import BRANCHES, ELEMENT_BYTES, REGISTERS, SATURATING, Op, Scalar, Space, Store
from ...models.exact.core.storage import Values
from .listing import Listing

# Places that the sequencer shares with engines. Each engine has its own saturations.
PICKS, TABLE, SATURATIONS = "picks", "table", "saturations"


class ScalarSteps:
    def __init__(self, listing: Listing, random: Random) -> None:
        self._listing, self._build, self._random = listing, listing.build, random

    def add_some(self, count: int) -> None:
        steps = [self._compute, self._branch] * 3 + [self._write_entry, self._loop, self.route, self.report_saturations]
        for step in self._random.choices(steps, k=2 * count + 4):
            step()
        self._listing.jump_far()

    def report_start(self) -> None:
        """A run starts with zeros in the registers and the picks, and with no routed token."""
        total = self._listing.spare()
        for register in range(1, REGISTERS):
            self._listing.add(Scalar(op=Op.ADD, result=total, x=total, y=register))
        self._store(total)
        self._report(Scalar(op=Op.ROUTED), Values())
        self._report(Scalar(op=Op.NEXT_EXPERT, immediate=self._build.ranks), Values(x=1, y=self._build.tokens))

    def visit_lines(self, lines: Iterable[int]) -> None:
        """Jumps to each of these lines of the program, and adds a number there."""
        total = self._listing.spare()
        for line in lines:
            self._listing.jump(line * PROGRAM_LINE)
            self._listing.add(
                Scalar(op=Op.ADD, result=total, x=total, immediate=self._number()), cycles=4 * PROGRAM_LINE
            )
        self._store(total)

    def route(self) -> tuple[int, ...]:
        """Looks for an expert, and returns the tokens that are then routed."""
        build, random = self._build, self._random
        lowest = random.choice(
            (0, self._number(), *random.choices(self._listing.storage().picks.ravel().tolist(), k=4))
        )
        tokens = random.choice((build.tokens, random.randint(0, build.tokens)))
        search = Scalar(op=Op.NEXT_EXPERT, immediate=random.randint(1, build.ranks))
        self._report(
            search, Values(x=lowest + (lowest < 1 << build.pick_bits and random.random() < 0.2), y=tokens), PICKS
        )
        self._report(Scalar(op=Op.ROUTED), Values())
        return tuple(self._listing.storage().routed.tolist())

    def report_picks(self) -> None:
        for token in self._random.sample(range(self._build.tokens), min(self._build.tokens, 4)):
            self._report(Scalar(op=Op.PICK), Values(x=token), PICKS)
        self.route()

    def report_entries(self, entries: Sequence[int]) -> None:
        for entry in sorted({entries[0], self._random.choice(entries), entries[-1]}):
            x = self._random.randint(0, entry)
            self._report(Scalar(op=Op.READ, immediate=entry - x), Values(x=x), TABLE)

    def report_saturations(self) -> None:
        self._report(Scalar(op=Op.SATURATIONS), Values(), *((SATURATIONS, engine) for engine in SATURATING))

    def _number(self) -> int:
        random, bits = self._random, self._build.widths.wide
        edges = (0, 1 << random.randrange(bits), (1 << random.randint(1, bits)) - 1)
        return random.getrandbits(bits) if random.random() < 0.7 else random.choice(edges)

    def _report(self, each: Scalar, values: Values, *reads: Hashable) -> None:
        result = self._listing.spare()
        self._listing.add(replace(each, result=result), values, reads=reads)
        self._store(result)

    def _store(self, register: int) -> None:
        each, address = Store(space=Space.SCALAR, record_bytes=ELEMENT_BYTES, z=register), self._listing.put(b"none")
        self._listing.transfer(each, Values(), address, ELEMENT_BYTES)

    def _compute(self) -> None:
        """An operand of zero leaves its place to a register that holds anything."""
        op = self._random.choice((Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.MULTIPLY, Op.MINIMUM))
        x, y = self._random.choices(range(REGISTERS), k=2)
        values = Values(*(self._random.choice((0, self._number(), self._number())) for _ in "xy"))
        self._report(Scalar(op=op, x=x, y=y, immediate=self._number()), values)

    def _branch(self) -> None:
        """Its two sides are often equal, or nearly so."""
        listing, random, bits = self._listing, self._random, self._build.widths.wide
        x, y = self._number(), self._number()
        right = random.choice((x, x, x + 1, x - 1, x ^ 1 << random.randrange(bits), self._number()))
        branch = Scalar(op=random.choice(BRANCHES), x=listing.holding(x), y=listing.holding(y))
        listing.add(replace(branch, immediate=(right - y) % (1 << bits), target=listing.place + 2))
        listing.add(Scalar(op=Op.ADD, result=(result := listing.spare()), x=result, immediate=1))
        self._store(result)

    def _write_entry(self) -> None:
        entry = self._random.randrange(self._build.table_entries)
        x = self._random.randint(0, entry)
        self._listing.add(Scalar(op=Op.WRITE, immediate=entry - x), Values(x=x, y=self._number()), writes=[TABLE])
        self.report_entries([entry])

    def _loop(self) -> None:
        listing, random = self._listing, self._random
        counter, total = listing.spare(), listing.spare()
        listing.add(Scalar(op=Op.ADD, result=counter))
        top = listing.place
        for _ in range(random.choice((1, 4, 20))):
            listing.add(Scalar(op=Op.ADD, result=total, x=total, y=counter, immediate=self._number()), cycles=2)
        listing.add(Scalar(op=Op.ADD, result=counter, x=counter, immediate=1))
        listing.add(Scalar(op=Op.BRANCH_BELOW, x=counter, immediate=random.randint(2, 3), target=top))
        self._store(total)
