"""What a die's cores keep between steps, by the compiler's rules, of a rank's share of the model."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .core import Core
from .passes import Pass, expert_group
from .points import Points, Values
from .tasks import Block, Product, matrix_beats


@dataclass(frozen=True)
class Kept:
    """Each is the share that is not read from memory. More sequences than a core has slots take long turns in them.

    `order` has each sub-layer in turn with its own `dense` share, unless no weights are kept.
    """

    dense: Values | float = 0
    experts: Values | float = 0
    small: Values | float = 0
    state: Values | float = 0
    cache: Values | float = 0
    order: tuple[tuple[Block, Values], ...] = ()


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
    order = _kept_in_order(core, room * ranks) if core.kept_weight_bytes else ()
    sizes = {block: core.build.port_bytes * matrix_beats([block], routed=False) / block.count for block in core.blocks}

    small = core.build.port_bytes * sum(block.count * block.small_beats for block in core.blocks)
    state = small + slots * model.state_bytes
    spare = cores * core.kept_state_bytes * ranks
    has_cache = (slots == 1) & (step.context <= core.chip.cache_positions)
    return Kept(
        dense=np.minimum(1, sum(share * sizes[block] for block, share in order) / dense),
        order=order,
        experts=np.clip(whole_layers / layers, 0, 1),
        small=np.where(small <= spare, 1.0, 0),
        state=np.where(state <= spare, 1.0, 0),
        cache=np.where(has_cache & (state + model.entry_bytes * core.chip.cache_positions <= spare), 1.0, 0),
    )


def _kept_in_order(core: Core, room: Values) -> tuple[tuple[Block, Values], ...]:
    """Each sub-layer in turn, with the share of its matrices that is kept in `room` bytes."""
    rooms, owners = np.unique(room, return_inverse=True)
    shares = np.array([_first_fit(core, each) for each in rooms.tolist()])[owners]
    return tuple(zip(_in_order(core), shares.T, strict=True))


def _in_order(core: Core) -> list[Block]:
    owners = {place: block for block in core.blocks for place in block.places}
    return [owners[place] for place in sorted(owners)]


@lru_cache(maxsize=4096)
def _first_fit(core: Core, room: float) -> tuple[float, ...]:
    """A matrix is kept whole, if it fits in what those before it leave."""
    shares = []
    for block in _in_order(core):
        sizes, kept = [core.build.port_bytes * each.beats for each in block.tasks if isinstance(each, Product)], []
        for size in sizes:
            if size <= room:
                kept.append(size)
                room -= size
        shares.append(sum(kept) / sum(sizes))
    return tuple(shares)
