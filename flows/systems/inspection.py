"""What a model holds, and what a token makes it read and compute."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...hw.technology.systems import SystemParams
from ...models.systems.routing import distinct_experts
from ...networks.census import EMBEDDING, ROUTED, Census, Routing
from .models import Source, open_census, served


@dataclass(frozen=True, kw_only=True)
class PartCount:
    """A multiply-add is two operations. `bytes_per_step` is for the whole batch."""

    name: str
    formats: tuple[str, ...]
    parameters: int
    active_parameters: int
    stored_bytes: int
    bytes_per_token: int
    bytes_per_step: int
    operations_per_token: int


@dataclass(frozen=True, kw_only=True)
class ParameterCounts:
    """`active` counts the head, and not the embedding."""

    text: int
    active: int
    vision: int
    total: int


@dataclass(frozen=True, kw_only=True)
class Operations:
    """The operations of one token, at the given context."""

    weights: int
    state: int
    attention: int
    total: int


@dataclass(frozen=True, kw_only=True)
class InspectResult:
    """Counted from the model's sizes. State, history and cache are one sequence's.

    `cache_elements_per_token` is what the cache keeps growing by; layers with a sliding window stop at
    `window_cache_elements`. `distinct_experts` is a layer's mean, if each token of the batch chooses at random.
    """

    model: str
    batch: int
    context: int
    layers: int
    recurrent_layers: int
    attention_layers: int
    max_positions: int
    parameters: ParameterCounts
    parts: tuple[PartCount, ...]
    weight_bytes: int
    vision_bytes: int
    weight_bytes_per_token: int
    weight_bytes_per_step: int
    distinct_experts: float
    operations_per_token: Operations
    state_format: str
    state_elements: int
    state_bytes: int
    history_elements: int
    history_bytes: int
    cache_format: str
    cache_elements_per_token: int
    cache_bytes_per_token: int
    window_cache_elements: int
    cache_bytes: int


def inspect(
    model: Source,
    *,
    batch: int | str = 1,
    context: int | str = 8192,
    dense: str | None = None,
    experts: str | None = None,
    state: str | None = None,
    cache: str | None = None,
) -> InspectResult:
    """Weights are as the model stores them, unless `dense` or `experts` names another format."""
    sizes: dict[str, Any] = {"batch": batch, "context": context}
    params = SystemParams(**sizes, dense=dense, experts=experts, state=state, cache=cache)
    stored = served(open_census(model), params)
    census, recurrence = stored.census, stored.census.recurrence
    distinct = _distinct(census.routing, params.batch) if census.routing else 0.0
    parts = sorted(
        (_count(census, part, params.batch, distinct) for part in census.parts), key=lambda p: -p.bytes_per_token
    )
    text, vision = sum(part.parameters for part in parts), census.vision.parameters if census.vision else 0
    kept = [(each, min(params.context, each.window or params.context)) for each in census.attention]
    operations = {
        "weights": sum(part.operations_per_token for part in parts),
        "state": recurrence.operations if recurrence else 0,
        "attention": sum(each.operations * int(min(params.context, each.reach)) for each in census.attention),
    }
    elements, history = (recurrence.elements, recurrence.layers * recurrence.history) if recurrence else (0, 0)
    growth = sum(each.layers * each.cached for each in census.attention if not each.window)
    return InspectResult(
        model=census.name,
        batch=params.batch,
        context=params.context,
        layers=census.layers,
        recurrent_layers=recurrence.layers if recurrence else 0,
        attention_layers=sum(each.layers for each in census.attention if each.value_dim),
        max_positions=census.max_positions,
        parameters=ParameterCounts(
            text=text, active=sum(part.active_parameters for part in parts), vision=vision, total=text + vision
        ),
        parts=tuple(parts),
        weight_bytes=sum(part.stored_bytes for part in parts),
        vision_bytes=round(vision * census.vision.storage.bytes_each) if census.vision else 0,
        weight_bytes_per_token=sum(part.bytes_per_token for part in parts),
        weight_bytes_per_step=sum(part.bytes_per_step for part in parts),
        distinct_experts=round(distinct, 6),
        operations_per_token=Operations(**operations, total=sum(operations.values())),
        state_format=stored.state.name,
        state_elements=elements,
        state_bytes=round(elements * stored.state.bytes_each),
        history_elements=history,
        history_bytes=round(history * stored.history.bytes_each),
        cache_format=stored.cache.name,
        cache_elements_per_token=growth,
        cache_bytes_per_token=round(growth * stored.cache.bytes_each),
        window_cache_elements=sum(each.layers * each.cached * (each.window or 0) for each in census.attention),
        cache_bytes=round(
            sum(each.layers * each.cached * positions for each, positions in kept) * stored.cache.bytes_each
        ),
    )


def _experts_by_layer(routing: Routing) -> tuple[int, ...]:
    return routing.uneven or (routing.experts,)


def _distinct(routing: Routing, batch: int) -> float:
    layers = [replace(routing, experts=count) for count in _experts_by_layer(routing)]
    return float(np.mean([distinct_experts(layer, np.array(batch)) for layer in layers]))


def _count(census: Census, part: str, batch: int, distinct: float) -> PartCount:
    """A token uses `used` of a part's `copies`, and a batch `touched` of them."""
    used, touched, copies = 1, 1.0, 1
    if part == ROUTED and census.routing:
        layers = _experts_by_layer(census.routing)
        used, touched, copies = census.routing.chosen * len(layers), distinct * len(layers), sum(layers)
    elif part == EMBEDDING:
        touched, copies = min(batch, census.vocabulary), census.vocabulary
    weights = census.parts[part]
    count, size_bytes = sum(each.count for each in weights), round(sum(each.size_bytes for each in weights))
    return PartCount(
        name=part,
        formats=tuple(dict.fromkeys(each.storage.name for each in sorted(weights, key=lambda each: -each.count))),
        parameters=count * census.is_stored(part),
        active_parameters=count * used // copies * (part != EMBEDDING),
        stored_bytes=size_bytes * census.is_stored(part),
        bytes_per_token=size_bytes * used // copies,
        bytes_per_step=round(size_bytes / copies * touched),
        operations_per_token=2 * sum(each.count for each in weights if each.is_matrix) * used // copies,
    )
