"""Cuts sequences into steps. Prompts go first, in chunks, and a sequence joins as soon as another has left."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from .arena import Room
from .job import Request
from .records import Mode, RunRecord, StepRecord

# For each run of a step: the request's number, its slot, and which of its tokens the run has.
Batch = list[tuple[int, int, range]]


def batches(requests: Sequence[Request], tokens: int, sequences: int, ended: Collection[int] = ()) -> Iterator[Batch]:
    """Between steps, the caller may add the number of a request to those that have `ended`."""
    waiting, free, done = deque(range(len(requests))), deque(range(sequences)), [0] * len(requests)
    slots = dict[int, int]()
    while waiting or slots:
        while waiting and free:
            slots[waiting.popleft()] = free.popleft()
        prompting = [at for at in slots if done[at] < len(requests[at].prompt)]
        runs, room = Batch(), tokens
        for at in prompting or list(slots):
            if count := min(room, len(requests[at].prompt) - done[at] if prompting else 1):
                runs.append((at, slots[at], range(done[at], done[at] + count)))
                done[at], room = done[at] + count, room - count
                if done[at] == requests[at].tokens:
                    free.append(slots.pop(at))
        yield runs
        free += [slots.pop(at) for at, _, _ in runs if at in ended and at in slots]


def plan_steps(requests: Sequence[Request], rooms: Sequence[Room], tokens: int, sequences: int) -> list[StepRecord]:
    return [step_record(requests, rooms, batch) for batch in batches(requests, tokens, sequences)]


def step_record(requests: Sequence[Request], rooms: Sequence[Room], batch: Batch) -> StepRecord:
    def run(at: int, slot: int, taken: range) -> RunRecord:
        request, room = requests[at], rooms[at]
        given, position = request.prompt[taken.start : taken.stop], request.position + taken.start
        return RunRecord(
            sequence=at,
            tokens=given or (0,),
            position=position,
            slot=slot,
            capacity=room.capacity,
            written=position - room.first_position,
            feeds=not given,
            arrives=not taken.start,
            leaves=taken.stop == request.tokens,
            source=room.state,
            sink=room.state,
            cache=room.cache,
            logits=room.logits,
            log=room.log,
        )

    runs = tuple(run(*each) for each in batch)
    return StepRecord(runs, is_generated=runs[0].feeds or requests[runs[0].sequence].continues)


def draft_steps(request: Request, room: Room, tokens: int) -> list[StepRecord]:
    """Gives the steps that take the request's prompt through a spare state, and log what a replay needs."""
    steps = _logged(request, room, tokens)
    runs = (
        replace(step.runs[0], source=room.spare if at else room.state, sink=room.spare) for at, step in enumerate(steps)
    )
    return [StepRecord((replace(run, leaves=False),), logs=True) for run in runs]


def replay_steps(request: Request, room: Room, tokens: int) -> list[StepRecord]:
    """Gives the steps that take the sequence's own state through the first tokens of the log."""
    return [replace(step, mode=Mode.REPLAY, logs=True) for step in _logged(request, room, tokens)]


def _logged(request: Request, room: Room, tokens: int) -> list[StepRecord]:
    runs = (step.runs[0] for step in plan_steps([request], [room], tokens, 1))
    return [StepRecord((replace(run, logged=run.position - request.position),)) for run in runs]
