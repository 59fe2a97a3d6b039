"""Where energy goes. It follows the mean rank and not the fullest, so the loads are an ideal pass's."""

import numpy as np

from ...networks.census import ROUTED
from .passes import expert_group
from .points import Values
from .tasks import STATE, VECTOR
from .timing import Work, total


def part_watts(ideal: Work, step_seconds: Values) -> dict[str, Values]:
    """Gives the power of all the devices while they decode, by part."""
    points, layout = ideal.points, ideal.points.layout
    # Microbatches that the batch does not fill cost nothing.
    passes = np.minimum(ideal.step.microbatches, np.maximum(1, points.params.batch / layout.dp)) / step_seconds
    active = {name: joules * passes for name, joules in pass_joules(ideal).items()}
    return {"idle": layout.count * points.hardware.idle_watts, **active}


def pass_joules(ideal: Work) -> dict[str, Values]:
    """What a pass adds to the devices' idle energy."""
    points, step = ideal.points, ideal.step
    layout, hardware = points.layout, points.hardware
    ranks = dict.fromkeys(ideal.loads, layout.tp * step.busy)
    ranks[ROUTED] = np.minimum(layout.tp * layout.dp, expert_group(points) * step.busy)
    size_bytes = total(load.size_bytes * ranks[part] for part, load in ideal.loads.items())
    watts = {part: hardware.vector_watts if part in (STATE, VECTOR) else hardware.matrix_watts for part in ideal.loads}
    joules = total(load.compute_seconds * ranks[part] * watts[part] for part, load in ideal.loads.items())
    return {"memory traffic": size_bytes * hardware.joules_per_byte, "arithmetic": joules}
