"""Finds where a simulated chip first leaves its exact model."""

from dataclasses import dataclass

import numpy as np

from ...compiler.compiler import Compiled
from ...compiler.layout import Workload
from ...hw.core.isa import REDUCTIONS
from ...hw.core.machine import Machine
from ...hw.formats.blocks import ceil_div
from ...models.exact.chip import decode_exactly
from ...models.exact.floats import Numbers


@dataclass(frozen=True)
class Difference:
    """`step` is the instruction's number in the listing. `element` counts through all of its repeats."""

    position: int
    step: int
    name: str
    element: int
    rtl: float
    exact: float

    def __str__(self) -> str:
        place = f"position {self.position}, step {self.step} ({self.name}), element {self.element}"
        return f"{place}: the RTL has {self.rtl!r} and the exact model {self.exact!r}"


class _FoundError(Exception):
    """Ends the model's run."""


def first_difference(compiled: Compiled, workload: Workload, rows: np.ndarray) -> Difference | None:
    """`rows` are those that a simulation kept. None means that every step that ran agrees."""
    context = getattr(workload, "context", None)
    machine, seen, position = compiled.machine, 0, context.position - 1 if context else -1

    def compare(step: int, result: Numbers) -> None:
        nonlocal seen, position
        position += step == 0
        _, repeats, length = result.mantissas.shape
        count = repeats * ceil_div(length, machine.lanes)
        if seen + count > len(rows):
            raise _FoundError(None)
        found = _unpack(machine, rows["row"][seen : seen + count]).each(lambda part: part.reshape(repeats, -1))
        seen += count
        reduces = machine.vector_program[step].finish in REDUCTIONS
        lanes = np.arange(repeats)[:, None] % machine.lanes if reduces else np.arange(length)
        got, expected = found.at(np.arange(repeats)[:, None], lanes).values().ravel(), result.values().ravel()
        for element in np.flatnonzero(got != expected)[:1].tolist():
            values = float(got[element]), float(expected[element])
            raise _FoundError(Difference(position, step, compiled.steps[step].name, element, *values))

    try:
        decode_exactly(compiled, [workload], compare)
    except _FoundError as found:
        return found.args[0]
    return None


def _unpack(machine: Machine, rows: np.ndarray) -> Numbers:
    form = machine.floats
    bits = np.unpackbits(rows, axis=-1, bitorder="little")[:, : machine.row_bits].reshape(-1, form.width)
    return Numbers.unpack(form, bits @ (1 << np.arange(form.width)))
