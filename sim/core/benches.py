"""What the benches of the core's blocks share.

A `Script` is one case. `run_scripts` pickles it into the simulator's process, where it gets a `Bench`, puts a `Part`
on each port, runs the clock, and raises `BenchError` for what is wrong.
"""

import dataclasses
import pickle
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from amaranth import Shape, Value
from amaranth.lib import data, wiring
from cocotb.triggers import Timer

from ...hw.core.instructions import ROW, Instruction
from ...hw.formats.blocks import Ints
from ...hw.rtl import Port
from ...models.exact.core.storage import Values
from ...rtl_gen.common.block import Block
from ...rtl_gen.verilog.export import export
from ..case import CaseResult
from ..drivers import BenchError, half_cycle, read_port
from ..runner import run_bench

SCRIPTS_FILE = "scripts.pickle"
# Long enough for any stray beat to leave the deepest pipeline.
QUIET_CYCLES = 16


def pack(shape: Any, value: Any) -> int:
    """A record is a mapping or a dataclass, and an array is a sequence. An integer stands for the bits of either."""
    if isinstance(value, int | np.integer | np.bool_):
        return int(value) % (1 << Shape.cast(shape).width)
    if isinstance(shape, data.ArrayLayout):
        element, bits = shape.elem_shape, Shape.cast(shape.elem_shape).width
        return sum(pack(element, value[at]) << at * bits for at in range(shape.length))
    fields = value if isinstance(value, Mapping) else vars(value)
    return sum(pack(field.shape, fields[name]) << field.offset for name, field in shape)


def unpack(shape: Any, bits: int) -> Any:
    """Undoes `pack`, giving dictionaries, lists and integers."""
    if isinstance(shape, data.ArrayLayout):
        element, width = shape.elem_shape, Shape.cast(shape.elem_shape).width
        return [unpack(element, bits >> at * width) for at in range(shape.length)]
    if isinstance(shape, data.Layout):
        return {name: unpack(field.shape, bits >> field.offset) for name, field in shape}
    plain = Shape.cast(shape)
    bits %= 1 << plain.width
    return bits - (bits >> plain.width - 1 << plain.width) if plain.signed else bits


class Member(NamedTuple):
    """One signal of a block's interface, and the Verilog ports that hold its bits, lowest first."""

    shape: Any
    is_input: bool
    ports: list[Port]


class Pin:
    def __init__(self, dut: Any, member: Member, random: Random) -> None:
        self.shape, self.is_input, self._random = member.shape, member.is_input, random
        self._handles = [(dut[port.name], port) for port in member.ports]
        self._driven: int | None = None

    def set(self, value: Any) -> None:
        bits = pack(self.shape, value)
        if bits != self._driven:
            self._driven = bits
            for handle, port in self._handles:
                handle.value, bits = bits % (1 << port.width), bits >> port.width

    def set_noise(self) -> None:
        self.set(self._random.getrandbits(Shape.cast(self.shape).width))

    def bits(self) -> int:
        bits = 0
        for handle, port in reversed(self._handles):
            bits = bits << port.width | read_port(handle, port.name)
        return bits

    def get(self) -> Any:
        return unpack(self.shape, self.bits())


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
        for level in (0, 1):
            await half_cycle(self._dut, level, self._period_ps)
        for reset in resets:
            reset.value = 0
        self.cycle = 0

    async def step(self, parts: Sequence[Part]) -> bool:
        """Runs one cycle, and returns whether anything moved."""
        for part in parts:
            part.drive()
        await half_cycle(self._dut, 0, self._period_ps)
        if reacting := [part for part in parts if type(part).react is not Part.react]:
            for part in reacting:
                part.react()
            await Timer(1, "ps")
        moves = sum(part.sample() for part in parts)
        await half_cycle(self._dut, 1, self._period_ps)
        self.cycle, self.moves = self.cycle + 1, self.moves + moves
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
    """Runs each script from reset. The options are those of `run_bench`."""
    rtl = export(block, block.label)
    ports, members = deque(port for port in rtl.top.ports if port.name not in ("clk", "rst")), {}
    for path, member, value in block.signature.flatten(block):
        own: list[Port] = []
        while sum(port.width for port in own) < len(Value.cast(value)):
            own.append(ports.popleft())
        members[".".join(map(str, path))] = Member(member.shape, member.flow == wiring.In, own)
    plan = {"cases": [{"name": script.name} for script in scripts]}
    return run_bench(rtl, "core.entry", plan, {SCRIPTS_FILE: pickle.dumps((members, scripts))}, **options)


def failures(results: Iterable[CaseResult]) -> list[str]:
    return [f"{result.name}: {result.failure}" for result in results if not result.passed]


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


def expect_equal(what: str, got: Any, expected: Any) -> None:
    """Names the first place in which two arrays differ."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise BenchError(f"{what} has the shape {got.shape}, expected {expected.shape}")
    if len(places := np.argwhere(got != expected)):
        place = tuple(places[0])
        raise BenchError(f"{what}{''.join(f'[{at}]' for at in place)} is {got[place]}, expected {expected[place]}")
