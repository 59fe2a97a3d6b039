"""Small models that differ from `k3-mini` in ways that a compiler could get wrong."""

from dataclasses import replace

from .description import Layer, Network
from .k3_workload import K3_MINI
from .layers.dense import Dense
from .layers.experts import Experts
from .layers.gqa import Gqa, Llama3Scaling, Rotary
from .layers.kda import Kda
from .layers.mla import Mla


def restacked(network: Network, *attention: str, dense_layers: int = 1) -> Network:
    """The network's own sub-layers in another order, which `attention` gives by their prefixes."""
    specs = {spec.prefix: spec for spec in network.specs()}
    layers = (Layer(specs[kind], specs["mlp" if at < dense_layers else "moe"]) for at, kind in enumerate(attention))
    return replace(network, layers=tuple(layers))


KIMI_LINEAR_MINI = (
    replace(restacked(K3_MINI, "kda", "mla"), block_size=None)
    .with_sizes(Kda, gate_rank=32, decay_floor=None)
    .with_sizes(Mla, query_rank=None, gated=False)
    .with_sizes(Dense, situ=None)
    .with_sizes(Experts, latent_dim=None, shared=1, scale=2.446, situ=None)
)
VARIATIONS = {
    "heads of 16": K3_MINI.with_sizes(Kda, head_dim=16, decay_rank=16).with_sizes(Mla, value_dim=16),
    "heads of 24": K3_MINI.with_sizes(Kda, head_dim=24, decay_rank=24).with_sizes(Mla, content_dim=24, value_dim=24),
    "6 heads": K3_MINI.with_sizes(Kda, heads=6).with_sizes(Mla, heads=6),
    "top 3 of 12, 200 words": replace(K3_MINI.with_sizes(Experts, count=12, chosen=3), vocabulary=200),
    "two MLA layers in a row": restacked(K3_MINI, "mla", "mla", "kda", dense_layers=0),
    "Kimi-Linear": KIMI_LINEAR_MINI,
    "narrower, with another eps": replace(K3_MINI, hidden=72, eps=1e-3),
}
VERY_SMALL = (
    replace(restacked(K3_MINI, "kda", "mla"), hidden=32, vocabulary=50, block_size=1)
    .with_sizes(Kda, head_dim=8, decay_rank=8)
    .with_sizes(Mla, content_dim=8, extra_dim=4, value_dim=8, latent_dim=12, query_rank=16)
    .with_sizes(Dense, width=32)
    .with_sizes(Experts, count=4, width=16, shared=1, latent_dim=16)
)
_GQA = Gqa(heads=4, cache_heads=2, head_dim=8, rotary=Rotary(100.0, Llama3Scaling(factor=4, low=1, high=4, trained=32)))
LLAMA_MINI = Network(
    hidden=32, vocabulary=50, max_positions=256, layers=(Layer(_GQA, Dense(48)),) * 2, block_size=None, tied=True
)
