"""The cocotb bench of a chip. It runs inside the simulator, on the plan in its working folder."""

import json
from collections import deque
from pathlib import Path
from random import Random
from typing import Any

import cocotb

from ...hw.core.chip import START_COMMAND
from ..drivers import BenchError, half_cycle, read_port, record_result
from .memory import RESET_CYCLES, MemoryTiming
from .watched import WatchedMemory

QUIET_CYCLES = 40
REQUEST_FIELDS = ("write", "addr", "wdata", "wstrb")

PLAN = json.loads(Path("plan.json").read_text())
BEAT_BYTES = PLAN["port_bytes"]


class Bench:
    def __init__(self, dut: Any, case: dict[str, Any]) -> None:
        self.dut, self.case, self.timing = dut, case, MemoryTiming(**case["timing"])
        self.random = Random(f"{PLAN['seed']} {case['name']}")
        self.cycle = self.writes = 0

    async def run(self) -> None:
        await self._reset()
        if self.case["interrupted"]:
            await self._decode(self.case["runs"][0], until_written=True)
            await self._reset()
        for run in self.case["runs"]:
            await self._decode(run)
        # No command but one starts a run.
        self.dut.cmd_valid.value, self.dut.cmd_data.value = bool(self.case["runs"]), START_COMMAND + 2
        for _ in range(QUIET_CYCLES):
            await self._edge(0)
            if self._read("mem_req_valid") or self._read("rsp_valid") or not self._read("cmd_ready"):
                raise BenchError("the chip is not idle, although it has no command")
            await self._edge(1)

    async def _reset(self) -> None:
        for port in ("rst_n", "cmd_valid", "cmd_data", "rsp_ready", "mem_req_ready", "mem_rsp_valid", "mem_rsp_rdata"):
            self.dut[port].value = 0
        for _ in range(RESET_CYCLES):
            await self._edge(0)
            await self._edge(1)
        self.dut.rst_n.value = 1

    async def _decode(self, run: dict[str, Any], *, until_written: bool = False) -> None:
        dut, random, timing = self.dut, self.random, self.timing
        memory = WatchedMemory(run, BEAT_BYTES)
        replies: deque[tuple[int, int]] = deque()
        waiting, quiet, started = None, 0, False
        dut.cmd_data.value = START_COMMAND
        while not (until_written and memory.last_write is not None):
            accepts, listens = random.randrange(100) >= timing.stall_percent, random.random() < 0.5
            replying = bool(replies) and replies[0][0] <= self.cycle
            dut.cmd_valid.value, dut.rsp_ready.value = not started, listens
            dut.mem_req_ready.value, dut.mem_rsp_valid.value = accepts, replying
            dut.mem_rsp_rdata.value = replies[0][1] if replying else random.getrandbits(8 * BEAT_BYTES)
            await self._edge(0)

            started = started or bool(self._read("cmd_ready"))
            request = self._read("mem_req_valid") and [self._read(f"mem_req_{part}") for part in REQUEST_FIELDS]
            if waiting and request != waiting:
                raise BenchError("a request changed before it was accepted")
            waiting = None if accepts else request
            if self._read("mem_rsp_ready") and replying:
                replies.popleft()
            if request and accepts:
                write, address, data, strobes = request
                beat = memory.read(address)
                if write:
                    memory.write_beat(address, data, strobes)
                    self.writes += 1
                else:
                    due = self.cycle + timing.latency + random.randint(0, timing.jitter)
                    replies.append((due, int.from_bytes(beat, "little")))
            quiet = 0 if request else quiet + 1
            if quiet > PLAN["patience"]:
                raise BenchError(f"hung: no request for {quiet} cycles")
            answer = self._read("rsp_data") if self._read("rsp_valid") else None
            await self._edge(1)
            if answer is not None and listens:
                memory.check_end(answer)
                if request or replies:
                    raise BenchError("the chip answered with a request still open")
                return

    def _read(self, port: str) -> int:
        return read_port(self.dut[port], port)

    async def _edge(self, level: int) -> None:
        self.cycle += level
        await half_cycle(self.dut, level, PLAN["period_ps"])


@cocotb.test()
@cocotb.parametrize(index=range(len(PLAN["cases"])))
async def run_case(dut: Any, index: int) -> None:
    bench = Bench(dut, PLAN["cases"][index])
    await record_result(bench.case["name"], bench.run(), lambda: (bench.cycle, bench.writes))
