"""The one description of a language model: a spec for each sub-layer, and the tensors that follow from them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from ..hw.formats.blocks import Floats
from .layers.spec import Shape as Shape
from .layers.spec import SubLayer

# Tensors by the names of `Network.tensors`, with a file's conventions undone: a norm's tensor is its gain, and
# `kda.A` is the slope itself.
Parameters = Mapping[str, Floats]
Spec = TypeVar("Spec", bound=SubLayer)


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
        def copies(name: str) -> int:
            return self.spec_of(name).count if ".moe.e0." in name else not (self.tied and name == "head")

        return sum(math.prod(shape) * copies(name) for name, shape in self.tensors(one_expert=True))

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

    def tensors(self, *, one_expert: bool = False) -> Iterator[tuple[str, Shape]]:
        """Every tensor, or with only each layer's first expert, in a nano image's order. Matrices are `[out, in]`."""
        yield "emb", (self.vocabulary, self.hidden)
        for index, layer in enumerate(self.layers):
            for spec, mix, norm in ((layer.attention, "res_attn", "norm1"), (layer.feed_forward, "res_mlp", "norm2")):
                yield from self._reading(f"L{index}.{mix}", f"L{index}.{norm}")
                for name, shape in spec.shapes(self.hidden, one_expert=one_expert).items():
                    yield f"L{index}.{spec.prefix}.{name}", shape
        yield from self._reading("res_out", "final_norm")
        yield "head", (self.vocabulary, self.hidden)

    def _reading(self, mix: str, norm: str) -> Iterator[tuple[str, Shape]]:
        """The tensors with which a sub-layer, or the head, reads the residual streams."""
        names = [f"{mix}.norm.w", f"{mix}.proj"] if self.block_size else []
        return ((name, (self.hidden,)) for name in (*names, f"{norm}.w"))
