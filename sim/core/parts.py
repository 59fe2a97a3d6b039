"""What a bench puts on an engine's ports: the ends of streams, its commands and a scratchpad."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...hw.core.instructions import ROW, Instruction
from ...hw.formats.blocks import Ints
from ...models.exact.core.storage import Values
from ..case import BenchError
from .benches import Bench, Part
from .pins import unpack


class Sender(Part):
    """Offers its `payloads` on a stream, with noise in between. `taken` has the cycle in which each one moved."""

    def __init__(self, bench: Bench, name: str, payloads: Iterable[Any] = (), chance: float = 1) -> None:
        self.bench, self.name, self.payloads, self.chance = bench, name, deque(payloads), chance
        self.taken: list[int] = []
        self._valid, self._ready, self._payload = (bench[f"{name}.{pin}"] for pin in ("valid", "ready", "payload"))
        self._offering, self._shows_noise = False, False

    @property
    def offered(self) -> int:
        return len(self.taken) + self._offering

    def may_offer(self) -> bool:
        return bool(self.payloads) and self.bench.happens(self.chance)

    def drive(self) -> None:
        if self._offering:
            return
        self._offering = self.may_offer()
        self._valid.set(self._offering)
        if self._offering:
            self._payload.set(self.payloads[0])
        elif not self._shows_noise:
            self._payload.set_noise()
        self._shows_noise = not self._offering

    def sample(self) -> bool:
        moves = self._offering and bool(self._ready.bits())
        if moves:
            self.payloads.popleft()
            self.taken.append(self.bench.cycle)
            self._offering = False
        return moves

    @property
    def is_done(self) -> bool:
        return not self.payloads


class Receiver(Part):
    """Hands each payload of a stream to `take`. `taken` has the cycle in which each one moved.

    A payload must stay as it is until it is taken.
    """

    def __init__(self, bench: Bench, name: str, take: Callable[[Any], object], chance: float = 1) -> None:
        self.bench, self.name, self.take, self.chance = bench, name, take, chance
        self.taken: list[int] = []
        self._valid, self._ready, self._payload = (bench[f"{name}.{pin}"] for pin in ("valid", "ready", "payload"))
        self._accepting = False
        self._waiting: int | None = None

    def drive(self) -> None:
        self._accepting = self.bench.happens(self.chance)
        self._ready.set(self._accepting)

    def sample(self) -> bool:
        bits = self._payload.bits() if self._valid.bits() else None
        if self._waiting not in (None, bits):
            raise BenchError(f"{self.name} changed or withdrew beat {len(self.taken)} before it was taken")
        self._waiting = None if self._accepting else bits
        if bits is None or not self._accepting:
            return False
        self.taken.append(self.bench.cycle)
        self.take(unpack(self._payload.shape, bits))
        return True


def command(instruction: Instruction, values: Values, **others: int) -> dict[str, Any]:
    """The payload that the sequencer would queue."""
    fields = {field.name: getattr(instruction, field.name) for field in dataclasses.fields(instruction)}
    return fields | values._asdict() | others


class Commands(Sender):
    """Gives an engine its commands. `finished` has the cycle in which each one finished.

    `on_finished` gets each command's number in that cycle, so list this part after those that take the engine's
    writes. With `one_by_one`, a command waits until the one before has finished. If the engine leads, it is the
    permit that waits, and `permits.taken` has the cycle in which each one moved.
    """

    def __init__(
        self,
        bench: Bench,
        commands: Iterable[Mapping[str, Any]],
        chance: float = 1,
        *,
        one_by_one: bool = False,
        on_finished: Callable[[int], object] = lambda _: None,
    ) -> None:
        super().__init__(bench, "commands", commands, chance)
        self.one_by_one, self.on_finished = one_by_one, on_finished
        self.finished: list[int] = []
        self.permits = _Permits(self) if "permits.valid" in bench else None

    def may_offer(self) -> bool:
        return not (self.permits is None and self.awaits_finish(self)) and super().may_offer()

    def awaits_finish(self, starts: Sender) -> bool:
        return self.one_by_one and len(self.finished) < len(starts.taken)

    def drive(self) -> None:
        super().drive()
        if self.permits:
            self.permits.drive()

    def sample(self) -> bool:
        moves, finishes = super().sample(), bool(self.bench["finished"].bits())
        moves |= bool(self.permits and self.permits.sample())
        if finishes:
            if len(self.finished) >= (self.permits or self).offered:
                raise BenchError("a command finished that was never given")
            self.finished.append(self.bench.cycle)
            self.on_finished(len(self.finished) - 1)
        return moves or finishes

    @property
    def is_done(self) -> bool:
        return not self.payloads and len(self.finished) == len(self.taken)


class _Permits(Sender):
    def __init__(self, commands: Commands) -> None:
        super().__init__(commands.bench, "permits", chance=commands.chance**3)
        self._commands = commands

    def may_offer(self) -> bool:
        if not self.payloads and len(self.taken) < self._commands.offered:
            self.payloads.append(0)
        return not self._commands.awaits_finish(self) and super().may_offer()


class ScratchModel(Part):
    """Serves the named `scratch_read` and `scratch_write` ports from `rows`, which it changes in place.

    Each port is ready with its chance. A read gets the row as it was before the cycle's writes, for one cycle only.
    With `banks`, reads also give way to earlier ports, as in the real scratchpad. If it `bypasses`, a read gets the row
    as those writes leave it.
    """

    def __init__(
        self,
        bench: Bench,
        rows: Ints,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
        *,
        read_chance: float = 1,
        write_chance: float = 1,
        banks: int | None = None,
        bypasses: bool = False,
    ) -> None:
        self.bypasses = bypasses
        self.bench, self.rows, self.reads, self.read_chance, self.banks = bench, rows, reads, read_chance, banks
        self.writers = [Receiver(bench, name, self._write, write_chance) for name in writes]
        self._answers: dict[str, Ints] = {}

    def drive(self) -> None:
        for name in self.reads:
            if name in self._answers:
                self.bench[f"{name}.data"].set(
                    int.from_bytes(self._answers.pop(name).astype("<u4").tobytes(), "little")
                )
            else:
                self.bench[f"{name}.data"].set_noise()
        for writer in self.writers:
            writer.drive()

    def react(self) -> None:
        read_rows: dict[int, int] = {}
        for name in self.reads:
            is_ready = self.bench.happens(self.read_chance)
            if self.bench[f"{name}.valid"].bits():
                address = self._checked(self.bench[f"{name}.address"].bits())
                is_ready &= not self.banks or read_rows.setdefault(address % self.banks, address) == address
                if is_ready:
                    self._answers[name] = self.rows[address] if self.bypasses else self.rows[address].copy()
            self.bench[f"{name}.ready"].set(is_ready)

    def sample(self) -> bool:
        return sum(writer.sample() for writer in self.writers) + len(self._answers) > 0

    def _write(self, payload: Mapping[str, Any]) -> None:
        marked = payload["strobes"] >> np.arange(ROW) & 1 == 1
        np.copyto(self.rows[self._checked(payload["address"])], payload["data"], where=marked)

    def _checked(self, address: int) -> int:
        if address >= len(self.rows):
            raise BenchError(f"row {address} is past the scratchpad's {len(self.rows)}")
        return address
