"""What each layer of a run costs in bytes, cycles and error."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...compiler.graph import Product, Route
from ...compiler.images.image import whole_block
from ...compiler.pipeline import Compiled
from ...hw.formats.blocks import Floats
from .profile import Profile


@dataclass(frozen=True)
class LayerCost:
    """`weight_bytes` and `cycles` are per token. The bytes count matrices on the chip as well as those in memory.

    `error` is the relative RMS error of the layer's output over the run, so it includes that of the layers before.
    """

    name: str
    weight_bytes: int
    cycles: float | None
    error: float


def weight_bytes(compiled: Compiled) -> Counter[str]:
    """Returns the bytes of the matrices that one token uses, by part of the model."""
    sizes = Counter[str]()
    for node in compiled.graph.nodes:
        uses, times = (node.body, node.count) if isinstance(node, Route) else ((node,), 1)
        sizes[node.part] += times * sum(
            compiled.image.block_bytes(whole_block(each)) for each in uses if isinstance(each, Product)
        )
    return sizes


def layer_costs(
    compiled: Compiled, outputs: Floats, expected: Floats, profile: Profile | None
) -> tuple[LayerCost, ...]:
    """`outputs` are `[position, layer, channel]`, and `expected` is the float reference's."""
    costs, sizes = list[LayerCost](), weight_bytes(compiled)
    for index in range(len(compiled.graph.layer_outputs)):
        name, wanted = f"L{index}", expected[:, index]
        cycles = profile and round(sum(part.total for part in profile.parts if part.name.startswith(f"{name}.")), 2)
        error = np.linalg.norm(outputs[:, index] - wanted) / (np.linalg.norm(wanted) or math.inf)
        costs.append(
            LayerCost(
                name, sum(size for part, size in sizes.items() if part.startswith(f"{name}.")), cycles, float(error)
            )
        )
    return tuple(costs)
