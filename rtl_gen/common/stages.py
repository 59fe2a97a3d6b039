"""Helpers for logic whose registers a `Schedule` places."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib.wiring import In, Out

from ...hw.units.stages import HEAT_SIZE, Schedule
from .block import Block, named, place, register
from .heap import BitHeap


@dataclass(frozen=True)
class Stages:
    """`enables` has a bit for each stage's register."""

    m: Module
    schedule: Schedule
    enables: Value

    def carry(self, name: str, value: Value, made: str, used: str) -> Value:
        """Takes a value from the step that makes it to the step that uses it."""
        for stage in self.schedule.registers(made, used):
            value = register(self.m, f"{name}_s{stage + 1}", value, self.enables[stage])
        return value

    def finish(self, name: str, value: Value, step: str) -> Value:
        """Hands a step's result to the next step."""
        return self.carry(name, value, step, self.schedule.after(step))

    def finish_heap(self, name: str, heap: BitHeap, step: str) -> None:
        if step in self.schedule.cuts:
            heap.pass_through(partial(self.finish, name, step=step))

    def largest(self, name: str, values: Sequence[Value], steps: Sequence[str]) -> Value:
        """A tournament with a round in each step."""
        level = list(values)
        for step in steps:
            heats = [level[first : first + HEAT_SIZE] for first in range(0, len(level), HEAT_SIZE)]
            level = [
                self.finish(f"{name}{at}", self._winner(f"{name}_{step}_{at}", heat), step)
                for at, heat in enumerate(heats)
            ]
        (winner,) = level
        return winner

    def _winner(self, name: str, heat: Sequence[Value]) -> Value:
        entries = {f"entry{at}": entry for at, entry in enumerate(heat)}
        return apart(self.m, name, _largest, heat[0].shape(), **entries) if len(heat) > 1 else heat[0]


class _Apart(Block):
    result: Signal

    def __init__(
        self, function: Callable[..., Value], shape: Shape, inputs: dict[str, Shape], constants: dict[str, Any]
    ) -> None:
        self.function, self.inputs, self.constants, self.__doc__ = function, inputs, constants, function.__doc__
        ports = {name: In(each) for name, each in inputs.items()} | {"result": Out(shape)}
        super().__init__(function.__name__.lstrip("_"), (function, repr((shape, inputs, constants))), ports)

    def build(self) -> Module:
        m = Module()
        inputs = {name: getattr(self, name) for name in self.inputs}
        m.d.comb += self.result.eq(self.function(m, **inputs, **self.constants))
        return m


def apart(m: Module, name: str, function: Callable[..., Value], shape: Shape, /, **arguments: Any) -> Signal:
    """`function(m, **arguments)` as a combinational module, whose ports are the arguments that are values.

    ABC lets every path of a module grow as long as its longest, and sees neither past a port nor past a full adder.
    So a step that shares a stage with others is fast only in a module of its own.
    """
    inputs = {key: value for key, value in arguments.items() if isinstance(value, Value)}
    constants = {key: value for key, value in arguments.items() if key not in inputs}
    shapes = {key: value.shape() for key, value in inputs.items()}
    return place(m, name, _Apart(function, shape, shapes, constants), **inputs).result


def add_apart(m: Module, name: str, words: Sequence[Value], shape: Shape) -> Signal:
    """The carry chain that finishes `BitHeap.carry_save`."""
    return apart(m, name, _adder, shape, a=words[0], b=words[1])


def _adder(_: Module, a: Value, b: Value) -> Value:
    """The sum of two words."""
    return a + b


def _largest(m: Module, **entries: Value) -> Value:
    """The largest of a few numbers, with all pairs compared at once."""
    wins: dict[str, list[Value]] = {name: [] for name in entries}
    for a, b in combinations(entries, 2):
        beats = named(m, f"{a}_beats_{b}", entries[a] > entries[b])
        wins[a].append(beats)
        wins[b].append(~beats)
    return reduce(or_, (each & Cat(wins[name]).all().replicate(len(each)) for name, each in entries.items()))
