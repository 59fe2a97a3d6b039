"""What benches are made of: the clock, the record of a case, and the two ends of a valid/ready stream."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Any

import cocotb
from cocotb.triggers import Timer

from ..hw.axi import data_offsets, packed
from ..hw.streams import Field, Stream
from .case import Beat, BenchError, CaseResult, Pace, describe_difference
from .waves import CASE_NAME_BYTES, CASE_SIGNAL


async def half_cycle(dut: Any, level: int, period_ps: int) -> None:
    dut.clk.value = level
    # Whole picoseconds, split unevenly if need be: a period such as 300 MHz's has no exact half.
    await Timer((period_ps + level) // 2, "ps")


def read_port(port: Any, name: str) -> int:
    try:
        return int(str(port.value), 2)
    except ValueError:
        raise BenchError(f"{name} is X or Z") from None


async def record_result(name: str, running: Awaitable[None], counts: Callable[[], tuple[int, int]]) -> None:
    """`counts` gives the cycles so far, and the beats checked."""
    failure = None
    if (shown := getattr(cocotb.top, CASE_SIGNAL, None)) is not None:
        shown.value = int.from_bytes(name.encode()[:CASE_NAME_BYTES])
    try:
        await running
    except BenchError as error:
        failure = f"cycle {counts()[0]}: {error}"
    with Path("results.jsonl").open("a") as file:
        print(json.dumps(asdict(CaseResult(name, failure is None, *counts(), failure))), file=file)
    assert failure is None, failure


class Driver(ABC):
    def __init__(self, dut: Any, stream: Stream, beats: list[Beat], pace: Pace, random: Random) -> None:
        self.stream, self.beats, self.pace, self.random = stream, beats, pace, random
        is_packed = stream.bus == "axi"
        self.ports = {part: dut[port] for part, port in (packed(stream) if is_packed else stream).port_names.items()}
        self.offsets = data_offsets(stream) if is_packed else {}
        self.moved = 0

    @property
    def finished(self) -> bool:
        return self.moved == len(self.beats)

    @abstractmethod
    def hold_low(self) -> None:
        """Sets all that this end drives to zero."""

    @abstractmethod
    def drive(self) -> None:
        """Sets inputs, half a cycle before the clock edge."""

    @abstractmethod
    def sample(self) -> bool:
        """Looks at outputs just before the edge. Returns whether a beat moves."""

    def _read(self, name: str) -> int:
        return read_port(self.ports[name], f"{self.stream.name} beat {self.moved}: {name}")


class Source(Driver):
    """Offers beats, and puts noise on the payload in between, which the design must ignore."""

    _offering = False
    _showing_noise = True

    def hold_low(self) -> None:
        for name, port in self.ports.items():
            if name != "ready":
                port.value = 0

    def drive(self) -> None:
        if self._offering:
            return
        self._offering = not self.finished and self.random.random() < self.pace.offer
        self.ports["valid"].value = int(self._offering)
        if self._offering or not self._showing_noise:
            values = {
                field.name: int(self.beats[self.moved][field.name], 16)
                if self._offering
                else self.random.getrandbits(field.width)
                for field in self.stream.fields
            }
            if self.offsets:
                values["data"] = sum(values.pop(name) << low for name, low in self.offsets.items())
            for name, value in values.items():
                self.ports[name].value = value
        self._showing_noise = not self._offering

    def sample(self) -> bool:
        moves = bool(self._read("ready")) and self._offering
        if moves:
            self.moved += 1
            self._offering = False
        return moves


class Sink(Driver):
    """Checks a beat in every cycle that it is offered, so a payload that changes while it waits is caught."""

    _accepting = False
    _waiting = False

    def hold_low(self) -> None:
        self.ports["ready"].value = 0

    def drive(self) -> None:
        # A slow consumer also waits for valid, which a design must not make depend on ready.
        patient = self.pace.accept < 0.5 and not self._waiting
        self._accepting = not patient and self.random.random() < self.pace.accept
        self.ports["ready"].value = int(self._accepting)

    def sample(self) -> bool:
        where = f"{self.stream.name} beat {self.moved}"
        if not self._read("valid"):
            if self._waiting:
                raise BenchError(f"{where}: valid fell before the beat was accepted")
            return False
        if self.finished:
            raise BenchError(f"{where}: only {len(self.beats)} beats were expected")
        for field in self.stream.fields:
            got, expected = self._field(field), int(self.beats[self.moved][field.name], 16)
            if got != expected:
                raise BenchError(f"{where}: {describe_difference(field, got, expected)}")
        self._waiting = not self._accepting
        self.moved += self._accepting
        return self._accepting

    def _field(self, field: Field) -> int:
        low = self.offsets.get(field.name)
        return self._read(field.name) if low is None else self._read("data") >> low & (1 << field.width) - 1
