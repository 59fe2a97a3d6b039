"""What the compiler gives."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..hw.core.machine import Machine
from .layout import Layout
from .steps import Step
from .weight_plan import WeightPlan


@dataclass(frozen=True)
class Compiled:
    """A machine, and what its programs mean: `steps` go with the vector program, and `notes` with the other.

    On a streaming chip, the steps in each of `windows` are repeated until they have passed over all positions.
    """

    machine: Machine
    layout: Layout
    steps: tuple[Step, ...]
    layer_ends: tuple[Step, ...]
    notes: tuple[str, ...]
    weights: WeightPlan
    parameter_rows: int
    windows: tuple[range, ...] = ()

    def order(self, position: int) -> Iterator[tuple[int, range]]:
        """Each step that a position runs, with the positions that the step attends to."""
        so_far, done, size = range(position + 1), 0, self.machine.positions
        for window in self.windows:
            yield from ((index, so_far) for index in range(done, window.start))
            yield from ((index, so_far[first : first + size]) for first in so_far[::size] for index in window)
            done = window.stop
        yield from ((index, so_far) for index in range(done, len(self.steps)))
