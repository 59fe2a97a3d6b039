"""What the fullest device holds."""

import numpy as np

from ...networks.census import EMBEDDING, HEAD, ROUTED
from .loads import copied_share
from .passes import expert_group, fullest_share, prompt_tokens
from .points import Points, Values
from .tasks import CACHE, STATE
from .timing import total


def missing_bytes(points: Points) -> Values:
    return np.maximum(0, total(held_bytes(points).values()) - points.hardware.memory_bytes)


def held_bytes(points: Points) -> dict[str, Values]:
    census, layout, params = points.model.census, points.layout, points.params
    stage, sequences = fullest_share(census.layers, layout.pp), np.ceil(params.batch / layout.dp)
    # One of the sequences is the one whose prompt is being read, which may be longer than the mean.
    lengths = ((sequences - 1, params.context), (1, np.maximum(params.context, prompt_tokens(points))))
    held = {"dense weights": 0 * stage}
    for weights in census.weights:
        if weights.part == ROUTED and census.routing:
            share = fullest_share(census.routing.experts, layout.ep)
            share = share * fullest_share(weights.shards, expert_group(points) / layout.ep)
            held[ROUTED] = held.get(ROUTED, 0) + weights.size_bytes * share * stage
            # MoonEP fetches one layer's copies while it uses those of the layer before.
            spare = 2 * weights.size_bytes * share / census.routing.layers * params.moonep * (layout.ep > 1)
            held["redundant experts"] = held.get("redundant experts", 0) + spare
            continue
        share = fullest_share(weights.shards, layout.tp) if weights.shards else copied_share(points)
        # The embedding and the head are on different stages, if there are two.
        on_stage = {EMBEDDING: (layout.pp == 1) * (not census.tied), HEAD: 1}.get(weights.part, stage)
        held["dense weights"] = held["dense weights"] + weights.size_bytes * share * on_stage
    if census.vision:
        held["vision encoder"] = census.vision.parameters * census.vision.storage.bytes_each * copied_share(points)

    if state := census.recurrence:
        share = sequences * stage * fullest_share(state.heads, layout.tp)
        each = points.model.state_bytes
        held[STATE] = each * share
        spacing = params.checkpoint_every
        spaced = total(count * (length // np.maximum(spacing, 1)) for count, length in lengths) / sequences
        saved = np.where(spacing > 0, spaced, params.cached > 0)
        held["state checkpoints"] = each * share * saved
        # A key, a decay, a value and a strength for each head and unconfirmed token.
        inputs = (
            state.layers * state.heads * (2 * state.key_dim + state.value_dim + 1) * points.model.history.bytes_each
        )
        held["draft inputs"] = inputs * share * (params.drafts + (params.drafts > 0))
    for attention in census.attention:
        positions = total(
            count * np.ceil(np.minimum(length + params.drafts, attention.window or np.inf) / layout.cp)
            for count, length in lengths
        )
        share = stage * fullest_share(attention.cache_heads, layout.tp / layout.cp)
        each = attention.layers * attention.cached * points.model.cache.bytes_each
        held[CACHE] = held.get(CACHE, 0) + each * positions * share
    held["reserved"] = points.hardware.memory_bytes * points.assume.reserved_share
    return held
