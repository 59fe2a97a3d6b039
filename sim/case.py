"""What a bench is told to do, and what it reports. Both cross into the simulator's process as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..hw.streams import Field, Stream

Beat = dict[str, str]


class BenchError(AssertionError):
    """The design did something wrong."""


@dataclass(frozen=True)
class Pace:
    """The chance, in each cycle, that an idle input offers its next beat and that an output is accepted."""

    offer: float
    accept: float


FULL_RATE = Pace(1.0, 1.0)
RANDOM_STALLS = Pace(0.6, 0.5)
SLOW_PRODUCER = Pace(0.3, 1.0)
SLOW_CONSUMER = Pace(1.0, 0.1)
BACK_PRESSURE = Pace(1.0, 0.5)


@dataclass
class Case:
    """Beats to send and beats to expect, by stream, starting from reset.

    `cycles` is the exact length that the run must have. With `interrupt_after`, the traffic first runs for that
    many cycles and is cut off by a reset. A run in which nothing moves for `patience` cycles has hung.
    """

    name: str
    pace: Pace = RANDOM_STALLS
    beats: dict[str, list[Beat]] = field(default_factory=dict)
    cycles: int | None = None
    interrupt_after: int = 0
    patience: int = 1000

    def add(self, stream: Stream, values: Mapping[str, Any]) -> None:
        """Appends a beat. Values that the stream has no field for are left out."""
        beat = {each.name: f"{pack(each, values[each.name]):x}" for each in stream.fields}
        self.beats.setdefault(stream.name, []).append(beat)

    def restarts(self, cycles: Iterable[int]) -> Iterator["Case"]:
        """Copies that a reset cuts off after each of these times. No one moment has every control register set."""
        for number, count in enumerate(cycles, start=1):
            yield replace(self, name=f"{self.name}_{number}", interrupt_after=count)


@dataclass(frozen=True)
class CaseResult:
    """One bench run. `failure` names the first thing that went wrong."""

    name: str
    passed: bool
    cycles: int
    beats_checked: int
    failure: str | None = None


def pack(form: Field, values: Any) -> int:
    elements = np.broadcast_to(np.asarray(values, np.int64), form.shape).ravel()
    bits = (elements[:, None] >> np.arange(form.bits) & 1).astype(np.uint8)
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def describe_difference(form: Field, got: int, expected: int) -> str:
    """Names the first element in which two packed values differ."""
    difference = got ^ expected
    index = ((difference & -difference).bit_length() - 1) // form.bits

    def element(packed: int) -> int:
        value = packed >> (index * form.bits) & ((1 << form.bits) - 1)
        return value - (1 << form.bits) if form.signed and value >> (form.bits - 1) else value

    place = "".join(f"[{at}]" for at in np.unravel_index(index, form.shape)) if form.shape else ""
    return f"{form.name}{place} is {element(got)}, expected {element(expected)}"
