"""Logic that is described once, as steps, and whose registers a `Schedule` places."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import Any, TypeVar

from amaranth import Cat, Const, Module, Signal, Value, signed, unsigned
from amaranth.lib.wiring import In, Member

from ...hw.units.stages import HEAT_SIZE, Schedule
from .apart import add_apart, apart, results_apart
from .arithmetic import is_plain
from .block import Block, named, place, register
from .heap import BitHeap
from .scaling import largest

AnyStagedBlock = TypeVar("AnyStagedBlock", bound="StagedBlock")


class Stages:
    """A place in a schedule, and the values that travel along it. `enables` loads each stage's registers.

    `stages[name] = value` makes a value in the present step. `stages[name]` reads it in a later one, through as many
    registers as lie between.
    """

    def __init__(self, m: Module, schedule: Schedule, enables: Value | Sequence[Value]) -> None:
        self.m, self.schedule, self.enables = m, schedule, enables
        self.step = schedule.steps[0]
        self._values: dict[str, dict[int, Value]] = {}
        self._loops: dict[str, Signal] = {}

    @staticmethod
    def always(schedule: Schedule) -> list[Value]:
        """The enables of stages that nothing stalls."""
        return [Const(1)] * len(schedule.cuts)

    def enable(self, step: str | None = None) -> Value:
        """High in the cycles in which a step, by default the present one, is done."""
        return self.enables[self.schedule.stage_of(step or self.step)]

    def enter(self, step: str, *heaps: BitHeap) -> None:
        """Moves to a step, and takes the heaps along."""
        for heap in heaps:
            if self.schedule.registers(self.step, step):
                heap.pass_through(partial(self.carry, heap.name, made=self.step, used=step))
        self.step = step

    def __setitem__(self, name: str, value: Any) -> None:
        stage = self.schedule.stage_of(self.step)
        value = value if isinstance(value, Signal) else named(self.m, name, value)
        self._values[name] = {stage: value}
        if (loop := self._loops.pop(name, None)) is not None:
            with self.m.If(self.enables[stage] if self.schedule.stalls else 1):
                self.m.d.sync += loop.eq(value)
            self._values[name][stage + 1] = loop

    def __getitem__(self, name: str) -> Value:
        return self.in_stage(name, self.schedule.stage_of(self.step))

    def make(self, **values: Any) -> None:
        for name, value in values.items():
            self[name] = value

    def at(self, step: str, name: str) -> Value:
        """A value as another step sees it."""
        return self.in_stage(name, self.schedule.stage_of(step))

    def registered(self, name: str) -> Value:
        """A value in the register that ends the present stage."""
        return self.in_stage(name, self.schedule.stage_of(self.step) + 1)

    def result(self, name: str) -> Value:
        """A value of the last step, as it leaves the pipeline."""
        return self.registered(name) if self.step in self.schedule.cuts else self[name]

    def previous(self, name: str, bits: int, *, is_signed: bool = False) -> Signal:
        """Returns what the present step made as `name` the last time. Making `name` again then closes the loop."""
        shape = signed(bits) if is_signed else unsigned(bits)
        self._loops[name] = Signal(shape, name=f"kept_{name}", reset_less=True)
        return self._loops[name]

    def in_stage(self, name: str, stage: int) -> Value:
        held = self._values[name]
        if stage < min(held):
            raise ValueError(f"{name} is read {min(held) - stage} stages before it is made")
        for earlier in range(max(held), stage):
            held[earlier + 1] = self._register(name, held[earlier], earlier)
        return held[stage]

    def _register(self, name: str, value: Value, stage: int) -> Signal:
        if self.m.d._depth:  # pyright: ignore
            raise ValueError(f"{name} is first read under a condition, which its register would take for an enable")
        return register(self.m, f"{name}_after_{self.schedule.cuts[stage]}", value, self.enables[stage])

    def carry(self, name: str, value: Value, made: str, used: str) -> Value:
        """Takes a value from the step that makes it to the step that uses it."""
        for stage in self.schedule.registers(made, used):
            value = self._register(name, value, stage)
        return value

    def finish(self, name: str, value: Value, step: str) -> Value:
        """Hands a step's result to the next step."""
        return self.carry(name, value, step, self.schedule.after(step))

    def run(self, step: str, function: Callable[..., Mapping[str, Value]], name: str = "", /, **constants: Any) -> None:
        """Enters a step, calls `function(m, ...)` with the values that its parameters name, and makes what it returns.

        For speed, the function is a module of its own, as with `apart`.
        """
        self.enter(step)
        inputs = {
            each: self[each] for each in list(inspect.signature(function).parameters)[1:] if each not in constants
        }
        self.make(**self._results(name or function.__name__.lstrip("_"), function, inputs | constants))

    def compute(self, name: str, function: Callable[..., Value], /, **arguments: Any) -> Value:
        """`function(m, **arguments)`. For speed, it is a module of its own, as with `apart`."""
        return named(self.m, name, self._results(name, function, arguments)["result"])

    def _results(self, name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Mapping[str, Value]:
        if self.schedule.for_speed:
            return results_apart(self.m, f"{name}_step", function, arguments)
        results = function(self.m, **arguments)
        return results if isinstance(results, Mapping) else {"result": results}

    def total(self, heap: BitHeap, *, is_signed: bool = True) -> Value:
        """Finishes a sum in the present step."""
        if is_plain() or not self.schedule.for_speed:
            return heap.total(is_signed=is_signed)
        heap.place_constant()
        shape = signed(heap.width) if is_signed else unsigned(heap.width)
        return add_apart(self.m, f"{heap.name}_adder", heap.carry_save(), shape)

    def largest(self, name: str, values: Sequence[Value], steps: Sequence[str]) -> Value:
        """A tournament with a round in each step. The winner is for the step after the last."""
        level = list(values)
        for step in steps:
            level = self.heats(name, level, step)
        (winner,) = level
        return winner

    def heats(self, name: str, values: Sequence[Value], step: str, *, is_urgent: bool = False) -> list[Value]:
        """One round of a tournament. The winners are for the next step."""
        heats = [values[first : first + HEAT_SIZE] for first in range(0, len(values), HEAT_SIZE)]
        return [
            self.finish(f"{name}{at}", self.winner(f"{name}_{step}_{at}", each, is_urgent=is_urgent), step)
            for at, each in enumerate(heats)
        ]

    def winner(self, name: str, heat: Sequence[Value], *, is_urgent: bool = False) -> Value:
        """Returns the largest of a few values. If it `is_urgent`, it is laid out for speed whatever the schedule."""
        if len(heat) == 1 or not (self.schedule.for_speed or is_urgent):
            return largest(self.m, name, heat)
        return apart(self.m, name, _largest, heat[0].shape(), **{f"entry{at}": each for at, each in enumerate(heat)})

    def place(self, name: str, block: AnyStagedBlock, part: str = "", /, **inputs: Any) -> AnyStagedBlock:
        """Adds a block that has this schedule, or its `part` of that name, and drives its enables."""
        prefix = f"{part}_" if part else ""
        enables = {f"load_{cut}": self.enable(prefix + cut) for cut in block.schedule.cuts if block.schedule.stalls}
        return place(self.m, name, block, **enables, **inputs)


class StagedBlock(Block):
    """A part of a pipeline. Each of its ports belongs to a step, and `load_STEP` enables the registers after one."""

    def __init__(self, label: str, key: object, schedule: Schedule, ports: Mapping[str, Member]) -> None:
        self.schedule, enables = schedule, {f"load_{cut}": In(1) for cut in schedule.cuts if schedule.stalls}
        super().__init__(label, (key, schedule), enables | dict(ports))

    def stages(self, m: Module, step: str | None = None) -> Stages:
        enables = [getattr(self, f"load_{cut}") for cut in self.schedule.cuts if self.schedule.stalls]
        stages = Stages(m, self.schedule, enables or Stages.always(self.schedule))
        stages.enter(step or stages.step)
        return stages


def _largest(m: Module, **entries: Value) -> Value:
    """The largest of a few numbers, with all pairs compared at once."""
    wins: dict[str, list[Value]] = {name: [] for name in entries}
    for a, b in combinations(entries, 2):
        beats = named(m, f"{a}_beats_{b}", entries[a] > entries[b])
        wins[a].append(beats)
        wins[b].append(~beats)
    return reduce(or_, (each & Cat(wins[name]).all().replicate(len(each)) for name, each in entries.items()))
