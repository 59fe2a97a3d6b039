"""The cocotb bench of a chip on AXI, between cocotbext-axi's models. It runs inside the simulator."""

import json
import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from ...hw.axi import PAGE_BITS
from ...hw.core.registers import IDENTITY, OFFSETS, REGISTER_BITS, REGISTERS, Control, Interrupt, Status
from ..case import BenchError
from ..drivers import read_port, record_result
from .memory import RESET_CYCLES
from .watched import WatchedMemory

QUIET_CYCLES = 40
PAUSE_CHANCES = (0.1, 0.3, 0.6)
# A read fails this late, so that other bursts are open.
READS_BEFORE_FAULT = 60
SENT = {"m_axi_ar": ("addr", "len"), "m_axi_aw": ("addr", "len"), "m_axi_w": ("data", "strb", "last")}
SENT |= {"s_axil_r": ("data", "resp"), "s_axil_b": ("resp",)}
CHANNELS = (*SENT, "m_axi_r", "m_axi_b")

PLAN = json.loads(Path("plan.json").read_text())
BEAT_BYTES, PAGE = PLAN["port_bytes"], 1 << PAGE_BITS

# cocotbext-axi logs every burst, and uses names that cocotb 2 has deprecated.
logging.disable(logging.WARNING)
warnings.simplefilter("ignore", DeprecationWarning)


class Target:
    """What the subordinate model serves. It answers SLVERR to whatever raises, so a failed check is also kept."""

    def __init__(self, run: dict[str, Any], base: int) -> None:
        self.memory, self.base, self.fault = WatchedMemory(run, BEAT_BYTES), base, run["fault"]
        self.failure: BenchError | None = None
        self._reads = 0

    async def read(self, address: int, length: int) -> bytes:
        self._reads += 1
        if self.fault == Status.READ_ERROR and self._reads == READS_BEFORE_FAULT:
            raise OSError("a planted fault")
        return self._checked(self.memory.read, address)

    async def write(self, address: int, data: bytes) -> None:
        if self.fault == Status.WRITE_ERROR:
            self.fault = None
            raise OSError("a planted fault")
        self._checked(self.memory.write, address, data)

    def _checked(self, access: Any, address: int, *data: bytes) -> Any:
        try:
            return access(address - self.base, *data)
        except BenchError as error:
            self.failure = self.failure or error
            raise


