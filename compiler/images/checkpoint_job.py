"""Runs of a checkpoint's image."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...networks.context import Context
from ..passes.place import Placement
from .arena import Arena
from .batching import draft_steps, plan_steps, replay_steps
from .checkpoint import CheckpointImage
from .job import Decoded, Job, Request, Step, inputs_of
from .records import SATURATIONS, Mode, StepRecord


def _from_position(position: int, tokens: Sequence[int], generate: int = 0, *, continues: bool = False) -> Request:
    return Request(tuple(tokens), generate, Context(position, b"", b""), continues=continues)


class CheckpointJob(Job):
    """Only a single request may have drafts. A second start command follows the host's look at their check."""

    def __init__(self, image: CheckpointImage, placement: Placement, base: int, requests: Sequence[Request]) -> None:
        self.base, self._requests, self._has_state = base, requests, placement.state_bytes > 0
        self._tokens, self._sequences = image.params.step_tokens, image.params.step_sequences
        self._arena = Arena(image, placement, requests)
        self.status_address, self.rewritten = base, range(base + SATURATIONS, base + self._arena.size)
        image.check_arena(self._arena.size)
        image.check_addresses(base + self._arena.size)

    @property
    def host_bytes(self) -> np.ndarray:
        memory = np.zeros(self._arena.size, np.uint8)
        for request, room in zip(self._requests, self._arena.rooms, strict=True):
            if request.context:
                self._arena.write_context(memory, room, request.context)
        self._arena.write_steps(memory, self._first_records)
        return memory

    @property
    def _drafted(self) -> Request:
        """The prompt's last token and the drafts."""
        (request,) = self._requests
        return _from_position(request.position + len(request.prompt) - 1, (request.prompt[-1], *request.drafts))

    def _plan(self, requests: Sequence[Request]) -> list[StepRecord]:
        return plan_steps(requests, self._arena.rooms, self._tokens, self._sequences)

    @cached_property
    def _first_records(self) -> list[StepRecord]:
        request = self._requests[0]
        if not request.drafts:
            return self._plan(self._requests)
        given = self._plan([_from_position(request.position, request.prompt[:-1])]) if request.prompt[:-1] else []
        return given + draft_steps(self._drafted, self._arena.rooms[0], self._tokens)

    def _second_records(self, accepted: int, argmax: int) -> list[StepRecord]:
        """Gives the steps that replay the drafts that were right, and go on from the `argmax` after those."""
        kept, generate = replace(self._drafted, prompt=self._drafted.prompt[: accepted + 1]), self._requests[0].generate
        replay = replay_steps(kept, self._arena.rooms[0], self._tokens) if self._has_state else []
        rest = _from_position(kept.position + kept.tokens, [argmax], generate - 1, continues=True)
        return replay + (self._plan([rest]) if generate else [])

    def rehearse(self) -> Iterator[tuple[np.ndarray, list[Step]]]:
        drafts = self._requests[0].drafts
        for records in filter(None, (self._first_records, self._second_records(len(drafts), 0) if drafts else [])):
            memory = np.zeros(self._arena.records_size, np.uint8)
            self._arena.write_steps(memory, records)
            yield memory, list(map(self._step, records))

    def drive(self, memory: np.ndarray, start: Callable[[list[Step]], None]) -> list[Decoded]:
        arena, requests, decoded = self._arena, list(self._requests), list[Decoded]()
        start(list(map(self._step, self._first_records)))
        if drafts := requests[0].drafts:
            first = self._drafted.position
            argmaxes = arena.results(memory, arena.rooms[0], range(first, first + 1 + len(drafts)))[1].tolist()
            accepted = next((at for at, draft in enumerate(drafts) if draft != argmaxes[at]), len(drafts))
            requests[0] = replace(requests[0], prompt=(*requests[0].prompt, *drafts[:accepted]))
            if records := self._second_records(accepted, argmaxes[accepted]):
                arena.write_steps(memory, records)
                start(list(map(self._step, records)))
        for request, room in zip(requests, arena.rooms, strict=True):
            end = request.position + request.tokens
            logits, argmaxes = arena.results(memory, room, range(request.position, end))
            context = arena.read_context(memory, room, end)
            decoded.append(Decoded(inputs_of(request.prompt, argmaxes), logits, argmaxes, context))
        return decoded

    def _step(self, record: StepRecord) -> Step:
        rows = ((run.sequence, run.position + at) for run in record.runs for at in range(len(run.tokens)))
        phase = "drafts" if record.logs else "decode" if record.is_generated else "prefill"
        return Step(phase, tuple(rows) if record.mode == Mode.STEP else ())

    def describe(self, offset: int) -> str:
        return self._arena.describe(offset)
