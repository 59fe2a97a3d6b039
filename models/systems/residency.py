"""What a die's cores keep between steps, by the compiler's rules, of a rank's share of the model."""

from dataclasses import dataclass

import numpy as np

from .passes import Pass, expert_group
from .points import Points, Values
from .tasks import matrix_beats


@dataclass(frozen=True)
class Kept:
    """Each is the share that is not read from memory. More sequences than a core has slots take long turns in them."""

    dense: Values | float = 0
    experts: Values | float = 0
    small: Values | float = 0
    state: Values | float = 0
    cache: Values | float = 0


def kept_of(points: Points, step: Pass) -> Kept:
    model, layout = points.model, points.layout
    if not (core := model.core) or not (core.kept_weight_bytes or core.kept_state_bytes):
        return Kept()
    census, cores, ranks, slots = model.census, points.hardware.cores, layout.tp * layout.pp, core.chip.step_sequences
    dense, expert = (core.build.port_bytes * matrix_beats(core.blocks, routed=each) for each in (False, True))
    routed = expert * census.routing.experts if census.routing else 0
    # The matrices that every token uses come first, and a layer's experts are kept all or none.
    room, layers = cores * core.kept_weight_bytes, census.routing.layers if census.routing else 1
    whole_layers = np.floor((room - dense / ranks) * expert_group(points) * layers / max(routed, 1)) * layout.pp

    small = core.build.port_bytes * sum(block.count * block.small_beats for block in core.blocks)
    state = small + slots * model.state_bytes
    spare = cores * core.kept_state_bytes * ranks
    has_cache = (slots == 1) & (step.context <= core.chip.cache_positions)
    return Kept(
        dense=np.minimum(1, room * ranks / dense),
        experts=np.clip(whole_layers / layers, 0, 1),
        small=np.where(small <= spare, 1.0, 0),
        state=np.where(state <= spare, 1.0, 0),
        cache=np.where(has_cache & (state + model.entry_bytes * core.chip.cache_positions <= spare), 1.0, 0),
    )
