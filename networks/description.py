"""A model of the K3 family: its sizes, its variations, and the tensors that follow from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..hw.formats.blocks import Floats

Shape = tuple[int, ...]
# Tensors by the names of `Network.tensors`, with a file's conventions undone: a norm's tensor is its gain, and
# `kda.A` is the slope itself.
Parameters = Mapping[str, Floats]


@dataclass(frozen=True, kw_only=True)
class Kda:
    """Without `gate_rank` the output gate is one matrix. Without `decay_floor` the decay is a softplus."""

    heads: int
    head_dim: int
    taps: int
    decay_rank: int
    gate_rank: int | None
    decay_floor: float | None


@dataclass(frozen=True, kw_only=True)
class Mla:
    """A key is `content_dim` channels of its own head and `extra_dim` that all heads share."""

    heads: int
    content_dim: int
    extra_dim: int
    value_dim: int
    latent_dim: int
    query_rank: int | None
    gated: bool
    eps: float


@dataclass(frozen=True, kw_only=True)
class Experts:
    """With `latent_dim`, routed experts work in a narrower space. Shared experts are one block."""

    count: int
    chosen: int
    width: int
    shared: int
    latent_dim: int | None
    scale: float


@dataclass(frozen=True, kw_only=True)
class Network:
    """`block_size` is AttnRes's, or None for a plain residual. `situ` is its two bounds, or None for SiLU."""

    hidden: int
    vocabulary: int
    max_positions: int
    layers: tuple[Literal["kda", "mla"], ...]
    kda: Kda
    mla: Mla
    experts: Experts
    block_size: int | None
    dense_layers: int = 0
    dense_width: int = 0
    situ: tuple[float, float] | None = None
    eps: float = 1e-5

    def tensors(self, *, one_expert: bool = False) -> Iterator[tuple[str, Shape]]:
        """Every tensor, or with only each layer's first expert, in a nano image's order. Matrices are `[out, in]`."""
        yield "emb", (self.vocabulary, self.hidden)
        for index, attention in enumerate(self.layers):
            feed_forward = (
                self._block("mlp", self.dense_width, self.hidden)
                if index < self.dense_layers
                else self._moe(one_expert)
            )
            parts = (
                *self._mix("res_attn", "norm1"),
                *(self._kda() if attention == "kda" else self._mla()),
                *self._mix("res_mlp", "norm2"),
                *feed_forward,
            )
            yield from ((f"L{index}.{name}", shape) for name, shape in parts)
        yield from self._mix("res_out", "final_norm")
        yield "head", (self.vocabulary, self.hidden)

    def _mix(self, mix: str, norm: str) -> Iterator[tuple[str, Shape]]:
        names = [f"{mix}.norm.w", f"{mix}.proj"] if self.block_size else []
        return ((name, (self.hidden,)) for name in (*names, f"{norm}.w"))

    def _kda(self) -> Iterator[tuple[str, Shape]]:
        kda, hidden = self.kda, self.hidden
        channels = kda.heads * kda.head_dim
        shapes: dict[str, Shape] = dict.fromkeys("qkv", (channels, hidden))
        shapes |= {"b": (kda.heads, hidden), "f1": (kda.decay_rank, hidden), "f2": (channels, kda.decay_rank)}
        shapes |= (
            {"g1": (kda.gate_rank, hidden), "g2": (channels, kda.gate_rank)}
            if kda.gate_rank
            else {"g": (channels, hidden)}
        )
        shapes |= {"o": (hidden, channels)} | {f"{name}conv": (channels, kda.taps) for name in "qkv"}
        shapes |= {"A": (kda.heads,), "dtb": (channels,), "onorm.w": (kda.head_dim,)}
        return ((f"kda.{name}", shape) for name, shape in shapes.items())

    def _mla(self) -> Iterator[tuple[str, Shape]]:
        mla, hidden = self.mla, self.hidden
        query_inputs, values = mla.query_rank or hidden, mla.heads * mla.value_dim
        shapes: dict[str, Shape] = (
            {"wq_a": (mla.query_rank, hidden), "qnorm.w": (mla.query_rank,)} if mla.query_rank else {}
        )
        shapes |= {
            "wc": (mla.latent_dim, hidden),
            "wq_c": (mla.heads * mla.content_dim, query_inputs),
            "wq_r": (mla.heads * mla.extra_dim, query_inputs),
            "wk_c": (mla.heads * mla.content_dim, mla.latent_dim),
            "wk_r": (mla.extra_dim, hidden),
            "wv": (values, mla.latent_dim),
            **({"g": (values, hidden)} if mla.gated else {}),
            "o": (hidden, values),
            "knorm.w": (mla.latent_dim,),
        }
        return ((f"mla.{name}", shape) for name, shape in shapes.items())

    def _moe(self, one_expert: bool) -> Iterator[tuple[str, Shape]]:
        experts, hidden = self.experts, self.hidden
        yield from (("moe.router", (experts.count, hidden)), ("moe.bias", (experts.count,)))
        if latent := experts.latent_dim:
            yield from (("moe.down", (latent, hidden)), ("moe.norm.w", (latent,)), ("moe.up", (hidden, latent)))
        if experts.shared:
            yield from self._block("moe.shared", experts.shared * experts.width, hidden)
        for index in range(1 if one_expert else experts.count):
            yield from self._block(f"moe.e{index}", experts.width, latent or hidden)

    @staticmethod
    def _block(name: str, width: int, inputs: int) -> Iterator[tuple[str, Shape]]:
        yield from ((f"{name}.g", (width, inputs)), (f"{name}.u", (width, inputs)), (f"{name}.d", (inputs, width)))
