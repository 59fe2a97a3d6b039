"""The bytes and operations of a pass on the fullest rank, summed over all the layers."""

from dataclasses import dataclass

import numpy as np

from ...hw.formats.blocks import ceil_div
from ...hw.formats.storage import NVFP4, Storage
from ...hw.formats.weights import CODE_BITS
from ...networks.census import EMBEDDING, HEAD, ROUTED, Attention, Recurrence, Routing, Weights
from .passes import Pass, expert_group, tokens_per_step
from .points import Points, Values
from .residency import kept_of
from .routing import distinct_experts, fullest_rank
from .steps import array_vectors, expert_vectors
from .tasks import CACHE, STATE, VECTOR

# The loads that a bound lets overlap the weights' products.
OFF_THE_ARRAY = (STATE, CACHE, VECTOR)
# A scan composes transitions in float32.
SCAN_BYTES = 4
# A score is compared, exponentiated and scaled, each a multiply-add's time on a vector lane.
SOFTMAX_OPERATIONS = 6


@dataclass(frozen=True)
class Load:
    """`compute_seconds` is at the peak rate."""

    size_bytes: Values
    operations: Values
    compute_seconds: Values

    def times(self, count: Values) -> "Load":
        return Load(self.size_bytes * count, self.operations * count, self.compute_seconds * count)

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
    loads, core, kept = dict[str, Load](), points.model.core, kept_of(points, step)

    def add(part: str, load: Load, kept_share: Values | float = 0) -> None:
        load = Load(load.size_bytes * (1 - kept_share), load.operations, load.compute_seconds) if core else load
        loads[part] = loads[part] + load if part in loads else load

    for weights in census.weights:
        if weights.part == ROUTED and census.routing and experts:
            add(ROUTED, _routed(points, step, weights, census.routing, experts), kept.experts)
        elif weights.part == EMBEDDING:
            rows = tokens * weights.size_bytes / census.vocabulary / points.layout.tp
            add(EMBEDDING, Load(rows, 0 * rows, 0 * rows))
        else:
            # Only a prompt's last token needs logits, but a core works out those of every token.
            used = step.sequences if step.is_prompt and weights.part == HEAD and not core else tokens
            add(weights.part, _dense(points, step, weights, used), kept.dense if weights.is_matrix else kept.small)
    if census.recurrence:
        add(STATE, _state(points, step, census.recurrence), kept.state)
    operations = tokens * (core or census).vector_operations / points.layout.tp
    for attention in census.attention:
        load, softmax = _cache(points, step, attention)
        add(CACHE, load, kept.cache)
        operations = operations + softmax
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


def _matrices(points: Points, weights: Weights, share: Values, reads: Values, uses: Values, vectors: Values) -> Load:
    each = 2 * weights.count * weights.is_matrix * share
    return Load(weights.size_bytes * share * reads, each * uses, each * vectors / matrix_rate(points, weights.storage))


def _dense(points: Points, step: Pass, weights: Weights, tokens: Values) -> Load:
    ranks = points.layout.tp
    share = step.share(weights.shards, ranks) if weights.shards else copied_share(points)
    vectors = array_vectors(points, step, tokens)
    return _matrices(points, weights, 1 / ranks if step.ideal else share, np.ones_like(tokens), tokens, vectors)


def _routed(points: Points, step: Pass, weights: Weights, routing: Routing, experts: ExpertLoad) -> Load:
    share = step.share(weights.shards, expert_group(points) / points.layout.ep) / routing.experts
    vectors = expert_vectors(points, step, routing.experts, experts.distinct, experts.choices)
    return _matrices(points, weights, share, experts.distinct, experts.choices, vectors)


def _state(points: Points, step: Pass, recurrence: Recurrence) -> Load:
    """Drafts are checked without writing the state, and the accepted ones are computed again."""
    hardware, share = points.hardware, step.sequences * step.share(recurrence.heads, points.layout.tp)
    replayed = (points.params.drafts > 0) * tokens_per_step(points) / (1 + points.params.drafts)
    tokens = step.tokens if step.is_prompt else step.tokens * (1 + replayed)
    size_bytes = 2 * points.model.state_bytes * share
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


def _cache(points: Points, step: Pass, attention: Attention) -> tuple[Load, Values]:
    """`cp` ranks pool their heads, and each takes a share of the positions. Also gives the vector lanes' operations."""
    hardware, layout, each = points.hardware, points.layout, points.model.cache.bytes_each
    positions = step.sequences * np.minimum(step.context, attention.reach) / layout.cp
    head_ranks = layout.tp / layout.cp
    heads, cache_heads = (step.share(count, head_ranks) for count in (attention.heads, attention.cache_heads))
    operations = attention.operations * positions * step.tokens * heads
    once = attention.layers * attention.cached * positions * cache_heads
    # Under sparse attention each token picks its own positions, so a step's tokens may read the whole cache.
    reads = np.maximum(1, np.minimum(step.context / attention.chosen, step.tokens)) if attention.chosen else 1
    if step.is_prompt and not attention.chosen:
        expanded = attention.expanded_dim / (attention.key_dim + attention.value_dim)
        operations = operations * np.where(hardware.is_cores, 1, expanded)
    bits = points.model.cache.bits
    queries = (1 if attention.chosen else step.tokens) * attention.heads * heads / (attention.cache_heads * cache_heads)
    array_rate = hardware.mixed_rate / ceil_div(bits, CODE_BITS) * queries / array_vectors(points, step, queries)
    # A GPU can multiply an 8-bit cache as it is, and its softmax hides behind the products.
    rate = np.where(hardware.is_cores, array_rate, hardware.byte_rate if bits <= 8 else hardware.wide_rate)
    softmax = SOFTMAX_OPERATIONS * attention.layers * attention.heads * heads * positions * step.tokens
    return Load(each * once * reads, operations, operations / rate), softmax * hardware.is_cores
