"""The bytes and operations of a pass on the fullest rank, summed over all the layers."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.storage import NVFP4, Storage
from ...networks.census.inventory import EMBEDDING, HEAD, ROUTED, Attention, Recurrence, Routing, Weights
from .passes import Pass, expert_group, tokens_per_step
from .points import Points, Values
from .routing import distinct_experts, fullest_rank

STATE, CACHE, VECTOR = "recurrent state", "attention cache", "vector work"
# The loads that are not the matrix unit's.
OFF_THE_ARRAY = (STATE, CACHE, VECTOR)
# A scan composes transitions in float32.
SCAN_BYTES = 4
HISTORY_BYTES = 2


@dataclass(frozen=True)
class Load:
    """`compute_seconds` is at the peak rate."""

    size_bytes: Values
    operations: Values
    compute_seconds: Values

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.size_bytes + other.size_bytes,
            self.operations + other.operations,
            self.compute_seconds + other.compute_seconds,
        )


@dataclass(frozen=True)
class ExpertLoad:
    """Of one layer, on one rank. `excess` is the choices past the mean that MoonEP moves to other ranks."""

    distinct: Values
    choices: Values
    excess: Values


def expert_load(points: Points, step: Pass, routing: Routing) -> ExpertLoad:
    tokens, ranks = step.pooled * step.tokens, points.layout.ep
    mean = tokens * routing.chosen / ranks
    if step.ideal:
        return ExpertLoad(distinct_experts(routing, tokens) / ranks, mean, 0 * mean)
    distinct, choices = fullest_rank(routing, tokens, ranks)
    choices = np.maximum(choices, np.minimum(points.assume.expert_skew, ranks) * mean)
    excess = points.params.moonep * np.maximum(0, choices - np.ceil(mean))
    return ExpertLoad(distinct, choices - excess, excess)


def loads_of(points: Points, step: Pass, experts: ExpertLoad | None) -> dict[str, Load]:
    census, tokens = points.model.census, step.sequences * step.tokens
    loads: dict[str, Load] = {}

    def add(part: str, load: Load) -> None:
        loads[part] = loads[part] + load if part in loads else load

    for weights in census.weights:
        if weights.part == ROUTED and census.routing and experts:
            add(ROUTED, _routed(points, step, weights, census.routing, experts))
        elif weights.part == EMBEDDING:
            rows = tokens * weights.size_bytes / census.vocabulary / points.layout.tp
            add(EMBEDDING, Load(rows, 0 * rows, 0 * rows))
        else:
            # Only a prompt's last token needs logits.
            is_last_only = step.is_prompt and weights.part == HEAD
            add(weights.part, _dense(points, step, weights, step.sequences if is_last_only else tokens))
    if census.recurrence:
        add(STATE, _state(points, step, census.recurrence))
    for attention in census.attention:
        add(CACHE, _cache(points, step, attention))
    operations = tokens * census.vector_operations / points.layout.tp
    add(VECTOR, Load(0 * operations, operations, operations / points.hardware.vector_rate))
    return loads


def matrix_rate(points: Points, storage: Storage) -> Values:
    """On a GPU, integer weights meet 16-bit activations, and are widened to match."""
    hardware = points.hardware
    if storage.bits <= 4:
        rate = hardware.fp4_rate if storage.name == NVFP4.name else hardware.mixed_rate
    else:
        rate = hardware.byte_rate if storage.bits <= 8 else hardware.wide_rate * min(1, 16 / storage.bits)
    return np.where(hardware.is_cores, rate, hardware.wide_rate) if storage.name.startswith("int") else rate


def copied_share(points: Points) -> Values:
    """What a rank holds of the weights whose result every rank needs."""
    return np.where(points.hardware.is_cores, 1 / points.layout.tp, 1)


def state_bytes(points: Points, recurrence: Recurrence) -> float:
    """Of one sequence, with its convolutions' history."""
    return recurrence.elements * points.model.state.bytes_each + recurrence.layers * recurrence.history * HISTORY_BYTES


