"""Multi-head latent attention: all heads share one narrow cache."""

from dataclasses import dataclass
from typing import ClassVar

from .spec import Shape, SubLayer

# Moonshot's code does not pass its eps on to the two low-rank norms.
LOW_RANK_EPS = 1e-6


@dataclass(frozen=True, kw_only=True)
class Mla(SubLayer):
    """A key is `content_dim` channels of its own head and `extra_dim` that all heads share."""

    prefix: ClassVar[str] = "mla"

    heads: int
    content_dim: int
    extra_dim: int
    value_dim: int
    latent_dim: int
    query_rank: int | None
    gated: bool
    eps: float

    def shapes(self, hidden: int, *, one_expert: bool = False) -> dict[str, Shape]:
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
        }
