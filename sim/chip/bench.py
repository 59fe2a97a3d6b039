"""The cocotb bench of a chip. It runs inside the simulator, on the plan in its working folder."""

import json
from collections import deque
from pathlib import Path
from random import Random
from typing import Any

import cocotb

from ...hw.chip import START_COMMAND
from ...models.network.nano_image import HEADER_WORDS, describe_address
from ..drivers import BenchError, half_cycle, record_result
from .memory import RESET_CYCLES, MemoryTiming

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
        memory, expected = bytearray(Path(run["image"]).read_bytes()), Path(run["expected"]).read_bytes()
        replies: deque[tuple[int, int]] = deque()
        waiting, last_write, quiet, started = None, None, 0, False
        dut.cmd_data.value = START_COMMAND
        while not (until_written and last_write is not None):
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
                if address % BEAT_BYTES or address >= len(memory):
                    raise BenchError(f"the chip used the bad address {address}")
                if write:
                    last_write = self._write(memory, expected, range(*run["rewritten"]), address, data, strobes)
                else:
                    due = self.cycle + timing.latency + random.randint(0, timing.jitter)
                    replies.append((due, int.from_bytes(memory[address : address + BEAT_BYTES], "little")))
            quiet = 0 if request else quiet + 1
            if quiet > PLAN["patience"]:
                raise BenchError(f"hung: no request for {quiet} cycles")
            answer = self._read("rsp_data") if self._read("rsp_valid") else None
            await self._edge(1)
            if answer is not None and listens:
                self._check_end(run, answer, memory, expected, last_write)
                if request or replies:
                    raise BenchError("the chip answered with a request still open")
                return

    def _write(
        self, memory: bytearray, expected: bytes, rewritten: range, address: int, data: int, strobes: int
    ) -> int:
        """Returns the address of the first byte written."""
        places = [address + at for at in range(BEAT_BYTES) if strobes >> at & 1]
        for place in places:
            byte = data >> 8 * (place - address) & 255
            if place >= len(memory) or (byte != expected[place] and place not in rewritten):
                raise BenchError(f"{describe_address(expected, place)} differs from the exact model's")
            memory[place] = byte
        self.writes += 1
        return min(places, default=address)

    def _check_end(
        self, run: dict[str, Any], answer: int, memory: bytearray, expected: bytes, last: int | None
    ) -> None:
        if answer != run["answer"]:
            raise BenchError(f"the answer is 0x{answer:X}, expected 0x{run['answer']:X}")
        if memory != expected:
            place = next(at for at, (got, wanted) in enumerate(zip(memory, expected, strict=True)) if got != wanted)
            raise BenchError(f"{describe_address(expected, place)} was never written")
        if last not in (None, int.from_bytes(memory[4 * HEADER_WORDS.index("status_address") :][:4], "little")):
            raise BenchError("the status was not the last write")

    def _read(self, port: str) -> int:
        try:
            return int(str(self.dut[port].value), 2)
        except ValueError:
            raise BenchError(f"{port} is X or Z") from None

    async def _edge(self, level: int) -> None:
        self.cycle += level
        await half_cycle(self.dut, level, PLAN["period_ps"])


@cocotb.test()
@cocotb.parametrize(index=range(len(PLAN["cases"])))
async def run_case(dut: Any, index: int) -> None:
    bench = Bench(dut, PLAN["cases"][index])
    await record_result(bench.case["name"], bench.run(), lambda: (bench.cycle, bench.writes))