def _matrices(points: Points, weights: Weights, share: Values, reads: Values, uses: Values) -> Load:
    operations = 2 * weights.count * weights.is_matrix * share * uses
    return Load(weights.size_bytes * share * reads, operations, operations / matrix_rate(points, weights.storage))


def _dense(points: Points, step: Pass, weights: Weights, tokens: Values) -> Load:
    ranks, reads = points.layout.tp, tokens / points.hardware.weight_reuse
    if step.ideal:
        return _matrices(points, weights, 1 / ranks, np.maximum(1, reads), tokens)
    share = step.share(weights.pieces, ranks) if weights.pieces else copied_share(points)
    return _matrices(points, weights, share, np.ceil(reads), tokens)


def _routed(points: Points, step: Pass, weights: Weights, routing: Routing, experts: ExpertLoad) -> Load:
    share = step.share(weights.pieces, expert_group(points) / points.layout.ep) / routing.experts
    reads = np.maximum(experts.distinct, experts.choices / points.hardware.weight_reuse)
    return _matrices(points, weights, share, reads, experts.choices)


def _state(points: Points, step: Pass, recurrence: Recurrence) -> Load:
    """Drafts are checked without writing the state, and the accepted ones are computed again."""
    hardware, share = points.hardware, step.sequences * step.share(recurrence.heads, points.layout.tp)
    tokens = step.tokens if step.is_prompt else step.tokens + (points.params.drafts > 0) * tokens_per_step(points)
    size_bytes = 2 * state_bytes(points, recurrence) * share * np.where(hardware.is_cores, tokens, 1)
    operations = recurrence.operations * share * tokens
    if not step.is_prompt:
        return Load(size_bytes, operations, operations / hardware.state_rate)

    # In a chunk, a token meets the chunk's others in five triangular products, and the state in three. A segment under
    # context parallelism also builds its transition, in two more.
    key, value, cp = recurrence.key_dim, recurrence.value_dim, points.layout.cp
    within = np.minimum(points.assume.chunk_tokens, tokens) * (3 * key + 2 * value) / 2
    products = tokens * (within + 3 * key * value + (cp > 1) * 2 * key**2) + (cp - 1) * cp * key**2 * value
    chunkwise = 2 * recurrence.layers * recurrence.heads * share * products
    return Load(
        size_bytes,
        np.where(hardware.is_cores, operations, chunkwise),
        np.where(hardware.is_cores, operations / hardware.state_rate, chunkwise / hardware.wide_rate),
    )


def _cache(points: Points, step: Pass, attention: Attention) -> Load:
    """`cp` ranks pool their heads, and each takes a share of the positions."""
    hardware, layout, each = points.hardware, points.layout, points.model.cache.bytes_each
    positions = step.sequences * np.minimum(step.context, attention.reach) / layout.cp
    head_ranks = layout.tp / layout.cp
    operations = attention.operations * positions * step.tokens * step.share(attention.heads, head_ranks)
    once = attention.layers * attention.cached * positions * step.share(attention.cache_heads, head_ranks)
    # Under sparse attention each token picks its own positions, so a step's tokens may read the whole cache.
    shared = np.clip(step.context / attention.chosen, 1, step.tokens) if attention.chosen else 1
    size_bytes = each * once * np.where(hardware.is_cores, step.tokens, shared)
    if step.is_prompt and not attention.chosen:
        expanded = attention.expanded_dim / (attention.key_dim + attention.value_dim)
        operations = operations * np.where(hardware.is_cores, 1, expanded)
    # A GPU can multiply an 8-bit cache as it is.
    is_narrow = (points.model.cache.bits <= 8) & (hardware.is_cores == 0)
    rate = np.where(is_narrow, hardware.byte_rate, hardware.attention_rate)
    return Load(size_bytes, operations, operations / rate)
