"""DeepSeek-V3, V3.2 with its sparse attention, and Kimi K2. They are counted and not run."""

from dataclasses import replace

from ..checkpoint_names import experts_named
from ..config import MAX_EXPERTS, MAX_LAYERS, Settings
from ..description import Layer
from ..layers.dense import Dense
from ..layers.experts import Experts
from ..layers.mla import LOW_RANK_EPS, Indexer, Mla
from .imported import Imported, plain_network


def read_mla(text: Settings, *, gated: bool) -> Mla:
    return Mla(
        heads=text.size("num_attention_heads"),
        content_dim=text.size("qk_nope_head_dim"),
        extra_dim=text.size("qk_rope_head_dim"),
        value_dim=text.size("v_head_dim"),
        latent_dim=text.size("kv_lora_rank"),
        query_rank=text.optional_size("q_lora_rank"),
        gated=gated,
        eps=LOW_RANK_EPS,
    )


def import_deepseek(text: Settings) -> Imported:
    """DeepSeek's rotary channels cost what K3's extra ones do."""
    count, experts = text.size("num_hidden_layers", high=MAX_LAYERS), text.size("n_routed_experts", high=MAX_EXPERTS)
    text.require("moe_layer_freq", 1)
    text.require("attention_bias", False)
    text.pass_over("num_key_value_heads", "head_dim", "qk_head_dim", "norm_topk_prob")
    mla, dense = read_mla(text, gated=False), Dense(text.size("intermediate_size"))
    if text.get("model_type") == "deepseek_v32" or text.has("index_topk"):
        mla = replace(mla, indexer=Indexer(*map(text.size, ("index_n_heads", "index_head_dim", "index_topk"))))
    mixture = Experts(
        count=experts,
        chosen=text.size("num_experts_per_tok", high=experts),
        width=text.size("moe_intermediate_size"),
        shared=text.size("n_shared_experts", low=0),
        latent_dim=None,
        scale=text.number("routed_scaling_factor", default=1),
    )
    dense_layers = text.size("first_k_dense_replace", low=0)
    layers = [Layer(mla, dense if index < dense_layers else mixture) for index in range(count)]
    return Imported(plain_network(text, layers), experts_named("gate", "shared_experts"), float32=("moe.bias",))
