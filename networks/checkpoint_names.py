"""Where Moonshot's checkpoints keep each tensor of the network description."""

import re
from dataclasses import dataclass

from .description import Network, Shape
from .uniform import uniform

_OUTSIDE_LAYERS = {
    "emb": "model.embed_tokens",
    "res_out.norm.w": "model.output_attn_res_norm",
    "res_out.proj": "model.output_attn_res_proj",
    "final_norm.w": "model.norm",
    "head": "lm_head",
}
_BLOCK = {"g": "gate_proj", "u": "up_proj", "d": "down_proj"}
_ROUTED = {"g": "w1", "u": "w3", "d": "w2"}
_IN_A_LAYER = {
    "res_attn.norm.w": "self_attention_res_norm",
    "res_attn.proj": "self_attention_res_proj",
    "res_mlp.norm.w": "mlp_res_norm",
    "res_mlp.proj": "mlp_res_proj",
    "norm1.w": "input_layernorm",
    "norm2.w": "post_attention_layernorm",
    **{f"kda.{part}": f"self_attn.{part}_proj" for part in "qkvbgo"},
    **{f"kda.{part}conv": f"self_attn.{part}_conv1d" for part in "qkv"},
    **{f"kda.{part}{step}": f"self_attn.{part}_{'ab'[step - 1]}_proj" for part in "fg" for step in (1, 2)},
    "kda.A": "self_attn.A_log",
    "kda.dtb": "self_attn.dt_bias",
    "kda.onorm.w": "self_attn.o_norm",
    "mla.wq_a": "self_attn.q_a_proj",
    "mla.qnorm.w": "self_attn.q_a_layernorm",
    "mla.knorm.w": "self_attn.kv_a_layernorm",
    "mla.g": "self_attn.g_proj",
    "mla.o": "self_attn.o_proj",
    **{f"mlp.{part}": f"mlp.{name}" for part, name in _BLOCK.items()},
    **{f"moe.shared.{part}": f"block_sparse_moe.shared_experts.{name}" for part, name in _BLOCK.items()},
    "moe.router": "block_sparse_moe.gate",
    "moe.bias": "block_sparse_moe.gate.e_score_correction_bias",
    "moe.down": "block_sparse_moe.routed_expert_down_proj",
    "moe.norm.w": "block_sparse_moe.routed_expert_norm",
    "moe.up": "block_sparse_moe.routed_expert_up_proj",
}
_WITHOUT_SUFFIX = ("kda.A", "kda.dtb", "moe.bias")


@dataclass(frozen=True)
class Place:
    """A stored tensor and its shape. If it fuses two, ours is `rows` of each of its `heads`."""

    name: str
    shape: Shape
    heads: int = 1
    rows: slice | None = None


def place_of(network: Network, name: str, shape: Shape) -> Place:
    """The stored name lacks the prefix that K3's have."""
    if name in _OUTSIDE_LAYERS:
        return Place(f"{_OUTSIDE_LAYERS[name]}.weight", shape)
    layer, _, part = name.partition(".")
    within = f"model.layers.{layer.removeprefix('L')}."
    if part in _IN_A_LAYER:
        return Place(within + _IN_A_LAYER[part] + ".weight" * (part not in _WITHOUT_SUFFIX), shape)
    if expert := re.fullmatch(r"moe\.e(\d+)\.(\w)", part):
        return Place(f"{within}block_sparse_moe.experts.{expert[1]}.{_ROUTED[expert[2]]}.weight", shape)

    mla = uniform(network).mla
    fused = {
        ("wq_c", "wq_r"): ("q_b_proj" if mla.query_rank else "q_proj", mla.heads, mla.content_dim, mla.extra_dim),
        ("wc", "wk_r"): ("kv_a_proj_with_mqa", 1, mla.latent_dim, mla.extra_dim),
        ("wk_c", "wv"): ("kv_b_proj", mla.heads, mla.content_dim, mla.value_dim),
    }
    part = part.removeprefix("mla.")
    pair = next(pair for pair in fused if part in pair)
    stored, heads, first, second = fused[pair]
    rows = slice(first) if part == pair[0] else slice(first, None)
    return Place(f"{within}self_attn.{stored}.weight", (heads * (first + second), shape[1]), heads, rows)
