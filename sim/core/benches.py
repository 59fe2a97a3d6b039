"""What the benches of the core's blocks share.

A `Script` is one case. `run_scripts` pickles it into the simulator's process, where it gets a `Bench`, puts a `Part`
on each port, runs the clock, and raises `BenchError` for what is wrong.
"""

import pickle
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from amaranth import Value
from amaranth.lib import wiring
from cocotb.triggers import Timer

from ...hw.rtl import Port, Rtl
from ...rtl_gen.common.block import Block
from ...rtl_gen.verilog.export import export
from ..case import BenchError, CaseResult
from ..drivers import half_cycle
from ..runner import run_bench
from .pins import Member, Pin
from .registers import registers_of, with_open_registers

SCRIPTS_FILE = "scripts.pickle"
# Long enough for any stray beat to leave the deepest pipeline.
QUIET_CYCLES = 16
# A faulty block may keep busy for ever.
_MOST_CYCLES = 200_000


class Part:
    """Stands for whatever is joined to some of the block's ports. Each cycle calls these three in turn."""

    def drive(self) -> None:
        """Sets the inputs that follow from earlier cycles."""

    def react(self) -> None:
        """Sets the inputs that depend on this cycle's outputs."""

    def sample(self) -> bool:
        """Looks at the outputs just before the clock's edge. Returns whether anything moved."""
        return False

    @property
    def is_done(self) -> bool:
        return True


class Bench:
    """`bench["reads.0.valid"]` is a `Pin`. Cycle 0 is the first after reset, which leaves all inputs at zero."""

    def __init__(self, dut: Any, members: Mapping[str, Member], random: Random, period_ps: int) -> None:
        self.random, self.cycle, self.moves = random, 0, 0
        self._dut, self._period_ps = dut, period_ps
        self._pins = {name: Pin(dut, member, random) for name, member in members.items()}

    def __getitem__(self, name: str) -> Pin:
        return self._pins[name]

    def __contains__(self, name: str) -> bool:
        return name in self._pins

    def happens(self, chance: float) -> bool:
        return chance >= 1 or self.random.random() < chance

    async def reset(self) -> None:
        for pin in self._pins.values():
            if pin.is_input:
                pin.set(0)
        resets = [self._dut.rst] if hasattr(self._dut, "rst") else []
        for reset in resets:
            reset.value = 1
        for level in (0, 1) if hasattr(self._dut, "clk") else ():
            await half_cycle(self._dut, level, self._period_ps)
        for reset in resets:
            reset.value = 0
        self.cycle = 0

    async def settle(self) -> None:
        """Lets the outputs follow the inputs, with no clock edge."""
        await Timer(1, "ps")

    async def step(self, parts: Sequence[Part]) -> bool:
        """Runs one cycle, and returns whether anything moved."""
        for part in parts:
            part.drive()
        await half_cycle(self._dut, 0, self._period_ps)
        if reacting := [part for part in parts if type(part).react is not Part.react]:
            for part in reacting:
                part.react()
            await self.settle()
        moves = sum(part.sample() for part in parts)
        await half_cycle(self._dut, 1, self._period_ps)
        self.cycle, self.moves = self.cycle + 1, self.moves + moves
        if self.cycle > _MOST_CYCLES:
            raise BenchError(f"hung: still busy after {_MOST_CYCLES} cycles")
        return moves > 0

    async def run(self, parts: Sequence[Part], *, patience: int = 1000) -> None:
        """Runs until all parts are done, and then for `QUIET_CYCLES` more."""
        idle = 0
        while waiting := [part for part in parts if not part.is_done]:
            idle = 0 if await self.step(parts) else idle + 1
            if idle > patience:
                names = ", ".join(getattr(part, "name", type(part).__name__) for part in waiting)
                raise BenchError(f"hung: nothing moved for {idle} cycles, waiting for {names}")
        for _ in range(QUIET_CYCLES):
            await self.step(parts)


class Script(ABC):
    """One case. Its class must be in a module that the simulator's process can import, so not in a test."""

    name: str

    @abstractmethod
    async def run(self, bench: Bench) -> None: ...


def run_scripts(block: Block, scripts: Sequence[Script], **options: Any) -> list[CaseResult]:
    """Runs each script from reset. The options are those of `run_scripts_on`."""
    return run_scripts_on(export(block, block.label), block, scripts, **options)


def run_scripts_on(
    rtl: Rtl, block: Block, cases: Sequence[Script], *, scrambles: bool = False, **options: Any
) -> list[CaseResult]:
    """`rtl` has all the ports of the `block`. The other options are those of `run_bench`.

    If it `scrambles`, every register gets a random value before each script's reset, as if the block had powered up.
    """
    ports, members = deque(port for port in rtl.top.ports if port.name not in ("clk", "rst")), {}
    for path, member, value in block.signature.flatten(block):
        own: list[Port] = []
        while sum(port.width for port in own) < len(Value.cast(value)):
            own.append(ports.popleft())
        members[".".join(map(str, path))] = Member(member.shape, member.flow == wiring.In, own)
    plan = {"cases": [{"name": script.name} for script in cases], "scrambled": registers_of(rtl) if scrambles else []}
    files = {SCRIPTS_FILE: pickle.dumps((members, cases))}
    return run_bench(with_open_registers(rtl) if scrambles else rtl, "core.entry", plan, files, **options)


def failures(results: Iterable[CaseResult]) -> list[str]:
    return [f"{result.name}: {result.failure}" for result in results if not result.passed]


def expect_equal(what: str, got: Any, expected: Any) -> None:
    """Names the first place in which two arrays differ."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise BenchError(f"{what} has the shape {got.shape}, expected {expected.shape}")
    if len(places := np.argwhere(got != expected)):
        place = tuple(places[0])
        raise BenchError(f"{what}{''.join(f'[{at}]' for at in place)} is {got[place]}, expected {expected[place]}")
