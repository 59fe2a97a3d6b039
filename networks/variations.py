"""Small models that differ from `k3-mini` in ways that a compiler could get wrong."""

from dataclasses import replace

from .k3_workload import K3_MINI

_KDA, _MLA, _EXPERTS = K3_MINI.kda, K3_MINI.mla, K3_MINI.experts

KIMI_LINEAR_MINI = replace(
    K3_MINI,
    layers=("kda", "mla"),
    kda=replace(_KDA, gate_rank=32, decay_floor=None),
    mla=replace(_MLA, query_rank=None, gated=False),
    experts=replace(_EXPERTS, latent_dim=None, shared=1, scale=2.446),
    block_size=None,
    situ=None,
)
VARIATIONS = {
    "heads of 16": replace(K3_MINI, kda=replace(_KDA, head_dim=16, decay_rank=16), mla=replace(_MLA, value_dim=16)),
    "heads of 24": replace(
        K3_MINI, kda=replace(_KDA, head_dim=24, decay_rank=24), mla=replace(_MLA, content_dim=24, value_dim=24)
    ),
    "6 heads": replace(K3_MINI, kda=replace(_KDA, heads=6), mla=replace(_MLA, heads=6)),
    "top 3 of 12, 200 words": replace(K3_MINI, experts=replace(_EXPERTS, count=12, chosen=3), vocabulary=200),
    "two MLA layers in a row": replace(K3_MINI, layers=("mla", "mla", "kda"), dense_layers=0),
    "Kimi-Linear": KIMI_LINEAR_MINI,
    "narrower, with another eps": replace(K3_MINI, hidden=72, eps=1e-3),
}
VERY_SMALL = replace(
    K3_MINI,
    hidden=32,
    vocabulary=50,
    layers=("kda", "mla"),
    kda=replace(_KDA, head_dim=8, decay_rank=8),
    mla=replace(_MLA, content_dim=8, extra_dim=4, value_dim=8, latent_dim=12, query_rank=16),
    experts=replace(_EXPERTS, count=4, width=16, shared=1, latent_dim=16),
    dense_width=32,
    block_size=1,
)
