"""Random programs for a whole core, which store every result where a bench can check it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from ...hw.core.build import Build
from ...hw.core.instructions import (
    ELEMENT_BYTES,
    FUNCTIONS,
    ROW,
    Blend,
    Engine,
    Finish,
    Load,
    LoadWeights,
    Operand,
    Recur,
    Rows,
    Source,
    Space,
    State,
    Store,
    Target,
    Transfer,
    Vector,
    Weights,
)
from ...hw.core.state_words import head_bytes, pack_heads
from ...hw.core.weight_words import PanelLayout
from ...hw.formats.blocks import Ints, ceil_div
from ...models.exact.core.storage import Values
from .listing import Assembled, Listing
from .programs import random_elements, random_fractions
from .scalar_steps import PICKS, SATURATIONS, TABLE, ScalarSteps
from .transfers.loads import random_load
from .transfers.stores import random_store
from .unit_commands import (
    WINDOW_WEIGHTS,
    Placed,
    Product,
    Zones,
    random_mix,
    random_product,
    random_recurrence,
    random_states,
    random_weight_words,
)
from .vector_commands import VectorCommand, lines_written, random_command, random_number, rows_touched

_ROW_BYTES = ROW * ELEMENT_BYTES
# Results stay in the scratchpad for so many bursts, so that their stores do not hold up the next engine.
_BURSTS_UNSTORED = 3
# In cycles. That is enough for a stall to reach back through the deepest unit.
_LONGEST_CROWDING = 200
# A short program has short bursts.
_LEAST_WORK_PER_COMMAND = 100


# Each kind of burst, as often as it should come.
EVERYTHING = (*["vectors"] * 4, *["products", "transfers"] * 2, "functions", "scalars", "recurrences", "mixes")
ARITHMETIC = ("functions", "mixes", "mixes", "recurrences", "products")


def random_program(
    build: Build, seed: str, work: int, address_bits: int, kinds: Sequence[str] = EVERYTHING
) -> Assembled:
    """Bursts of the `kinds` that the build has, until they would take about `work` cycles one by one."""
    return _Generator(build, Random(seed), address_bits).generate(work, kinds)


def hopping_programs(build: Build, seed: str, address_bits: int) -> list[Assembled]:
    """Three that test the program cache, if they run in turn.

    Two jump to each of its lines from the last down, before any is fetched ahead, so the second shows whether the cache
    has forgotten the first. The third always jumps to a line whose slot is still being filled with another.
    """
    slots = build.program_lines
    down, ahead = range(slots - 1, 0, -1), range(slots + 1, (slots + 1) ** 2, slots + 1)
    return [_hopping(build, f"{seed} {at}", address_bits, lines) for at, lines in enumerate((down, down, ahead))]


def _hopping(build: Build, seed: str, address_bits: int, lines: Iterable[int]) -> Assembled:
    listing = Listing(build, random := Random(seed), address_bits)
    ScalarSteps(listing, random).visit_lines(lines)
    return listing.finish()


class _Generator:
    """A row of the scratchpad is a place by its number. Nothing is read until the program has filled it."""

    def __init__(self, build: Build, random: Random, address_bits: int) -> None:
        self.build, self.random, self.rng = build, random, np.random.default_rng(random.getrandbits(64))
        self.listing = Listing(build, random, address_bits)
        self.scalars = ScalarSteps(self.listing, random)
        self.filled = set[object]()
        # The burst that wrote each row which has not been stored since.
        self.unstored, self.burst = dict[int, int](), 0
        self.kept_products, self.kept_words, self.kept_heads = list[Product](), 0, set[int]()
        self.stored_rows, self.has_query = list[tuple[int, int]](), False

    def generate(self, work: int, kinds: Sequence[str]) -> Assembled:
        bursts: dict[str, Callable[[int], None]] = {
            "vectors": self._vectors,
            "functions": self._functions,
            "products": self._products,
            "transfers": self._transfers,
            "scalars": self.scalars.add_some,
            "recurrences": self._recurrences if self.build.kda else self._products,
            "mixes": self._mixes if self.build.attnres else self._functions,
        }
        coming = list[str]()
        if "scalars" in kinds:
            self.scalars.report_start()
        while self.listing.work < work:
            coming, self.burst = coming or self.random.sample(kinds, len(kinds)), self.burst + 1
            bursts[coming.pop()](min(self.random.choice((1, 2, 3, 5, 10)), ceil_div(work, _LEAST_WORK_PER_COMMAND)))
            self._store(row for row, burst in self.unstored.items() if burst <= self.burst - _BURSTS_UNSTORED)
        self._store(self.unstored)
        self.scalars.report_saturations()
        return self.listing.finish()

    def _numbers(self, rows: int) -> Ints:
        """Near one, far apart, all small, all large, often equal, or with rows of zeros."""
        random, form = self.random, self.build.floats
        spread = random.choice((1, 1, 2, 2, 3, 6, 14, 40, 150))
        centre = 0 if random.random() < 0.7 else random.choice((-130, -100, -60, -20, -8, 6, 20, 60, 145))
        numbers = random_elements(self.rng, form, rows, spread, centre)
        if random.random() < 0.1:
            return self.rng.choice(numbers[0, :3], numbers.shape)
        return np.where(self.rng.random((rows, 1)) < 0.03, form.pack(*form.nearest(0)), numbers)

    def _fractions(self, rows: int) -> Ints:
        return random_fractions(self.rng, self.build.floats, rows)

    def _multiples(self, rows: int) -> Ints:
        """Of one row. As sources they have the same score, so a mix shows even a small error in a large one."""
        form = self.build.floats
        mantissas = self.rng.integers(-(1 << form.bits - 1), 1 << form.bits - 1, ROW) * self.rng.uniform(
            0.5, 1, (rows, 1)
        )
        return form.pack(mantissas.astype(np.int64), self.rng.integers(3, 5, (rows, 1)) - form.bits)

    def _queries(self, rows: int) -> Ints:
        return random_elements(self.rng, self.build.floats, rows, 1, self.random.randint(-2, 10))

    def _fill(self, rows: Iterable[int], draw: Callable[[int], Ints] | None = None, *, anew: bool = False) -> None:
        wanted = [row for row in rows if anew or row not in self.filled]
        self._store(wanted)
        for run in _strided(wanted):
            content = (draw or self._numbers)(len(run)).astype("<u4").tobytes()
            each = Load(space=Space.SCRATCH, record_bytes=len(content), address=run.start, step=run.step)
            self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=run)
        self.filled.update(wanted)

    def _store(self, rows: Iterable[int]) -> None:
        """Stores those that hold a result which no store has taken."""
        for run in _strided([row for row in rows if row in self.unstored]):
            size = len(run) * _ROW_BYTES
            address = self.listing.put(self.random.randbytes(size))
            each = Store(space=Space.SCRATCH, record_bytes=size, address=run.start, step=run.step)
            self.listing.transfer(each, Values(), address, size, reads=run, writes=[("memory", address)])
            self.stored_rows.append((address, len(run)))
            for row in run:
                del self.unstored[row]

    def _will_write(self, rows: Collection[int]) -> None:
        self._store(rows)
        self.unstored.update(dict.fromkeys(rows, self.burst))

    def _sometimes(self) -> bool:
        return self.random.random() < 0.5

    def _vectors(self, count: int) -> None:
        build, commands, recent = self.build, list[VectorCommand](), [0]
        routed = self.scalars.route() if self._sometimes() else ()
        for _ in range(count):
            earlier = commands[-1].instruction.finish if commands else Finish.NONE
            commands.append(random_command(build, self.random, recent[-3:], earlier, build.scratch_rows, routed))
            recent += rows_touched(commands[-1])[1]
        self._fill({row for each in commands for row in rows_touched(each)[0]}, anew=self._sometimes())
        self._fill(recent[1:])
        for each in commands:
            self._add_vector(each)
        if any(each.instruction.finish == Finish.PICK for each in commands):
            self.scalars.report_picks()

    def _add_vector(self, command: VectorCommand, awaited: Collection[object] = ()) -> None:
        each, values, _ = command
        reads, rows = rows_touched(command)
        memory = "window" if each.target == Target.WINDOW else "activations"
        writes = [*rows, *((memory, line) for line in lines_written(self.build, command)), (SATURATIONS, each.engine)]
        beats = each.repeats * (each.tokens + values.y) * ceil_div(each.length + values.z, self.build.vector_lanes)
        self._will_write(rows)
        writes += [PICKS] * (each.finish == Finish.PICK)
        self.listing.add(each, values, reads=[*reads, *awaited], writes=writes, cycles=2 * beats)

    def _functions(self, count: int) -> None:
        """Many elements for few instructions, to reach all entries of the functions' tables."""
        random, rows = self.random, min(4 + count, self.build.scratch_rows // 4)
        starts = [rows * at for at in random.sample(range(self.build.scratch_rows // rows), 4)]
        a, b, c = (Operand(source=Source.SCRATCH, address=start, row_step=1) for start in starts[:3])
        # The functions level off for arguments that are negative or far from one.
        self._fill(range(a.address, a.address + rows), self._fractions if self._sometimes() else None, anew=True)
        self._fill(range(b.address, b.address + rows), self._fractions, anew=self._sometimes())
        c = c if self._sometimes() else Operand()
        self._fill(range(c.address, c.address + rows) if c.source else ())
        for finish in (*FUNCTIONS, random.choice((Finish.NONE, Finish.FIX))):
            result = Rows(address=starts[3], row_step=1)
            each = Vector(a=a, b=b, c=c, result=result, length=rows * ROW, tokens=1, finish=finish)
            self._add_vector(VectorCommand(replace(each, point=random.randrange(32), subtract=self._sometimes())))
        self.filled.update(range(starts[3], starts[3] + rows))

    def _crowd(self, awaited: Collection[object], results: Collection[int]) -> None:
        """Often has the vector engine take one bank for long, just as the next commands start, so that they stall."""
        free = [row for row in range(self.build.scratch_rows) if row not in awaited and row not in results]
        if len(free) < 2 or self.random.random() < 0.6:
            return
        source, target = self.random.sample(free, 2)
        self._fill([source])
        a, b = Operand(source=Source.SCRATCH, address=source), Operand(source=Source.CONSTANT)
        each = Vector(
            a=a if self._sometimes() else Operand(),
            b=b,
            c=Operand(),
            b_constant=random_number(self.build, self.random, 3),
            result=Rows(address=target),
            length=self.random.randint(1, ceil_div(_LONGEST_CROWDING * self.build.vector_lanes, ROW)) * ROW,
            tokens=1,
        )
        self._add_vector(VectorCommand(each), awaited)
        self.filled.add(target)

    def _products(self, count: int) -> None:
        """The ring's loads all come first, as a compiler would put them."""
        build, listing = self.build, self.listing
        kinds = [Weights.RING] * 3 * bool(build.ring_words) + [Weights.KEPT] * bool(build.kept_words)
        kinds += WINDOW_WEIGHTS * bool(build.window_lines)
        count = min(count, build.queue_depths[Engine.WEIGHTS])
        chosen = self.random.choices(kinds, k=count) if self._sometimes() else kinds[:1] * count
        products = [
            self._kept() if each == Weights.KEPT else random_product(build, self.random, each) for each in chosen
        ]
        self._fill_window({line for each in products for line, _ in each.window_rows})
        self._fill_activations({line for each in products for line, _, _ in each.blocks})
        self._fill(results := {row for each in products for row in each.result_rows})
        self._store(results)
        self._crowd([("window", line) for line in range(build.window_lines)], results)
        for each in products:
            if each.instruction.weights == Weights.RING:
                self._load_weights(each)
                listing.open[Engine.WEIGHTS] += 1
        for each in products:
            reads: list[object] = [("activations", line) for line, _, _ in each.blocks]
            reads += [("window", line) for line, _ in each.window_rows]
            if each.instruction.weights == Weights.KEPT:
                reads.append(("kept", each.instruction.address + each.values.w))
            self._will_write(each.result_rows)
            listing.add(each.as_given, each.values, reads=reads, writes=each.result_rows, cycles=each.cycles)
            listing.open[Engine.WEIGHTS] -= each.instruction.weights == Weights.RING

    def _kept(self) -> Product:
        """A new product and its load, or an earlier one once the kept words are used up."""
        while True:
            drawn = random_product(self.build, self.random, Weights.KEPT)
            if self.kept_words + (words := drawn.shape[0] * drawn.shape[1]) <= self.build.kept_words:
                break
            if self.kept_products:
                return self.random.choice(self.kept_products)
        w = self.random.randint(0, self.kept_words)
        each = Product(self.build, replace(drawn.instruction, address=self.kept_words - w), drawn.values._replace(w=w))
        self._load_weights(each, ("kept", self.kept_words))
        self.kept_products.append(each)
        self.kept_words += words
        return each

    def _load_weights(self, product: Product, *kept: object) -> None:
        mac, form, (panels, words) = self.build.mac, product.instruction.format, product.shape
        order = self.random.choice((0, 0, 1, 2, 3, 20))
        content = PanelLayout(mac, form, order, words).pack(random_weight_words(mac, self.rng, form, panels * words))
        each = LoadWeights(offset=0, format=form, group_order=order, panels=panels, panel_words=words, keeps=bool(kept))
        self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=kept)

    def _fill_activations(self, lines: Iterable[int]) -> None:
        build, random, segments = self.build, self.random, len(self.build.mac.segments)
        for line in sorted(lines):
            if ("activations", line) in self.filled and random.random() < 0.7:
                continue
            step = int(segments + build.mac.batch <= build.scratch_rows)
            start = random.randrange(build.scratch_rows - step * (segments + build.mac.batch - 1))
            each = Vector(
                a=Operand(source=Source.SCRATCH, address=start, row_step=step, repeat_step=step),
                b=Operand(source=Source.CONSTANT),
                c=Operand(),
                b_constant=random_number(build, random, 3),
                target=Target.REPEAT_VECTORS,
                result=Rows(address=line),
                length=segments * ROW,
                repeats=build.mac.batch,
                tokens=1,
            )
            self._fill(rows_touched(VectorCommand(each))[0], anew=self._sometimes())
            self._add_vector(VectorCommand(each))
            self.filled.add(("activations", line))

    def _fill_window(self, lines: Iterable[int]) -> None:
        for place in (("window", line) for line in sorted(lines) if ("window", line) not in self.filled):
            each = Load(
                space=Space.CACHE, records=ROW, record_bytes=self.build.word_bytes(Space.CACHE), address=place[1]
            )
            content = self.random.randbytes(ROW * each.record_bytes)
            self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=[place])
            self.filled.add(place)

    def _halves(self) -> list[range]:
        rows = range(self.build.scratch_rows)
        return self.random.sample([rows[: len(rows) // 2], rows[len(rows) // 2 :]], 2)

    def _crowd_beside(self, commands: Collection[Placed]) -> None:
        self._store(results := {row for each in commands for row in each.results})
        self._crowd({row for each in commands for row in each.vectors | each.fractions}, results)

    def _add_placed(self, each: Placed, cycles: int) -> None:
        writes = [*each.results, (SATURATIONS, each.instruction.engine)]
        self.listing.add(
            each.instruction, each.values, reads=each.vectors | each.fractions, writes=writes, cycles=cycles
        )
        self.filled.update(each.results)

    def _mixes(self, count: int) -> None:
        assert self.build.attnres
        commands, (read, written), beats = list[Placed[Blend]](), self._halves(), self.build.attnres.beats
        for _ in range(count):
            commands += random_mix(self.build, self.random, Zones(read, read, written), has_query=self.has_query)
            self.has_query = True
        sources, queries = (self._multiples, self._queries) if self.random.random() < 0.35 else (None, self._fractions)
        self._fill({row for each in commands for row in each.vectors}, sources, anew=True)
        self._fill(
            {row for each in commands for row in each.fractions},
            queries if self.random.random() < 0.8 else None,
            anew=True,
        )
        self._crowd_beside(commands)
        for each in commands:
            self._will_write(each.results)
            self._add_placed(each, beats * (2 + each.values.y * self.build.attnres.sources))

    def _recurrences(self, count: int) -> None:
        assert self.build.kda
        commands, (read, written), words = list[Placed[Recur]](), self._halves(), self.build.kda.words_per_head
        zones = Zones(read[: len(read) // 2], read[len(read) // 2 :], written)
        for _ in range(count):
            commands.append(each := random_recurrence(self.build, self.random, zones, self.kept_heads))
            if (recur := each.instruction).sink == State.KEPT:
                self.kept_heads.update(recur.address + each.values.w + head * words for head in range(recur.heads))
        self._fill({row for each in commands for row in each.vectors}, anew=self.random.random() < 0.8)
        self._fill({row for each in commands for row in each.fractions}, self._fractions, anew=True)
        self._crowd_beside(commands)
        for each in commands:
            self._will_write(each.results)
            self._add_recurrence(each)

    def _add_recurrence(self, placed: Placed[Recur]) -> None:
        """State streams from the load through the unit to the store, so none of the three waits for another."""
        listing, kda, each = self.listing, self.build.kda, placed.instruction
        assert kda
        size, more = each.heads * head_bytes(kda), self.random.randint(0, each.heads)
        if each.source == State.QUEUE and placed.values.z:
            address = listing.put(pack_heads(kda, random_states(kda, self.rng, each.heads)).tobytes())
            load = Load(space=Space.STATE, records=each.heads - more, record_bytes=head_bytes(kda))
            listing.transfer(load, Values(y=more), address, size)
            listing.open[Engine.LOAD] = 1
        self._add_placed(placed, each.heads * max(1, placed.values.y) * (kda.words_per_head + kda.latency))
        if each.sink == State.QUEUE:
            listing.open[Engine.KDA] = 1
            store = Store(space=Space.STATE, records=each.heads - more, record_bytes=head_bytes(kda))
            listing.transfer(store, Values(y=more), listing.put(self.random.randbytes(size)), size)
        listing.open[Engine.LOAD] = listing.open[Engine.KDA] = 0

    def _transfers(self, count: int) -> None:
        spaces = [space for space in (Space.SCRATCH, Space.CACHE, Space.SCALAR) if space in self.build.used_spaces]
        for _ in range(count):
            self._load(self.random.choice(spaces))
        for _ in range(count):
            self._store_part(self.random.choice(spaces))
        self._load_back()

    def _drawn_within(
        self, limit: int, draw: Callable[[], tuple[Transfer, Values]]
    ) -> tuple[Transfer, Values, list[int]]:
        """A transfer anywhere in a memory of that size, and the rows, lines or entries that it has there."""
        while True:
            each, values = draw()
            step = self.random.choice((each.step, self.random.randrange(limit)))
            each = replace(each, address=self.random.randrange(limit), step=step)
            words, records = ceil_div(each.record_bytes, self.build.word_bytes(each.space)), values.y + each.records
            if each.space == Space.SCALAR:
                offsets = list(range(records))
            elif each.space == Space.CACHE and isinstance(each, Load):
                offsets = [line * step + word for line in range(ceil_div(records, ROW)) for word in range(words)]
            else:
                offsets = [values.z + word * step for word in range(words)]
            if len(set(offsets)) == len(offsets) and each.address + max(offsets) < limit:
                return each, values, [each.address + offset for offset in offsets]

    def _load(self, space: Space) -> None:
        build = self.build
        limit = {Space.CACHE: build.window_lines, Space.SCALAR: build.table_entries}.get(space, build.scratch_rows)
        each, values, places = self._drawn_within(limit, lambda: random_load(self.random, build, space))
        content = self.random.randbytes((values.y + each.records) * each.record_bytes)
        writes = {Space.CACHE: [("window", line) for line in places], Space.SCALAR: [TABLE]}.get(space, places)
        if space == Space.SCRATCH:
            self._will_write(places)
            self.filled.update(places)
        self.listing.transfer(each, values, self.listing.put(content), len(content), writes=writes)
        if space == Space.SCALAR:
            self.scalars.report_entries(places)

    def _store_part(self, space: Space) -> None:
        each, values, rows = self._drawn_within(
            self.build.scratch_rows, lambda: random_store(self.random, self.build, space)
        )
        rows = [] if space == Space.SCALAR else rows
        self._fill(rows)
        address = self.listing.put(self.random.randbytes(each.record_bytes))
        each = replace(each, ends_position=self._sometimes())
        self.listing.transfer(each, values, address, each.record_bytes, reads=rows)

    def _load_back(self) -> None:
        """A load that waits for a store must find what that wrote."""
        if self.stored_rows:
            address, count = self.stored_rows[-1]
            rows = range(start := self.random.randint(0, self.build.scratch_rows - count), start + count)
            self._will_write(rows)
            self.filled.update(rows)
            each = Load(space=Space.SCRATCH, record_bytes=count * _ROW_BYTES, address=start, step=1)
            self.listing.transfer(each, Values(), address, each.record_bytes, reads=[("memory", address)], writes=rows)


def _strided(rows: Iterable[int]) -> Iterator[range]:
    """The rows in order, as few runs of equal steps."""
    left = sorted(set(rows))
    while left:
        step, count = left[1] - left[0] if len(left) > 1 else 1, 1
        while count < len(left) and left[count] == left[0] + count * step:
            count += 1
        yield range(left[0], left[count - 1] + 1, step)
        del left[:count]
