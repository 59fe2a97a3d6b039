"""Finds the first command whose results differ between a simulated core and its exact model."""

from typing import NamedTuple

import numpy as np

from ...hw.core.instructions import Instruction
from ...models.exact.core.program import execute
from ...models.exact.core.storage import Segments, Storage, Values, sparse_memory
from ..chip.memory import MemoryTiming
from .simulation import NEVER, SimulationError, simulate
from .simulator import SCRAMBLER, Simulator

# A mark above an element's word. A write clears it, even if it leaves the word as it was.
_UNWRITTEN = 1 << 62


class Difference(NamedTuple):
    """`step` is the instruction's number in the program, and `number` counts the commands dispatched before it."""

    number: int
    step: int
    instruction: Instruction
    values: Values
    symptom: str

    def __str__(self) -> str:
        return f"command {self.number:,}, at step {self.step}, {self.symptom}: {self.instruction} with {self.values}"


def first_difference(
    simulator: Simulator, segments: Segments, timing: MemoryTiming, seed: int = 0
) -> Difference | None:
    """Compares what each command writes to the scratchpad, so wrong weights show in the product that takes them.

    None means that all agree, and so that any wrong byte in memory is a store's own fault.
    """
    try:
        timeline = simulate(simulator, segments, timing, seed, checksums=True).timeline
    except SimulationError as error:
        timeline = error.run.timeline
    storage = Storage(simulator.build, sparse_memory(segments))
    storage.scratch |= _UNWRITTEN
    commands = (each for each in execute(storage) if each.instruction.engine is not None)
    for number, each in enumerate(commands):
        if number == len(timeline) or timeline["step"][number] != each.place:
            return Difference(number, *each, "was not dispatched in its turn")
        if timeline["finished"][number] == NEVER:
            return Difference(number, *each, "never finished")
        if timeline["checksum"][number] != _checksum_of_writes(storage.scratch):
            return Difference(number, *each, "wrote other results than the exact model")
    return None


def scrambled(places: np.ndarray, words: np.ndarray) -> np.ndarray:
    bits = (places.astype(np.uint64) + np.uint64(1)) << np.uint64(32) | words.astype(np.uint64)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(SCRAMBLER)
    return bits


def _checksum_of_writes(scratch: np.ndarray) -> np.uint64:
    """Of the elements written since the last call, which it marks again."""
    elements = scratch.reshape(-1)
    places = np.flatnonzero(elements < _UNWRITTEN)
    words = elements[places]
    elements[places] |= _UNWRITTEN
    return scrambled(places, words).sum(dtype=np.uint64)
