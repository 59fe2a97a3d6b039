"""The instructions that a program runs, found without its arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import FIRST_INSTRUCTION, Finish, Instruction, Load, Space, Vector
from ...exact.core.sequencer import Issued, follow
from ...exact.core.storage import Storage
from ...exact.core.transfers import load

# Gives `[token, rank]` picks for the instruction at a place that starts choosing among so many, for so many tokens.
Picker = Callable[[int, int, int], np.ndarray]


def uniform_picker(ranks: int, seed: int = 0) -> Picker:
    """Every expert is as likely as any other."""
    rng = np.random.default_rng(seed)
    return lambda _, choices, tokens: rng.random((tokens, choices)).argsort(axis=-1)[:, :ranks]


def walk(
    build: Build, program: Sequence[Instruction], memory: np.ndarray, base: int, picker: Picker
) -> Iterator[Issued]:
    """`memory` has the bytes from address `base` on, of which only the table's are read."""
    storage = Storage(replace(build, scratch_rows=0, activation_lines=0, window_lines=0), memory)
    for issued in follow(storage, lambda place: program[place - FIRST_INSTRUCTION]):
        place, each, values = issued
        if type(each) is Load and each.space == Space.SCALAR:
            load(storage, each, values._replace(x=values.x - base))
        elif type(each) is Vector and each.finish == Finish.PICK and not (each.rank or each.first_index):
            picks = picker(place, each.length, each.tokens + values.y)
            storage.picks[: len(picks), : picks.shape[1]] = picks
        yield issued
