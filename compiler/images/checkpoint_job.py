"""Runs of a checkpoint's image."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...networks.context import Context
from ..passes.place import Placement
from .arena import Arena
from .batching import draft_steps, plan_steps, replay_steps
from .checkpoint import CheckpointImage
from .job import Decoded, Job, Request, Step, inputs_of
from .records import Mode, StepRecord


class CheckpointJob(Job):
    """Only a single request may have drafts. `host_bytes` start with the records of plain decoding."""

    def __init__(self, image: CheckpointImage, placement: Placement, base: int, requests: Sequence[Request]) -> None:
        self.base, self._requests, self._placement = base, requests, placement
        self._limits = image.params.step_tokens, image.params.step_sequences
        self._arena = arena = Arena(image, placement, requests)
        self.host_bytes = np.zeros(arena.size, np.uint8)
        for request, room in zip(requests, arena.rooms, strict=True):
            if request.context:
                arena.write_context(self.host_bytes, room, request.context)
        arena.write_steps(self.host_bytes, plan_steps(requests, arena.rooms, *self._limits))

    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        arena, requests = self._arena, list(self._requests)

        def run(records: list[StepRecord]) -> None:
            if records:
                arena.write_steps(memory, records)
                start([self._step(record) for record in records])

        if requests[0].drafts:
            requests = [self._speculate(memory, requests[0], run)]
        else:
            run(plan_steps(requests, arena.rooms, *self._limits))
        decoded = []
        for request, room in zip(requests, arena.rooms, strict=True):
            end = request.position + request.tokens
            logits, argmaxes = arena.results(memory, room, range(request.position, end))
            decoded.append(
                Decoded(inputs_of(request.prompt, argmaxes), logits, argmaxes, arena.read_context(memory, room, end))
            )
        return decoded

    def _speculate(self, memory: np.ndarray, request: Request, run: Callable[[list[StepRecord]], None]) -> Request:
        """Checks the drafts, replays those that are right, and goes on. Gives the request that this amounts to."""
        (room,), (*earlier, newest), drafts = self._arena.rooms, request.prompt, request.drafts

        def from_position(position: int, tokens: Sequence[int], generate: int = 0) -> Request:
            return Request(tuple(tokens), generate, Context(position, b"", b""))

        position, tokens = request.position + len(earlier), self._limits[0]
        given = plan_steps([from_position(request.position, earlier)], [room], *self._limits) if earlier else []
        run(given + draft_steps(from_position(position, (newest, *drafts)), room, tokens))
        argmaxes = self._arena.results(memory, room, range(position, position + 1 + len(drafts)))[1].tolist()
        accepted = next((at for at, draft in enumerate(drafts) if draft != argmaxes[at]), len(drafts))
        records = replay_steps(from_position(position, (newest, *drafts[:accepted])), room, tokens)
        records *= self._placement.state_bytes > 0
        if request.generate:
            rest = from_position(position + accepted + 1, [argmaxes[accepted]], request.generate - 1)
            records += [replace(each, is_generated=True) for each in plan_steps([rest], [room], *self._limits)]
        run(records)
        return replace(request, prompt=(*request.prompt, *drafts[:accepted]))

    def _step(self, record: StepRecord) -> Step:
        sequences = {room.logits: at for at, room in enumerate(self._arena.rooms)}
        rows = ((sequences[run.logits], run.position + at) for run in record.runs for at in range(len(run.tokens)))
        phase = "drafts" if record.logs else "decode" if record.is_generated else "prefill"
        return Step(phase, tuple(rows) if record.mode == Mode.STEP else ())

    def describe(self, offset: int) -> str:
        return self._arena.describe(offset)
