"""When a pipeline's stages load."""

from collections.abc import Mapping
from types import MappingProxyType

from amaranth import Cat, Module, Signal, Value

from ...hw.units.stages import Schedule
from .block import named
from .stages import Stages

_ByStep = Mapping[str, Value]
_NONE: _ByStep = MappingProxyType({})


class PacedStages(Stages):
    """Stages that each have a valid flag, and load only what is valid."""

    def __init__(self, m: Module, schedule: Schedule) -> None:
        super().__init__(m, schedule, [Signal(name=f"load_{cut}") for cut in schedule.cuts])
        self._valid = [Signal(name=f"valid_after_{cut}") for cut in schedule.cuts]

    def is_offered(self, step: str) -> Value:
        """Whether the register before a step's stage holds something."""
        return self._valid[self.schedule.stage_of(step) - 1]

    def pace(
        self,
        offered: Value,
        taken: Value,
        *,
        needs: _ByStep = _NONE,
        passes: _ByStep = _NONE,
        finishes: _ByStep = _NONE,
        in_lockstep: bool = False,
    ) -> tuple[Value, Value]:
        """Drives the enables. Returns whether the first stage is ready, and whether the last is valid.

        A step waits for what it `needs`. Its result goes on only if it `passes`, as at the end of a sum. It keeps
        its input until it `finishes`, and so can work on one several times. A stage moves as soon as the next has
        room, unless all are `in_lockstep` and stop while the last waits.
        """
        m, leaves, ready = self.m, taken, taken

        def condition(by_step: _ByStep, stage: int) -> Value:
            return Cat(each for step, each in by_step.items() if self.schedule.stage_of(step) == stage).all()

        advance = named(m, "advance", ~self._valid[-1] | taken)
        for stage, cut in reversed(list(enumerate(self.schedule.cuts))):
            room = advance if in_lockstep else named(m, f"room_after_{cut}", ~self._valid[stage] | leaves)
            ready = room & condition(needs, stage)
            m.d.comb += self.enables[stage].eq(ready & (self._valid[stage - 1] if stage else offered))
            with m.If(room):
                m.d.sync += self._valid[stage].eq(self.enables[stage] & condition(passes, stage))
            leaves = ready & condition(finishes, stage)
        return ready, self._valid[-1]
