"""Where a pipeline's registers go."""

from dataclasses import dataclass
from functools import cache, lru_cache

# Summing this power of the stages' delays shortens the longest first, and then evens out the rest.
_EVENNESS = 8
# How many numbers one step of a search for the largest compares.
HEAT_SIZE = 4


@dataclass(frozen=True)
class Schedule:
    """Steps in the order that data passes them. Each of `cuts` is a step that ends a stage, with a register."""

    steps: tuple[str, ...]
    cuts: tuple[str, ...]

    def family(self, name: str) -> list[str]:
        """The steps `name0`, `name1` and so on."""
        return [step for step in self.steps if step != name and step.rstrip("0123456789") == name]

    def after(self, step: str) -> str:
        return self.steps[self.steps.index(step) + 1]

    def registers(self, made: str, used: str) -> list[int]:
        """The stages whose registers a value passes, from the step that makes it to the step that uses it."""
        passed = self.steps[self.steps.index(made) : self.steps.index(used)]
        return [stage for stage, cut in enumerate(self.cuts) if cut in passed]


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

    return Schedule(steps, best(0, stages)[1])
