"""Gives buffers their addresses, and steps their final instructions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..hw.core.isa import NIBBLES_PER_PARAMETER, PARAMETER_ROWS_PER_WORD, Operand, Packing, Source, VectorInstruction
from ..hw.formats.blocks import round_up
from ..hw.formats.floats import FloatFormat
from .steps import IN_MEMORY, Buffer, Step, Vectors

_REUSED = ("scratch", "activations")


def allocate(steps: Sequence[Step], windows: Sequence[range] = ()) -> dict[str, int]:
    """Takes the lowest free words. Returns how many each memory needs; `state` follows `scratch`.

    The steps in each of `windows` repeat, so what they find must last until their end. Each fills the cache anew.
    """
    uses = [[buffer for buffer in step.buffers if buffer.memory not in IN_MEMORY] for step in steps]
    first_use = {buffer: index for index in reversed(range(len(uses))) for buffer in uses[index]}
    for window in windows:
        found = (buffer for index in window for buffer in uses[index] if first_use[buffer] < window.start)
        uses[window[-1]] = list(dict.fromkeys([*uses[window[-1]], *found]))
    last_use = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
    reused = (*_REUSED, "cache") if windows else _REUSED
    live: dict[str, list[Buffer]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    placed: set[Buffer] = set()
    for index, buffers in enumerate(uses):
        for buffer in (buffer for buffer in buffers if buffer not in placed):
            placed.add(buffer)
            if buffer.memory in reused:
                buffer.address = _first_gap(live[buffer.memory], buffer.words)
                live[buffer.memory].append(buffer)
            else:
                buffer.address = round_up(sizes[buffer.memory], PARAMETER_ROWS_PER_WORD if buffer.aligned else 1)
            sizes[buffer.memory] = max(sizes[buffer.memory], buffer.address + buffer.words)
        for buffer in buffers:
            if last_use[buffer] == index and buffer.memory in reused:
                live[buffer.memory].remove(buffer)
    for buffer in placed:
        buffer.address += sizes["scratch"] * (buffer.memory == "state")
    return sizes


def _first_gap(live: list[Buffer], words: int) -> int:
    address = 0
    for buffer in sorted(live, key=lambda buffer: buffer.address):
        if buffer.address - address >= words:
            break
        address = buffer.address + buffer.words
    return address


def assemble(
    steps: Sequence[Step], lanes: int, floats: FloatFormat
) -> tuple[tuple[VectorInstruction, ...], tuple[tuple[int, int], ...]]:
    """The vector program, and the constants that it refers to."""
    constants: dict[tuple[int, int], int] = {}

    def operand(value: Vectors | float) -> Operand:
        if not isinstance(value, Vectors):
            index = constants.setdefault(floats.nearest(value), len(constants)) if value else 0
            return Operand(Source.CONSTANT if value else Source.ZERO, index, scalar=bool(value))
        per_word = (lanes if value.scalar else 1) * (NIBBLES_PER_PARAMETER if value.packing == Packing.NIBBLES else 1)
        base = value.buffer.address * per_word if value.buffer else 0
        return Operand(value.source, base + value.offset, value.stride, value.scalar)

    program = []
    for step in steps:
        result = operand(step.result or 0.0)
        operands = {name: operand(value) for name, value in step.operands.items()}
        program.append(replace(step.instruction, **operands, address=result.address, stride=result.stride))
    return tuple(program), tuple(constants)
