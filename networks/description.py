"""The one description of a language model: a spec for each sub-layer, and the tensors that follow from them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from ..hw.formats.blocks import Floats
from .census import ATTNRES, EMBEDDING, HEAD, NORMS
from .layers.spec import Role, Shape, SubLayer, Use

# Tensors by the names of `Network.tensors`, with a file's conventions undone: a norm's tensor is its gain, and
# `kda.A` is the slope itself.
Parameters = Mapping[str, Floats]
Spec = TypeVar("Spec", bound=SubLayer)


class NamedTensor(NamedTuple):
    """One of a network's tensors, without its values. A matrix's shape is `[out, in]`."""

    name: str
    shape: Shape
    role: Role

    @property
    def is_matrix(self) -> bool:
        return self.role.is_matrix(self.shape)


@dataclass(frozen=True)
class Layer:
    attention: SubLayer
    feed_forward: SubLayer


@dataclass(frozen=True, kw_only=True)
class Network:
    """`block_size` is AttnRes's, or None for a plain residual. With `tied`, the head has the embedding's values.

    `stated` are the specs that its config gives, even if no layer has them: the hashes in stored files cover those.
    """

    hidden: int
    vocabulary: int
    max_positions: int
    layers: tuple[Layer, ...]
    block_size: int | None
    eps: float = 1e-5
    tied: bool = False
    stated: tuple[SubLayer, ...] = field(default=(), compare=False, repr=False)

    @property
    def parameter_count(self) -> int:
        stored = (each for each in self.tensors(one_expert=True) if not (self.tied and each.role.part == HEAD))
        return sum(math.prod(each.shape) * each.role.copies for each in stored)

    @cached_property
    def _roles(self) -> dict[str, Role]:
        return {each.name: each.role for each in self.tensors(one_expert=True)}

    def role_of(self, tensor: str) -> Role:
        # There may be very many routed experts, so only the first of a layer is listed.
        return self._roles.get(tensor) or self.spec_of(tensor).role(tensor.split(".", 2)[2])

    def specs(self, kind: type[Spec] = SubLayer) -> list[Spec]:
        """The sub-layers of one type, in order."""
        return [spec for each in self.layers for spec in (each.attention, each.feed_forward) if isinstance(spec, kind)]

    def spec_of(self, tensor: str) -> Any:
        """The spec of the sub-layer that has this tensor."""
        index, prefix = tensor.split(".")[:2]
        layer = self.layers[int(index.removeprefix("L"))]
        return layer.attention if layer.attention.prefix == prefix else layer.feed_forward

    def with_sizes(self, kind: type[SubLayer], **sizes: Any) -> Self:
        """A copy in which every sub-layer of one type has these sizes."""

        def resized(spec: SubLayer) -> SubLayer:
            return replace(spec, **sizes) if isinstance(spec, kind) else spec

        return replace(self, layers=tuple(Layer(resized(x.attention), resized(x.feed_forward)) for x in self.layers))

    def tensors(self, *, one_expert: bool = False) -> Iterator[NamedTensor]:
        """Gives every tensor, or of the routed experts only each layer's first, in a nano image's order."""
        table = self.vocabulary, self.hidden
        yield NamedTensor("emb", table, Role(EMBEDDING, self.vocabulary, use=Use.EMBEDDING))
        for index, layer in enumerate(self.layers):
            for spec, mix, norm in ((layer.attention, "res_attn", "norm1"), (layer.feed_forward, "res_mlp", "norm2")):
                yield from self._reading(f"L{index}.{mix}", f"L{index}.{norm}")
                for name, shape in (spec.shapes if one_expert else spec.all_shapes)(self.hidden).items():
                    yield NamedTensor(f"L{index}.{spec.prefix}.{name}", shape, spec.role(name))
        yield from self._reading("res_out", "final_norm")
        yield NamedTensor("head", table, Role(HEAD, self.vocabulary))

    def _reading(self, mix: str, norm: str) -> Iterator[NamedTensor]:
        """Gives the tensors with which a sub-layer, or the head, reads the residuals."""
        if self.block_size:
            yield NamedTensor(f"{mix}.norm.w", (self.hidden,), Role(ATTNRES))
            yield NamedTensor(f"{mix}.proj", (self.hidden,), Role(ATTNRES, use=Use.QUERY))
        yield NamedTensor(f"{norm}.w", (self.hidden,), Role(NORMS))
