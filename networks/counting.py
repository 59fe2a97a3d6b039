"""Adds up a network's census from the specs of its sub-layers."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from ..hw.formats.storage import Storage
from .census import Attention, Census, Recurrence, Routing, Weights, merged
from .description import NamedTensor, Network
from .nano import NanoShape, small_format

# Multiply-adds and table look-ups for each element, about as many as a chip's programs take.
_PER_HIDDEN, _PER_CHANNEL, _PER_GATED, _PER_CHOICE = 4, 40, 10, 3

Layers = TypeVar("Layers", Attention, Recurrence)


def weights_of(tensor: NamedTensor, storage: Storage, copies: int | None = None, extra_bytes: float = 0) -> Weights:
    """Counts all of a tensor's copies, or so many, in one format. Each takes `extra_bytes` beside its elements."""
    role = tensor.role
    copies = role.copies if copies is None else copies
    count = math.prod(tensor.shape) * copies
    gathered = min(tensor.shape) * copies if tensor.is_matrix and not role.shards else 0
    return Weights(role.part, count, storage, tensor.is_matrix, role.shards, gathered, extra_bytes * copies)


def count_network(name: str, network: Network, stored: Callable[[NamedTensor], Iterable[Weights]]) -> Census:
    """`stored` says how the model's files hold a tensor."""
    works = [spec.work(network.hidden) for spec in network.specs()]
    recurrences = _gathered(work.recurrence for work in works if work.recurrence)
    routings = [work.routing for work in works if work.routing]
    sources = sum(1 + index // (network.block_size or math.inf) for index in range(len(network.layers)))
    elementwise = (
        _PER_HIDDEN * 2 * int(sources) * network.hidden
        + _PER_CHANNEL * sum(each.layers * each.heads * each.value_dim for each in recurrences)
        + _PER_GATED * sum(work.gated for work in works)
        + _PER_CHOICE * sum(each.chosen * each.experts for each in routings)
    )
    # Configs give one size for all of a model's recurrent layers.
    (recurrence,) = recurrences or (None,)
    return Census(
        name=name,
        network=network,
        hidden=network.hidden,
        vocabulary=network.vocabulary,
        layers=len(network.layers),
        max_positions=network.max_positions,
        weights=merged(weights for tensor in network.tensors(one_expert=True) for weights in stored(tensor)),
        vector_operations=2 * elementwise,
        tied=network.tied,
        recurrence=recurrence,
        attention=_gathered(each for work in works for each in work.attention),
        routing=_routing(routings) if routings else None,
    )


def count_nano(name: str, shape: NanoShape) -> Census:
    def stored(tensor: NamedTensor) -> Iterator[Weights]:
        group = min(shape.group, tensor.shape[-1])
        yield weights_of(tensor, Storage("int16", 16) if small_format(tensor.name) else Storage("int4", 4, 24, group))

    return count_network(name, shape.network, stored)


def _gathered(layers: Iterable[Layers]) -> tuple[Layers, ...]:
    return tuple(replace(each, layers=count) for each, count in Counter(layers).items())


def _routing(layers: list[Routing]) -> Routing:
    counts = tuple(each.experts for each in layers)
    uneven = counts if len(set(counts)) > 1 else ()
    return replace(layers[0], layers=len(layers), experts=round(sum(counts) / len(counts)), uneven=uneven)
