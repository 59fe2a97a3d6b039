"""Where a decode step's energy goes."""

import numpy as np

from ...networks.census.inventory import ROUTED
from .loads import OFF_THE_ARRAY
from .passes import expert_group
from .points import Values
from .timing import Work, total


def part_watts(ideal: Work, step_seconds: Values) -> dict[str, Values]:
    """Of all the devices. Energy follows the mean rank and not the fullest, so the loads are the ideal pass's."""
    points, step = ideal.points, ideal.step
    layout, hardware, group = points.layout, points.hardware, expert_group(points)
    ranks = dict.fromkeys(ideal.loads, layout.tp * step.busy)
    ranks[ROUTED] = np.minimum(layout.tp * layout.dp, group * points.params.batch)
    # Microbatches that the batch does not fill cost nothing.
    passes = np.minimum(step.microbatches, np.maximum(1, points.params.batch / layout.dp)) / step_seconds
    size_bytes = total(load.size_bytes * ranks[part] for part, load in ideal.loads.items())
    joules = total(
        load.compute_seconds * ranks[part] * (hardware.vector_watts if part in OFF_THE_ARRAY else hardware.matrix_watts)
        for part, load in ideal.loads.items()
    )
    return {
        "idle": layout.count * hardware.idle_watts,
        "memory traffic": size_bytes * passes * hardware.joules_per_byte,
        "arithmetic": joules * passes,
    }
