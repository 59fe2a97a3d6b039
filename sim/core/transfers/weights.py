"""The weight engine's bench."""

from collections import deque
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import ROW, Engine, Format, LoadRows, LoadWeights
from ....hw.core.transfer_steps import Steps, row_steps, weight_steps
from ....hw.core.weight_words import STRIP_COLUMNS, PanelLayout, WeightWords
from ....hw.formats.blocks import ceil_div
from ....models.exact.core.storage import Storage, Values
from ....models.exact.core.transfers import load_rows, load_weights
from ...case import BenchError
from ..benches import Bench, Part, expect_equal
from ..parts import Commands
from .memory import LATENCY, MEMORY_BYTES, ReadMemory, TransferScript, beats_between, expect_within, run_until_stuck

# The most words in a panel of `random_weights`, and the most inputs of `random_rows`.
LONGEST_PANEL, MOST_INPUTS = 12, 160


def random_weights(random: Random, build: Build, *, keeps: bool) -> tuple[LoadWeights, Values]:
    has = {Format.INT4: build.mac.has_int4, Format.MXFP4: build.mac.has_mxfp4}
    form = random.choice([each for each in Format if has.get(each, build.mac.wide_weights)])
    instruction = LoadWeights(
        offset=random.choice((0, random.randrange(MEMORY_BYTES // 8))),
        format=form,
        group_order=random.choice((0, 0, 1, 2, 3, 20)),
        panels=random.randint(1, 3),
        panel_words=form.passes * random.randint(1, LONGEST_PANEL // form.passes),
        keeps=keeps,
    )
    return instruction, Values(x=random.randrange(0, MEMORY_BYTES // 2, build.port_bytes))


def random_rows(random: Random, build: Build, *, keeps: bool) -> tuple[LoadRows, Values]:
    widest = 2 * max(STRIP_COLUMNS, build.mac.cols)
    columns = random.choice((1, 2, 4, 8, 16, widest, random.randint(1, 16), *random.sample(range(17, widest + 9), 2)))
    first = random.choice((0, random.randrange(columns)))
    instruction = LoadRows(
        inputs=random.choice((ROW, 2 * ROW, 2 * random.randint(1, MOST_INPUTS // 2))),
        columns=columns,
        first=first,
        outputs=random.choice((columns - first, random.randint(1, columns - first))),
        keeps=keeps,
    )
    x, y, z = (random.randrange(0, MEMORY_BYTES // 2, 16) for _ in range(3))
    return instruction, Values(x, y, z, w=random.choice((0, 1, 2, 30)))


class _Panel(NamedTuple):
    """`address` is that of a kept panel, which may be read once its command has finished."""

    words: WeightWords
    first: int
    length: int
    command: int
    address: int | None


@dataclass
class WeightScript(TransferScript[Any]):
    """Reads each panel as the matrix engine would, in any order and not always once, and then releases it.

    With `reads_wait`, nothing is read until the ring is full. All is done `runs` times, with a reset between.
    """

    engine = Engine.WEIGHTS
    reads_wait: bool = False
    runs: int = 1
    checks_pace: bool = False

    async def run(self, bench: Bench) -> None:
        for _ in range(self.runs):
            await self._run_once(bench)
            await bench.reset()

    async def _run_once(self, bench: Bench) -> None:
        storage, by_rows = self.storage(bench), self.build.weight_loader is LoadRows
        memory = ReadMemory(bench, storage.memory, self.build, self.chance)
        commands = Commands(bench, self.payloads("xyz" if by_rows else "x"), self.chance, one_by_one=self.one_by_one)
        reader = _Reader(bench, self._panels(storage), commands, self.chance)
        if self.reads_wait:
            await run_until_stuck(bench, memory, [commands])
        await bench.run([memory, reader, commands])
        steps = self._check_reads(memory.addresses)
        if self.checks_pace:
            self._check_finishes(self.check_pace(commands, steps), commands.finished, steps, reader.read_cycles)

    def _panels(self, storage: Storage) -> list[_Panel]:
        panels = []
        for number, (each, values) in enumerate(self.commands):
            kept = storage.kept_words
            if isinstance(each, LoadRows):
                load_rows(storage, each, values)
                length = ceil_div(each.inputs, self.build.mac.rows)
            else:
                load_weights(storage, each, values)
                length = each.panel_words
            words = storage.kept_weights[kept] if each.keeps else storage.ring.popleft()
            firsts = range(0, len(words.codes), length)
            panels += [_Panel(words, at, length, number, kept + at if each.keeps else None) for at in firsts]
        return panels

    def _check_reads(self, addresses: list[int]) -> list[Steps]:
        """A command reads just the beats that hold its bytes, and as a rule each only once."""
        size, steps = self.build.port_bytes, []
        for number, (each, values) in enumerate(self.commands):
            if isinstance(each, LoadRows):
                steps.append(row_steps(each, values.w))
                wanted, is_once = _beats_of_rows(each, values, size)
            else:
                layout = PanelLayout(self.build.mac, each.format, each.group_order, each.panel_words)
                first = values.x + each.offset
                steps.append(weight_steps(layout, first, each.panels, size))
                wanted, is_once = list(beats_between(first, first + each.panels * layout.size_bytes, size)), True
            own, addresses = addresses[: steps[-1].beats], addresses[steps[-1].beats :]
            distinct = list if is_once else set
            expect_equal(f"command {number}'s reads", sorted(distinct(own)), sorted(distinct(wanted)))
        expect_equal("reads past the last command's", len(addresses), 0)
        return steps

    def _check_finishes(self, last_steps: list[int], finishes: list[int], steps: list[Steps], reads: list[int]) -> None:
        """The data's steps follow the requests' without a gap, but for the wait for the last step that needs a beat.

        With one port, each of the `reads` may cost a cycle.
        """
        mac, last_step, latency = self.build.mac, -1, self.build.latencies.read_request + LATENCY
        turn = STRIP_COLUMNS // mac.cols + 1 if self.build.weight_loader is LoadRows and mac.cols < STRIP_COLUMNS else 0
        shares = self.build.weight_loader is LoadRows or mac.rows * mac.cols // 2 < self.build.port_bytes
        for number, (each, taken, finished) in enumerate(zip(steps, last_steps, finishes, strict=True)):
            last_step = max(last_step, taken - each.asking + latency) + each.using
            what = f"the cycle in which command {number} finished"
            clashes = sum(cycle < finished for cycle in reads) * (self.build.memory_ports == 1)
            expect_within(what, finished, last_step + turn, last_step + turn + 15 * shares + clashes)


def _beats_of_rows(load: LoadRows, values: Values, port_bytes: int) -> tuple[list[int], bool]:
    """The beats that hold the bytes asked for, and whether each must be read only once."""
    groups, columns, beats = ceil_div(load.inputs, ROW << values.w), load.first + np.arange(load.outputs), []
    for address, rows, size in ((values.x, load.inputs // 2, 1), (values.y, groups, 2), (values.z, groups, 1)):
        places = address + size * (np.arange(rows)[:, None] * load.columns + columns)
        beats += np.unique(places - places % port_bytes).tolist()
    is_aligned = load.columns % STRIP_COLUMNS == load.first % STRIP_COLUMNS == 0
    return beats, port_bytes == STRIP_COLUMNS and (is_aligned or (load.columns <= STRIP_COLUMNS and groups == 1))


class _Reader(Part):
    name = "the reads of weights"

    def __init__(self, bench: Bench, panels: list[_Panel], commands: Commands, chance: float) -> None:
        self.bench, self.panels, self.commands, self.chance = bench, deque(panels), commands, chance
        self._order: list[int] = []
        self.read_cycles: list[int] = []
        self._asks, self._releases = False, 0
        self._answer: tuple[_Panel, int] | None = None
        self._answer_age = 0

    def drive(self) -> None:
        bench, panel = self.bench, self.panels[0] if self.panels else None
        if panel and not self._order and not self._releases:
            self._order = list(range(panel.length))
            if self.chance < 1:
                self._order.append(bench.random.randrange(panel.length))
                bench.random.shuffle(self._order)
        is_there = panel and (panel.address is None or panel.command < len(self.commands.finished))
        self._asks = bool(is_there and self._order) and bench.happens(self.chance)
        bench["weights.valid"].set(self._asks)
        if panel and self._asks:
            bench["weights.kept"].set(panel.address is not None)
            bench["weights.address"].set((panel.address or 0) + self._order[0])
        else:
            bench["weights.address"].set_noise()
        bench["weights.release"].set(bool(panel and self._releases and panel.address is None))

    def sample(self) -> bool:
        # A word is looked at twice, to see that it holds.
        if self._answer and self._answer_age < 2:
            self._check(*self._answer)
        self._answer_age += 1
        if self._releases:
            self._releases -= 1
            if not self._releases:
                self.panels.popleft()
        elif self._asks and self.bench["weights.ready"].bits():
            self._answer, self._answer_age = (self.panels[0], self._order.pop(0)), 0
            self._releases = 0 if self._order else self.panels[0].length if self.panels[0].address is None else 1
            self.read_cycles.append(self.bench.cycle)
            return True
        elif self._asks and self.panels[0].command < len(self.commands.finished):
            raise BenchError(f"a word of command {self.panels[0].command} cannot be read, though that has finished")
        return False

    @property
    def is_done(self) -> bool:
        return not self.panels

    def _check(self, panel: _Panel, word: int) -> None:
        for name, got in self.bench["weights.data"].get().items():
            expected = getattr(panel.words, name)[panel.first + word].astype(np.int64) % (1 << 16)
            expect_equal(f"command {panel.command}, word {panel.first + word}: {name}", got, expected)
