"""Where a pipeline's registers go."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from pydantic import Field

FEWEST_STAGES, MOST_STAGES = 3, 12
# Inside a chip, whose own logic follows each result, units can do with fewer.
FEWEST_CORE_STAGES = 1
# What `registered_ports` adds to a latency.
PORT_CYCLES = 2
# Summing this power of the stages' delays shortens the longest first, and then evens out the rest.
_EVENNESS = 8
# How many numbers one step of a search for the largest compares.
HEAT_SIZE = 4


def pipeline_choice(fewest: int = FEWEST_STAGES) -> Any:
    description = "more allow a faster clock: stages are about as short as a MAC array's with this many"
    return Field(default=FEWEST_STAGES, ge=fewest, le=MOST_STAGES, description=description)


class Step(NamedTuple):
    """Logic that no register cuts. `ns` is its rough delay on Nangate45, and `cost` weighs a register after it."""

    name: str
    ns: float
    cost: float = 1.0


@dataclass(frozen=True)
class Schedule:
    """Steps in the order that data passes them. Each of `cuts` is a step that ends a stage, with a register.

    Logic is laid out `for_speed`, or else for area. That changes no bit and no cycle. If nothing `stalls` the
    stages, their registers have no enables. The cost model reads the steps' `estimates`, which the logic ignores.
    """

    steps: tuple[str, ...]
    cuts: tuple[str, ...]
    for_speed: bool = True
    stalls: bool = True
    estimates: tuple[Step, ...] = field(default=(), compare=False, repr=False)

    def family(self, name: str) -> list[str]:
        """The steps `name0`, `name1` and so on."""
        return [step for step in self.steps if step != name and step.rstrip("0123456789") == name]

    def after(self, step: str) -> str:
        return self.steps[self.steps.index(step) + 1]

    def stage_of(self, step: str) -> int:
        """How many registers lie before a step."""
        return sum(self.steps.index(cut) < self.steps.index(step) for cut in self.cuts)

    def registers(self, made: str, used: str) -> list[int]:
        """The stages whose registers a value passes, from the step that makes it to the step that uses it."""
        return list(range(self.stage_of(made), self.stage_of(used)))

    def part(self, name: str) -> "Schedule":
        """Returns the schedule of the steps `name_...` alone, without that prefix."""
        steps = tuple(step.removeprefix(f"{name}_") for step in self.steps if step.startswith(f"{name}_"))
        cuts = (step for step, after in pairwise(steps) if self.registers(f"{name}_{step}", f"{name}_{after}"))
        return replace(self, steps=steps, cuts=tuple(cuts))

    def beside(self, branch: "Schedule", first: str, last: str) -> "Schedule":
        """Adds a branch that runs beside the stages from `first` to `last`, and ends when they do.

        If the branch has more stages than those, its first ones are put in before them.
        """
        ours, theirs = ([list(steps) for _, steps in groupby(each.steps, each.stage_of)] for each in (self, branch))
        start, end = self.stage_of(first), self.stage_of(last) + 1
        shared = [[*(theirs.pop() if theirs else ()), *stage] for stage in reversed(ours[start:end])]
        steps = (step for stage in (*ours[:start], *theirs, *reversed(shared), *ours[end:]) for step in stage)
        cuts = (*self.cuts[:start], *(stage[-1] for stage in theirs), *self.cuts[start:])
        return replace(self, steps=tuple(steps), cuts=cuts)


def for_area(steps: Iterable[Step], *cuts: str) -> Schedule:
    steps = tuple(steps)
    return Schedule(tuple(step.name for step in steps), cuts, for_speed=False, estimates=steps)


@lru_cache(maxsize=256)
def balance(delays: tuple[tuple[str, float], ...], stages: int, fixed_cuts: tuple[str, ...]) -> Schedule:
    """Cuts the steps into stages of like delay. The last step always ends one."""
    steps, times = zip(*delays, strict=True)

    @cache
    def best(start: int, left: int) -> tuple[float, tuple[str, ...]]:
        if not left or start == len(steps):
            return (0.0 if not left and start == len(steps) else float("inf")), ()
        choices = []
        for end in range(start, len(steps)):
            cost, cuts = best(end + 1, left - 1)
            choices.append((round(cost + sum(times[start : end + 1]) ** _EVENNESS, 9), (steps[end], *cuts)))
            if steps[end] in fixed_cuts:
                break
        return min(choices)

    return Schedule(steps, best(0, stages)[1], estimates=tuple(Step(*each) for each in delays))


@lru_cache(maxsize=256)
def cut_within(steps: tuple[Step, ...], longest_ns: float, fixed_cuts: tuple[str, ...]) -> Schedule:
    """Places the cheapest registers that keep each stage within `longest_ns`, unless it is a single step.

    The last step need not end a stage.
    """

    @cache
    def best(start: int) -> tuple[float, float, tuple[str, ...]]:
        if start == len(steps):
            return 0.0, 0.0, ()
        choices, ns = [], 0.0
        for end, step in enumerate(steps[start:], start):
            ns = round(ns + step.ns, 6)
            if ns > longest_ns and choices:
                break
            cost, unevenness, cuts = best(end + 1)
            if step.name in fixed_cuts or end + 1 < len(steps):
                cost, cuts = round(cost + step.cost, 6), (step.name, *cuts)
            choices.append((cost, round(unevenness + ns**_EVENNESS, 9), cuts))
            if step.name in fixed_cuts:
                break
        return min(choices)

    return Schedule(tuple(step.name for step in steps), best(0)[2], estimates=steps)


class latency_property(property):  # it is used as a decorator
    """A design's cycles. Read on the class, they are those of the default design."""

    def __get__(self, design: Any, kind: Any = None, /) -> Any:
        return super().__get__(kind() if design is None else design, kind)
