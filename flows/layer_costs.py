"""What each layer of a run costs in bytes, cycles and error."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..compiler.compiler import Compiled
from ..hw.formats.blocks import Floats
from ..models.exact.floats import Numbers
from .profile import Profile


@dataclass(frozen=True)
class LayerCost:
    """Per token: the bytes of the matrices that a layer uses, kept or not, and its cycles if they were simulated.

    `error` is the relative RMS error of the layer's output over the run, so it includes that of the layers before.
    """

    name: str
    weight_bytes: int
    cycles: float | None
    error: float


class LayerOutputs:
    """Watches the exact model, and keeps the residual stream after each layer."""

    def __init__(self, compiled: Compiled) -> None:
        self._rows = {compiled.steps.index(step): list[Floats]() for step in compiled.layer_ends}

    def __call__(self, step: int, result: Numbers) -> None:
        if step in self._rows:
            self._rows[step].append(result.values()[0, 0])

    def rows(self) -> Floats:
        """`[position, layer, channel]`."""
        rows = np.array(list(self._rows.values()))
        return rows.swapaxes(0, 1) if rows.size else rows


def layer_costs(
    compiled: Compiled, outputs: Floats, expected: Floats, profile: Profile | None
) -> tuple[LayerCost, ...]:
    """`expected` is the float reference's `outputs`."""
    sizes = Counter[str]()
    for product in filter(None, (step.product for step in compiled.steps)):
        sizes[product.matrix.partition(".")[0]] += compiled.layout.matrix_bytes(product)
    costs = []
    for index in range(len(compiled.layer_ends)):
        name, wanted = f"L{index}", expected[:, index]
        cycles = profile and round(sum(part.total for part in profile.parts if part.name.startswith(f"{name}.")), 2)
        error = np.linalg.norm(outputs[:, index] - wanted) / (np.linalg.norm(wanted) or math.inf)
        costs.append(LayerCost(name, sizes[name], cycles, float(error)))
    return tuple(costs)
