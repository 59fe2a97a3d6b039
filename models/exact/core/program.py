"""Runs the program in a memory image."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ....hw.core.build import Build
from ....hw.core.chip import STATUS_BAD_HEADER
from ....hw.core.encoding import decode
from ....hw.core.instructions import (
    FIRST_INSTRUCTION,
    Blend,
    Instruction,
    Load,
    LoadRows,
    LoadWeights,
    Matrix,
    Recur,
    Scalar,
    Store,
    Vector,
)
from .attnres import run_attnres
from .kda import run_kda
from .matrix import run_matrix
from .sequencer import Issued, follow
from .storage import Storage, Values
from .transfers import load, load_rows, load_weights, store
from .vector import run_vector

COMMANDS: dict[type[Instruction], Callable[[Storage, Any, Values], None]] = {
    LoadWeights: load_weights,
    LoadRows: load_rows,
    Load: load,
    Store: store,
    Matrix: run_matrix,
    Vector: run_vector,
    Recur: run_kda,
    Blend: run_attnres,
}
# Each start of a chip runs the same program again.
_decode = lru_cache(maxsize=1 << 15)(decode)


def execute(storage: Storage) -> Iterator[Issued]:
    """Each instruction of the program, once it has been carried out."""
    size = storage.build.instruction_bytes

    @cache
    def fetch(place: int) -> Instruction:
        if storage.build.rom:
            return storage.build.rom[place - FIRST_INSTRUCTION]
        return _decode(storage.memory[place * size : (place + 1) * size].tobytes(), storage.build.widths)

    for issued in follow(storage, fetch):
        if issued.instruction.engine is not None:
            COMMANDS[type(issued.instruction)](storage, issued.instruction, issued.values)
        yield issued


def run_program(build: Build, memory: np.ndarray, on_issue: Callable[[Issued], object] = lambda _: None) -> int:
    """Changes the bytes of `memory` as the chip does, and returns its answer."""
    if not build.rom and memory[: len(build.signature)].tobytes() != build.signature:
        return STATUS_BAD_HEADER
    answer = 0
    for each in execute(Storage(build, memory)):
        on_issue(each)
        answer = each.instruction.immediate if isinstance(each.instruction, Scalar) else answer
    return answer
