"""The cocotb bench of a chip. It runs inside the simulator, on the plan in its working folder."""

import json
from collections import deque
from pathlib import Path
from random import Random
from typing import Any

import cocotb

from ...hw.core.chip import START_COMMAND
from ..case import BenchError
from ..drivers import half_cycle, read_port, record_result
from .memory import RESET_CYCLES, MemoryTiming
from .watched import WatchedMemory

QUIET_CYCLES = 40
INPUTS = ("rst_n", "cmd_valid", "cmd_data", "rsp_ready", "mem_req_ready", "mem_rsp_valid", "mem_rsp_rdata")
REQUEST_PORTS = ("mem_req_write", "mem_req_addr", "mem_req_wdata", "mem_req_wstrb")
OUTPUTS = ("cmd_ready", "rsp_valid", "rsp_data", "mem_req_valid", *REQUEST_PORTS, "mem_rsp_ready")

PLAN = json.loads(Path("plan.json").read_text())
BEAT_BYTES = PLAN["port_bytes"]


class Bench:
    def __init__(self, dut: Any, case: dict[str, Any]) -> None:
        self.dut, self.case, self.timing = dut, case, MemoryTiming(**case["timing"])
        self.random = Random(f"{PLAN['seed']} {case['name']}")
        self.cycle = self.writes = 0
        self._ports, self._driven = {name: dut[name] for name in (*INPUTS, *OUTPUTS)}, dict[str, int]()

    async def run(self) -> None:
        await self._reset()
        if self.case["interrupted"]:
            await self._decode(self.case["runs"][0], until_written=True)
            await self._reset()
        for run in self.case["runs"]:
            await self._decode(run)
            if run["reset_after"]:
                # A long reset would flush the pipelines, and so hide a register that has lost its own.
                await self._reset(cycles=1)
        # No command but one starts a run.
        self._drive(cmd_valid=bool(self.case["runs"]), cmd_data=START_COMMAND + 2)
        for _ in range(QUIET_CYCLES):
            await self._edge(0)
            if self._read("mem_req_valid") or self._read("rsp_valid") or not self._read("cmd_ready"):
                raise BenchError("the chip is not idle, although it has no command")
            await self._edge(1)

    async def _reset(self, cycles: int = RESET_CYCLES) -> None:
        self._drive(**dict.fromkeys(INPUTS, 0))
        for _ in range(cycles):
            await self._edge(0)
            await self._edge(1)
        self._drive(rst_n=1)

    async def _decode(self, run: dict[str, Any], *, until_written: bool = False) -> None:
        random, timing, first = self.random, self.timing, self.cycle
        memory = WatchedMemory(run, BEAT_BYTES)
        replies: deque[tuple[int, int]] = deque()
        waiting, quiet, started, answers = None, 0, False, list[int]()
        self._drive(cmd_data=START_COMMAND)
        while not (until_written and memory.last_write is not None) and self.cycle - first != run["reset_after"]:
            accepts, listens = random.randrange(100) >= timing.stall_percent, random.random() < 0.5
            listens &= len(answers) >= self.case["listens_after"]
            replying = bool(replies) and replies[0][0] <= self.cycle
            self._drive(
                cmd_valid=self.case["eager"] or not started,
                rsp_ready=listens,
                mem_req_ready=accepts,
                mem_rsp_valid=replying,
                mem_rsp_rdata=replies[0][1] if replying else random.getrandbits(8 * BEAT_BYTES),
            )
            await self._edge(0)

            if self._read("cmd_ready"):
                if started:
                    raise BenchError("the chip would take a command before it has answered")
                started = True
            request = self._read("mem_req_valid") and [self._read(port) for port in REQUEST_PORTS]
            if waiting and request != waiting:
                raise BenchError("a request changed before it was accepted")
            waiting = None if accepts else request
            if self._read("mem_rsp_ready") and replying:
                replies.popleft()
            if request and accepts:
                self._serve(memory, replies, *request)
            quiet = 0 if request else quiet + 1
            if quiet > run["patience"]:
                raise BenchError(f"hung: no request for {quiet} cycles")
            if self.cycle - first > run["most_cycles"]:
                raise BenchError(f"hung: no answer after {run['most_cycles']} cycles")
            is_valid = self._read("rsp_valid")
            answers += [self._read("rsp_data")] if is_valid else []
            if answers and (not is_valid or answers[0] != answers[-1]):
                raise BenchError("the answer changed before it was accepted")
            await self._edge(1)
            if answers and listens:
                memory.check_end(answers[0])
                if request or replies:
                    raise BenchError("the chip answered with a request still open")
                return

    def _serve(
        self, memory: WatchedMemory, replies: deque[tuple[int, int]], write: int, address: int, data: int, strobes: int
    ) -> None:
        beat = memory.read(address)
        if write:
            memory.write_beat(address, data, strobes)
            self.writes += 1
        else:
            due = self.cycle + self.timing.latency + self.random.randint(0, self.timing.jitter)
            replies.append((due, int.from_bytes(beat, "little")))

    def _drive(self, **values: int) -> None:
        for port, value in values.items():
            if self._driven.get(port) != value:
                self._ports[port].value = self._driven[port] = int(value)

    def _read(self, port: str) -> int:
        return read_port(self._ports[port], port)

    async def _edge(self, level: int) -> None:
        self.cycle += level
        await half_cycle(self.dut, level, PLAN["period_ps"])


@cocotb.test()
@cocotb.parametrize(index=range(len(PLAN["cases"])))
async def run_case(dut: Any, index: int) -> None:
    bench = Bench(dut, PLAN["cases"][index])
    await record_result(bench.case["name"], bench.run(), lambda: (bench.cycle, bench.writes))
