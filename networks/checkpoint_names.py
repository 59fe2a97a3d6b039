"""Where checkpoints keep each tensor of the network description."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .description import Network
from .layers.spec import Shape

_OUTSIDE_LAYERS = {
    "emb": "model.embed_tokens",
    "res_out.norm.w": "model.output_attn_res_norm",
    "res_out.proj": "model.output_attn_res_proj",
    "final_norm.w": "model.norm",
    "head": "lm_head",
}
_BLOCK = {"g": "gate_proj", "u": "up_proj", "d": "down_proj"}
# As Moonshot and Meta name them. `{}` stands for an expert's number.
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
    "mla.index.q": "self_attn.indexer.wq_b",
    "mla.index.k": "self_attn.indexer.wk",
    "mla.index.weights": "self_attn.indexer.weights_proj",
    **{f"gqa.{part}": f"self_attn.{part}_proj" for part in "qkvo"},
    "gqa.g": "self_attn.q_proj",
    **{f"moe.e.{part}": f"block_sparse_moe.experts.{{}}.w{number}" for part, number in zip("gdu", "123", strict=True)},
    **{f"mlp.{part}": f"mlp.{name}" for part, name in _BLOCK.items()},
    **{f"moe.shared.{part}": f"block_sparse_moe.shared_experts.{name}" for part, name in _BLOCK.items()},
    "moe.router": "block_sparse_moe.gate",
    "moe.bias": "block_sparse_moe.gate.e_score_correction_bias",
    "moe.down": "block_sparse_moe.routed_expert_down_proj",
    "moe.norm.w": "block_sparse_moe.routed_expert_norm",
    "moe.up": "block_sparse_moe.routed_expert_up_proj",
}
_WITHOUT_SUFFIX = ("kda.A", "kda.dtb", "moe.bias")
_FUSED = tuple(f".mla.{part}" for part in ("wq_c", "wq_r", "wc", "wk_r", "wk_c", "wv"))


@dataclass(frozen=True)
class Place:
    """A stored tensor and its shape. If it fuses two, ours is `rows` of each of its `heads`."""

    name: str
    shape: Shape
    heads: int = 1
    rows: slice | None = None


def experts_named(router: str, shared: str) -> dict[str, str]:
    """The names in a family that calls its mixture `mlp`, and its experts' matrices as it does a dense block's."""
    names = {f"moe.e.{part}": f"mlp.experts.{{}}.{name}" for part, name in _BLOCK.items()}
    names |= {f"moe.shared.{part}": f"mlp.{shared}.{name}" for part, name in _BLOCK.items()}
    return names | {"moe.router": f"mlp.{router}"}


def module_of(network: Network, name: str, modules: Mapping[str, str] | None = None) -> str:
    """The module that holds a tensor, without the prefix that K3's have. `modules` are a family's own names."""
    if name in _OUTSIDE_LAYERS:
        return _OUTSIDE_LAYERS[name]
    layer, _, part = name.partition(".")
    if expert := re.fullmatch(r"moe\.e(\d+)\.(\w)", part):
        part = f"moe.e.{expert[2]}"
    module = (modules or {}).get(part) or _IN_A_LAYER.get(part) or f"self_attn.{_fusion(network, name).name}"
    return f"model.layers.{layer.removeprefix('L')}.{module.format(expert and expert[1])}"


def place_of(network: Network, name: str, shape: Shape) -> Place:
    stored = module_of(network, name) + ".weight" * (not name.endswith(_WITHOUT_SUFFIX))
    if not name.endswith(_FUSED):
        return Place(stored, shape)
    fused = _fusion(network, name)
    return Place(stored, (*fused.shape, *shape[1:]), fused.heads, fused.rows)


def _fusion(network: Network, name: str) -> Place:
    """MLA's matrices are stored in pairs. The place has the pair's own name, and its number of rows as its shape."""
    mla, part = network.spec_of(name), name.rpartition(".")[2]
    fused = {
        ("wq_c", "wq_r"): ("q_b_proj" if mla.query_rank else "q_proj", mla.heads, mla.content_dim, mla.extra_dim),
        ("wc", "wk_r"): ("kv_a_proj_with_mqa", 1, mla.latent_dim, mla.extra_dim),
        ("wk_c", "wv"): ("kv_b_proj", mla.heads, mla.content_dim, mla.value_dim),
    }
    pair = next(pair for pair in fused if part in pair)
    stored, heads, first, second = fused[pair]
    return Place(stored, (heads * (first + second),), heads, slice(first) if part == pair[0] else slice(first, None))