class Bench:
    def __init__(self, dut: Any, case: dict[str, Any]) -> None:
        self.dut, self.case, self.random = dut, case, Random(f"{PLAN['seed']} {case['name']}")
        self.cycle = self.started = self.quiet = self.writes = 0
        self.moved, self.asked = Counter[str](), Counter[str]()
        self.target: Target | None = None
        self.failure: BenchError | None = None
        clocking = {"clock": dut.clk, "reset": dut.rst_n, "reset_active_level": False}
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), **clocking)
        self.subordinate: Any = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), **clocking)
        for model in (self.host, self.subordinate):
            for half, names in ((model.write_if, ("aw", "w", "b")), (model.read_if, ("ar", "r"))):
                for name in names:
                    getattr(half, f"{name}_channel").set_pause_generator(self._pauses())

    def _pauses(self) -> Iterator[bool]:
        while True:
            chance = self.random.choice(PAUSE_CHANCES)
            yield from (self.random.random() < chance for _ in range(200))

    async def run(self) -> None:
        self.dut.rst_n.value = 0
        period = PLAN["period_ps"]
        Clock(self.dut.clk, period, "ps", period_high=period // 2).start(start_high=False)
        await self._reset()
        cocotb.start_soon(self._watch())
        await self._expect(identity=IDENTITY, status=0, interrupt=0, interrupt_enable=0, base=0, cycles=0)
        if self.case["interrupted"]:
            target = await self._start(self.case["runs"][0])
            await self._until(lambda: target.memory.last_write is not None)
            await self._reset()
        for run in self.case["runs"]:
            await self._decode(run)
        await self._refuse_bad_bases()
        await self._stay_idle()

    async def _refuse_bad_bases(self) -> None:
        self.asked.clear()
        for base in (1, PAGE // 2, 1 << PLAN["address_bits"], 1 << 63):
            await self._set(base=base, control=Control.START)
            await ClockCycles(self.dut.clk, 4)
            await self._expect(status=Status.BAD_BASE, interrupt=Interrupt.END)
            await self._set(interrupt=Interrupt.END)
        if self.asked:
            raise BenchError("the chip used the memory with a bad base")

    async def _reset(self) -> None:
        self.dut.rst_n.value = 0
        await ClockCycles(self.dut.clk, RESET_CYCLES)
        self.dut.rst_n.value = 1
        await RisingEdge(self.dut.clk)

    async def _start(self, run: dict[str, Any]) -> Target:
        base = PAGE * self.random.randrange(1 << (PLAN["address_bits"] - PAGE_BITS - 1))
        self.target = self.subordinate.read_if.target = self.subordinate.write_if.target = target = Target(run, base)
        self.moved.clear()
        self.asked.clear()
        await self._set(base=base, interrupt_enable=1, control=Control.START)
        self.started, self.quiet = self.cycle, 0
        return target

    async def _decode(self, run: dict[str, Any]) -> None:
        target, fault = await self._start(run), run["fault"]
        if fault == Status.ABORTED:
            # Neither of these may disturb a run.
            await self._set(base=0, control=Control.START)
            await self._expect(status=Status.BUSY)
            await self._until(lambda: self.moved["m_axi_r"] >= READS_BEFORE_FAULT)
            await self._set(control=Control.ABORT)
        last = self.started + run["most_cycles"]
        await self._until(lambda: read_port(self.dut.irq, "irq") or self.cycle > last)
        cycles, moved = self.cycle - self.started, self.moved
        if self.cycle > last:
            raise BenchError(f"hung: no interrupt after {cycles} cycles")
        if any(self.asked[name] != moved[name] for name in ("m_axi_r", "m_axi_w", "m_axi_b")):
            raise BenchError("the chip interrupted with a burst still open")
        await self._expect(status=fault or Status.DONE, interrupt=1, base=target.base)
        await self._expect(read_beats=moved["m_axi_r"], write_beats=moved["m_axi_w"])
        counted, waited = await self._get("cycles"), await self._get("read_wait_cycles")
        # The start's response comes back through pauses, so the bench knows the length only roughly.
        if abs(counted - cycles) > QUIET_CYCLES or not 0 < waited < counted:
            raise BenchError(f"the counters give {counted} cycles, {waited} of them waiting, for a run of {cycles}")
        if not fault:
            target.memory.check_end(await self._get("answer"))
            await self._expect(positions=run["positions"])
        elif target.memory.last_write == target.memory.status_address:
            raise BenchError("a status was written after a fault")
        for silencing in ({"interrupt_enable": 0}, {"interrupt": 1, "interrupt_enable": 1}):
            await self._set(**silencing)
            await self._stay_idle(2)

    async def _stay_idle(self, cycles: int = QUIET_CYCLES) -> None:
        await ClockCycles(self.dut.clk, 2)
        for _ in range(cycles):
            await RisingEdge(self.dut.clk)
            for port in ("irq", "m_axi_arvalid", "m_axi_awvalid", "m_axi_wvalid"):
                if read_port(self.dut[port], port):
                    raise BenchError(f"{port} is high, although the chip should be idle")

    async def _until(self, condition: Any) -> None:
        while True:
            await RisingEdge(self.dut.clk)
            if failure := self.failure or (self.target and self.target.failure):
                raise failure
            if condition():
                return
            if self.quiet > PLAN["patience"]:
                raise BenchError(f"hung: nothing moved for {self.quiet} cycles")

    async def _finish(self, transfer: Any) -> Any:
        task, self.quiet = cocotb.start_soon(transfer), 0
        await self._until(task.done)
        return task.result()

    async def _set(self, **values: int) -> None:
        """In two pieces, so that the strobes are needed."""
        for name, value in values.items():
            data = int(value).to_bytes(REGISTERS[name].words * REGISTER_BITS // 8, "little")
            for start, end in ((2, len(data)), (0, 2)):
                await self._finish(self.host.write(OFFSETS[name] + start, data[start:end]))

    async def _get(self, name: str) -> int:
        reply = await self._finish(self.host.read(OFFSETS[name], REGISTERS[name].words * REGISTER_BITS // 8))
        return int.from_bytes(reply.data, "little")

    async def _expect(self, **values: int) -> None:
        for name, value in values.items():
            if (got := await self._get(name)) != value:
                raise BenchError(f"the {name} register is 0x{got:X}, expected 0x{value:X}")

    async def _watch(self) -> None:
        waiting: dict[str, list[int]] = {}
        while not self.failure:
            await RisingEdge(self.dut.clk)
            self.cycle, self.quiet = self.cycle + 1, self.quiet + 1
            try:
                for name in CHANNELS:
                    self._check(name, waiting)
            except BenchError as error:
                self.failure = error

    def _check(self, name: str, waiting: dict[str, list[int]]) -> None:
        def read(part: str) -> int:
            return read_port(self.dut[name + part], name + part)

        valid, held = read("valid"), waiting.pop(name, None)
        if not (valid or held):
            return
        if not self.dut.rst_n.value:
            if valid and name in SENT:
                raise BenchError(f"{name}valid is high in a reset")
            return
        payload = [read(part) for part in SENT.get(name, ())] if valid else []
        if held and held != payload:
            raise BenchError(f"{name} changed before it was accepted")
        if not read("ready"):
            waiting[name] = payload
            return
        self.moved[name] += 1
        self.writes, self.quiet = self.writes + (name == "m_axi_w"), 0
        if name in ("m_axi_ar", "m_axi_aw"):
            address, beats = payload[0], payload[1] + 1
            if address % PAGE + beats * BEAT_BYTES > PAGE:
                raise BenchError(f"the burst of {beats} beats at 0x{address:X} crosses a 4 KB boundary")
            self.asked.update({"m_axi_r": beats} if name == "m_axi_ar" else {"m_axi_w": beats, "m_axi_b": 1})


@cocotb.test()
@cocotb.parametrize(index=range(len(PLAN["cases"])))
async def run_case(dut: Any, index: int) -> None:
    bench = Bench(dut, PLAN["cases"][index])
    await record_result(bench.case["name"], bench.run(), lambda: (bench.cycle, bench.writes))
