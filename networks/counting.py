"""Adds up a network's census from the specs of its sub-layers."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..hw.formats.storage import Storage
from .census import EMBEDDING, HEAD, NORMS, Attention, Census, Recurrence, Routing, Weights, merged
from .description import Network
from .layers.spec import Role, Shape, SubLayer
from .nano import NanoShape, small_format

# Multiply-adds and table look-ups for each element, about as many as a chip's programs take.
_PER_HIDDEN, _PER_CHANNEL, _PER_GATED, _PER_CHOICE = 4, 40, 10, 3

Layers = TypeVar("Layers", Attention, Recurrence)


class Counted(NamedTuple):
    """A tensor, by its name in the description. A routed expert's stands for those of all its layer's experts."""

    name: str
    shape: Shape
    role: Role

    @property
    def is_matrix(self) -> bool:
        """Whether it multiplies a vector, as neither the embedding nor a convolution's taps do."""
        return len(self.shape) == 2 and self.name != "emb" and not self.name.endswith("conv")

    def stored(self, storage: Storage, copies: int | None = None, extra_bytes: float = 0) -> Weights:
        """All its copies, or so many of them, in one format. Each takes `extra_bytes` beside its elements' own."""
        role = self.role
        copies = role.copies if copies is None else copies
        count, gathered = (
            math.prod(self.shape) * copies,
            min(self.shape) * copies * (self.is_matrix and not role.pieces),
        )
        return Weights(role.part, count, storage, self.is_matrix, role.pieces, gathered, extra_bytes * copies)


def count_network(name: str, network: Network, stored: Callable[[Counted], Iterable[Weights]]) -> Census:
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
        weights=merged(weights for tensor in _tensors(network) for weights in stored(tensor)),
        vector_operations=2 * elementwise,
        tied=network.tied,
        recurrence=recurrence,
        attention=_gathered(each for work in works for each in work.attention),
        routing=_routing(routings) if routings else None,
    )


def count_nano(name: str, shape: NanoShape) -> Census:
    def stored(tensor: Counted) -> Iterator[Weights]:
        group = min(shape.group, tensor.shape[-1])
        yield tensor.stored(Storage("int16", 16) if small_format(tensor.name) else Storage("int4", 4, 24, group))

    return count_network(name, shape.network, stored)


def _tensors(network: Network) -> Iterator[Counted]:
    specs: dict[str, SubLayer] = {
        f"L{index}.{spec.prefix}": spec
        for index, layer in enumerate(network.layers)
        for spec in (layer.attention, layer.feed_forward)
    }
    for name, shape in network.tensors(one_expert=True):
        words = name.split(".", 2)
        if spec := specs.get(".".join(words[:2])):
            yield Counted(name, shape, spec.role(words[2]))
        elif name in ("emb", "head"):
            yield Counted(name, shape, Role(EMBEDDING if name == "emb" else HEAD, network.vocabulary))
        else:
            yield Counted(name, shape, Role("AttnRes" if "res_" in name else NORMS))


def _gathered(layers: Iterable[Layers]) -> tuple[Layers, ...]:
    return tuple(replace(each, layers=count) for each, count in Counter(layers).items())


def _routing(layers: list[Routing]) -> Routing:
    counts = tuple(each.experts for each in layers)
    uneven = counts if len(set(counts)) > 1 else ()
    return replace(layers[0], layers=len(layers), experts=round(sum(counts) / len(counts)), uneven=uneven)
