"""The cocotb bench of every stream unit. It runs inside the simulator, on the plan in its working folder."""

import json
from pathlib import Path
from random import Random
from typing import Any

import cocotb

from ..hw.streams import Field, Stream
from .case import BenchError, Case, Pace
from .drivers import Driver, Sink, Source, half_cycle, record_result

# Long enough for any stray beat to leave the deepest pipeline.
QUIET_CYCLES = 16

PLAN = json.loads(Path("plan.json").read_text())
STREAMS = [Stream(**{**each, "fields": tuple(Field(**field) for field in each["fields"])}) for each in PLAN["streams"]]


class Bench:
    def __init__(self, dut: Any, case: Case) -> None:
        self.dut, self.case = dut, case
        self.random = Random(f"{PLAN['seed']} {case.name}")
        self.drivers: list[Driver] = []
        self.cycle = 0

    async def run(self) -> None:
        if self.case.interrupt_after:
            await self._reset()
            for _ in range(self.case.interrupt_after):
                await self._step()
        await self._reset()
        idle = 0
        while not all(driver.finished for driver in self.drivers):
            idle = 0 if await self._step() else idle + 1
            if idle > self.case.patience:
                waiting = ", ".join(f"{d.stream.name} beat {d.moved}" for d in self.drivers if not d.finished)
                raise BenchError(f"hung: nothing moved for {idle} cycles, waiting for {waiting}")
        length = self.cycle
        for _ in range(QUIET_CYCLES):
            await self._step(drive=bool(self.case.beats))
        self.cycle = length
        if self.case.cycles not in (None, length):
            raise BenchError(f"took {length} cycles, expected {self.case.cycles}")

    async def _reset(self) -> None:
        ends = {"in": Source, "out": Sink}
        self.drivers = [
            ends[stream.direction](self.dut, stream, self.case.beats.get(stream.name, []), self.case.pace, self.random)
            for stream in STREAMS
        ]
        for driver in self.drivers:
            driver.hold_low()
        reset, active = (self.dut.rst_n, 0) if STREAMS[0].bus == "axi" else (self.dut.rst, 1)
        reset.value = active
        await self._half_cycle(0)
        await self._half_cycle(1)
        reset.value = 1 - active
        self.cycle = 0

    async def _step(self, *, drive: bool = True) -> bool:
        for driver in self.drivers if drive else ():
            driver.drive()
        await self._half_cycle(0)
        moves = [driver.sample() for driver in self.drivers]
        await self._half_cycle(1)
        self.cycle += 1
        return any(moves)

    async def _half_cycle(self, level: int) -> None:
        await half_cycle(self.dut, level, PLAN["period_ps"])

    def counts(self) -> tuple[int, int]:
        return self.cycle, sum(driver.moved for driver in self.drivers if isinstance(driver, Sink))


@cocotb.test()
@cocotb.parametrize(index=range(len(PLAN["cases"])))
async def run_case(dut: Any, index: int) -> None:
    entry = PLAN["cases"][index]
    bench = Bench(dut, Case(**{**entry, "pace": Pace(**entry["pace"])}))
    await record_result(bench.case.name, bench.run(), bench.counts)
