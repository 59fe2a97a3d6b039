"""The instructions that a program runs, found without its arithmetic."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ....hw.core.build import Build
from ....hw.core.instructions import FIRST_INSTRUCTION, REGISTERS, Finish, Instruction, Load, Scalar, Space, Vector
from ...exact.core.sequencer import ENDED, scalar_step, values_of
from ...exact.core.storage import Storage
from ...exact.core.transfers import load

# Gives `[token, rank]` picks for the instruction at a place that starts choosing among so many, for so many tokens.
Picker = Callable[[int, int, int], np.ndarray]


class Trace(NamedTuple):
    """For each instruction that was run, its index in the `program` and the `values` of its four registers."""

    program: Sequence[Instruction]
    indices: np.ndarray
    values: np.ndarray


def uniform_picker(ranks: int, seed: int = 0) -> Picker:
    """Every expert is as likely as any other."""
    rng = np.random.default_rng(seed)
    return lambda _, choices, tokens: rng.random((tokens, choices)).argsort(axis=-1)[:, :ranks]


def walk(
    build: Build, program: Sequence[Instruction], memory: np.ndarray, base: int, picker: Picker, most: float = np.inf
) -> Trace | None:
    """Follows the program, or gives None if that takes `most` instructions. `memory` starts at address `base`.

    The walk goes by stretches. Only a stretch's last instruction can change a register, so all see the same values.
    """
    storage = Storage(replace(build, scratch_rows=0, activation_lines=0, window_lines=0), memory)
    registers, places, snapshots = array("q", [0] * REGISTERS), array("q"), array("q")

    def fill_table(each: Load, place: int) -> int:
        load(storage, each, values_of(each, registers)._replace(x=registers[each.x] - base))
        return place + 1

    def pick(each: Vector, place: int) -> int:
        picks = picker(place, each.length, each.tokens + registers[each.y])
        storage.picks[: len(picks), : picks.shape[1]] = picks
        return place + 1

    # By place: the step that ends the stretch from there on, and the stretch's length.
    steps, lengths = dict[int, Callable[[], int]](), [0] * (FIRST_INSTRUCTION + len(program) + 1)
    for place, each in reversed(list(enumerate(program, start=FIRST_INSTRUCTION))):
        if type(each) is Scalar:
            steps[place] = scalar_step(storage, registers, each, place)
        elif type(each) is Load and each.space == Space.SCALAR:
            steps[place] = partial(fill_table, each, place)
        elif type(each) is Vector and each.finish == Finish.PICK and not (each.rank or each.first_index):
            steps[place] = partial(pick, each, place)
        else:
            steps[place], lengths[place] = steps[place + 1], lengths[place + 1]
        lengths[place] += 1

    place, left = FIRST_INSTRUCTION, most
    while place != ENDED:
        if (left := left - lengths[place]) <= 0:
            return None
        places.append(place)
        snapshots += registers
        place = steps[place]()
    firsts = np.frombuffer(places, np.int64)
    return _trace(program, firsts - FIRST_INSTRUCTION, np.array(lengths)[firsts], np.frombuffer(snapshots, np.int64))


def _trace(program: Sequence[Instruction], firsts: np.ndarray, lengths: np.ndarray, snapshots: np.ndarray) -> Trace:
    """Lists the instructions of stretches, from their first indices, their lengths and the registers that they saw."""
    indices = np.arange(lengths.sum()) + np.repeat(firsts - (lengths.cumsum() - lengths), lengths)
    named = np.array([(each.x, each.y, each.z, each.w) for each in program]).take(indices, axis=0)
    named += np.repeat(np.arange(len(firsts)) * REGISTERS, lengths)[:, None]
    return Trace(program, indices, snapshots.take(named))
