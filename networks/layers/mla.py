"""Multi-head latent attention: all heads share one narrow cache."""

from dataclasses import dataclass
from typing import ClassVar

from ..census import Attention
from .spec import Role, Shape, SubLayer, Use, Work

# Moonshot's code does not pass its eps on to the two low-rank norms.
LOW_RANK_EPS = 1e-6


@dataclass(frozen=True)
class Indexer:
    """Sparse attention: its heads score one narrow key for each position, and MLA sees only the `chosen` best."""

    heads: int
    head_dim: int
    chosen: int

    def shapes(self, hidden: int, query_inputs: int) -> dict[str, Shape]:
        return {
            "index.q": (self.heads * self.head_dim, query_inputs),
            "index.k": (self.head_dim, hidden),
            "index.weights": (self.heads, hidden),
            **dict.fromkeys(("index.knorm.w", "index.knorm.bias"), (self.head_dim,)),
        }

    @property
    def attention(self) -> Attention:
        widths = dict.fromkeys(("cached", "key_dim", "expanded_dim"), self.head_dim)
        return Attention(layers=1, heads=self.heads, cache_heads=1, value_dim=0, **widths)


@dataclass(frozen=True, kw_only=True)
class Mla(SubLayer):
    """A key is `content_dim` channels of its own head and `extra_dim` that all heads share.

    One with an `indexer` is counted and not run.
    """

    prefix: ClassVar[str] = "mla"

    heads: int
    content_dim: int
    extra_dim: int
    value_dim: int
    latent_dim: int
    query_rank: int | None
    gated: bool
    eps: float
    indexer: Indexer | None = None

    def shapes(self, hidden: int) -> dict[str, Shape]:
        query_inputs, values = self.query_rank or hidden, self.heads * self.value_dim
        return {
            **({"wq_a": (self.query_rank, hidden), "qnorm.w": (self.query_rank,)} if self.query_rank else {}),
            "wc": (self.latent_dim, hidden),
            "wq_c": (self.heads * self.content_dim, query_inputs),
            "wq_r": (self.heads * self.extra_dim, query_inputs),
            "wk_c": (self.heads * self.content_dim, self.latent_dim),
            "wk_r": (self.extra_dim, hidden),
            "wv": (values, self.latent_dim),
            **({"g": (values, hidden)} if self.gated else {}),
            "o": (hidden, values),
            "knorm.w": (self.latent_dim,),
            **(self.indexer.shapes(hidden, query_inputs) if self.indexer else {}),
        }

    def role(self, name: str) -> Role:
        if self.indexer and name.startswith("index."):
            return Role("attention indexers", self.indexer.heads * (name == "index.q"))
        shards = 0 if name in ("wq_a", "wc", "wk_r", "qnorm.w", "knorm.w") else self.heads
        return Role("MLA", shards, use=Use.TRANSPOSED if name == "wk_c" else Use.PLAIN)

    def work(self, hidden: int) -> Work:
        cached = self.latent_dim + self.extra_dim
        latent = Attention(
            layers=1,
            heads=self.heads,
            cache_heads=1,
            cached=cached,
            key_dim=cached,
            value_dim=self.latent_dim,
            expanded_dim=self.content_dim + self.extra_dim + self.value_dim,
            chosen=self.indexer.chosen if self.indexer else None,
        )
        return Work(attention=(latent, self.indexer.attention) if self.indexer else (latent,))
