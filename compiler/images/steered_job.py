"""A run in which the host chooses each generated token, and may end a sequence early."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...hw.formats.blocks import Ints
from ..passes.place import Placement
from .batching import batches, step_record
from .checkpoint import CheckpointImage
from .checkpoint_job import CheckpointJob
from .job import Chooser, Decoded, Request, Step
from .records import Mode, RunRecord, StepRecord


class SteeredJob(CheckpointJob):
    """It has one start command. The host writes each step's record once the step before has written its last argmax.

    That takes no time in a simulation. Firmware would put a record that waits between the two.
    """

    def __init__(
        self, image: CheckpointImage, placement: Placement, base: int, requests: Sequence[Request], choose: Chooser
    ) -> None:
        super().__init__(image, placement, base, requests)
        self._choose, self._keeps_state = choose, placement.keeps_state
        self.late_bytes = self._arena.records

    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        self._memory, self._steps, self._ended = memory, list[Step](), set[int]()
        self._inputs, self._is_argmax = [list(each.prompt) for each in self._requests], dict[int, bool]()
        self._plan_left = batches(self._requests, self._tokens, self._sequences, self._ended)
        memory[self.late_bytes] = 0
        self._write_next_step()
        start(self._steps)
        decoded = list[Decoded]()
        for request, room, inputs in zip(self._requests, self._arena.rooms, self._inputs, strict=True):
            end = request.position + len(inputs)
            logits, argmaxes = self._arena.results(memory, room, range(request.position, end))
            decoded.append(Decoded(tuple(inputs), logits, argmaxes, self._arena.read_context(memory, room, end)))
        return decoded

    def hear(self) -> None:
        leaving = list[RunRecord]()
        for run in self._latest.runs:
            at, end = run.sequence, run.position + len(run.tokens)
            if end < self._requests[at].position + len(self._inputs[at]):
                continue
            logits, argmax = self._last_row(at, end)
            if (token := self._choose(at, logits)) is not None:
                self._inputs[at].append(token)
                self._is_argmax[at] = token == argmax
            elif not run.leaves:
                self._ended.add(at)
                leaving.append(replace(run, feeds=False, arrives=False, leaves=True))
        if leaving and self._keeps_state:
            self._write(replace(self._latest, runs=tuple(leaving), mode=Mode.PASS))
        self._write_next_step()

    def _last_row(self, sequence: int, end: int) -> tuple[Ints, int]:
        logits, argmaxes = self._arena.results(self._memory, self._arena.rooms[sequence], range(end - 1, end))
        return logits[0], int(argmaxes[0])

    def _write_next_step(self) -> None:
        if not (runs := next(self._plan_left, None)):
            self.awaited = None
            return
        record = step_record(self._requests, self._arena.rooms, runs)
        # The chip feeds itself its own argmax, and is given any other token.
        self._latest = replace(record, runs=tuple(map(self._with_chosen_token, record.runs)))
        self._write(self._latest)
        last = record.runs[-1]
        room, position = self._arena.rooms[last.sequence], last.position + len(last.tokens) - 1
        self.awaited = self.base + self._arena.argmax_offset(room, position)

    def _with_chosen_token(self, run: RunRecord) -> RunRecord:
        if not run.feeds or self._is_argmax[run.sequence]:
            return run
        return replace(run, feeds=False, tokens=(self._inputs[run.sequence][-1],))

    def _write(self, record: StepRecord) -> None:
        self._arena.write_step(self._memory, len(self._steps), record)
        self._steps.append(self._step(record))
