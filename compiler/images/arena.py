"""The host's part of a checkpoint's image: the records of steps, and each sequence's state, cache and results."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...hw.core.instructions import ELEMENT_BYTES, ROW
from ...hw.formats.blocks import Ints, ceil_div, round_up
from ...networks.context import Context
from ..passes.place import Placement
from .checkpoint import CheckpointImage
from .job import Request
from .records import CAPACITY_STEP, FIRST_RECORD, StepRecord


@dataclass(frozen=True)
class Room:
    """Where one sequence lies, in bytes from the arena's start. Row 0 of its logits is that of `first_position`.

    A sequence that checks drafts also has a `spare` state, which they may change, and a `log`.
    """

    first_position: int
    capacity: int
    state: int
    cache: int
    logits: int
    spare: int
    log: int


class Arena:
    """It has a room for each request. Its methods take the arena's own bytes as `memory`."""

    def __init__(self, image: CheckpointImage, placement: Placement, requests: Sequence[Request]) -> None:
        self._image, self._placement, self._names, self.size = image, placement, dict[int, str](), 0
        # Batching only saves steps, and a replay takes no more of them than its check.
        steps = sum(
            ceil_div(len(each.prompt), image.params.step_tokens) + each.generate + len(each.drafts) + 2
            for each in requests
        )
        self._take(
            "the status or the records", FIRST_RECORD + (steps + len(requests)) * image.records.words * ELEMENT_BYTES
        )
        self.records_size, self.records = self.size, slice(FIRST_RECORD, self.size)
        self.rooms = [self._room(f"sequence {at}", request) for at, request in enumerate(requests)]
        # Scales are read a whole window at a time, which may pass the end of the last cache.
        window = image.network.max_positions if placement.keeps_cache else image.params.cache_window
        self._take("the arena's end", ELEMENT_BYTES * round_up(window, ROW))

    def _take(self, name: str, size: int) -> int:
        start, self.size = self.size, round_up(self.size + size, self._image.records.page_bytes)
        self._names[start] = name
        return start

    def _room(self, name: str, request: Request) -> Room:
        placement, tokens = self._placement, request.tokens + len(request.drafts)
        capacity = round_up(request.position + tokens, CAPACITY_STEP)
        drafted = len(request.drafts) + bool(request.drafts)
        sizes = {
            "state": placement.state_bytes,
            "spare": placement.state_bytes * bool(drafted),
            "log": drafted * placement.log_bytes,
            "logits": tokens * self._image.logits_bytes,
            "cache": capacity * sum(placement.cache_widths),
        }
        return Room(
            request.position,
            capacity,
            **{part: self._take(f"the {part} of {name}", size) for part, size in sizes.items()},
        )

    def describe(self, offset: int) -> str:
        start = max(each for each in self._names if each <= offset)
        return f"byte {offset - start:,} of {self._names[start]}"

    def write_steps(self, memory: np.ndarray, steps: Sequence[StepRecord]) -> None:
        records = np.frombuffer(self._image.records.pack(list(steps)), np.uint8)
        memory[:FIRST_RECORD], memory[FIRST_RECORD : FIRST_RECORD + len(records)] = 0, records

    def write_step(self, memory: np.ndarray, number: int, step: StepRecord) -> None:
        """Adds one more record, and the ending after it."""
        records = np.frombuffer(self._image.records.pack([step]), np.uint8)
        memory[self.records][number * self._image.records.words * ELEMENT_BYTES :][: len(records)] = records

    def argmax_offset(self, room: Room, position: int) -> int:
        row = room.logits + (position - room.first_position) * self._image.logits_bytes
        return row + self._image.network.vocabulary * ELEMENT_BYTES

    def results(self, memory: np.ndarray, room: Room, positions: range) -> tuple[Ints, Ints]:
        """The logits and the argmaxes."""
        size, vocabulary = self._image.logits_bytes, self._image.network.vocabulary
        start = room.logits + (positions.start - room.first_position) * size
        rows = (
            memory[start : start + len(positions) * size]
            .view("<i4")
            .reshape(-1, size // ELEMENT_BYTES)
            .astype(np.int64)
        )
        return rows[:, :vocabulary], rows[:, vocabulary]

    def read_context(self, memory: np.ndarray, room: Room, position: int) -> Context:
        state = memory[room.state : room.state + self._placement.state_bytes]
        return Context(
            position, state.tobytes(), b"".join(each.tobytes() for each in self._cache(memory, room, position))
        )

    def write_context(self, memory: np.ndarray, room: Room, context: Context) -> None:
        memory[room.state : room.state + len(context.state)] = np.frombuffer(context.state, np.uint8)
        rest = context.cache
        for array in self._cache(memory, room, context.position):
            array[:], rest = np.frombuffer(rest[: len(array)], np.uint8), rest[len(array) :]

    def _cache(self, memory: np.ndarray, room: Room, positions: int) -> list[np.ndarray]:
        """The part of each of the cache's arrays that so many positions fill."""
        widths = self._placement.cache_widths
        starts = room.cache + room.capacity * np.cumsum([0, *widths])
        return [
            memory[start : start + positions * width] for start, width in zip(starts.tolist(), widths, strict=False)
        ]
