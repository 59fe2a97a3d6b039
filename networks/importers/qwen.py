"""Qwen2, Qwen3, and Qwen3-Next and Qwen3.5 with their recurrent layers. They are counted and not run."""

from dataclasses import replace

from ..checkpoint_names import experts_named
from ..config import MAX_LAYERS, Settings
from ..description import Layer
from ..layers.delta_net import DeltaNet
from ..layers.dense import Dense
from ..layers.experts import Experts
from ..layers.gqa import Gqa
from .imported import Imported, plain_network
from .llama import read_gqa, softmax_experts

HYBRID_TYPES = ("qwen3_next", "qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text")
QWEN_TYPES = ("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", *HYBRID_TYPES)
# Qwen3-Next fuses the projections that Qwen3.5 keeps apart.
_FUSED = {"qkv": "in_proj_qkvz", "g": "in_proj_qkvz", "b": "in_proj_ba", "f": "in_proj_ba", "o": "out_proj"}
_APART = {"qkv": "in_proj_qkv", "g": "in_proj_z", "b": "in_proj_b", "f": "in_proj_a", "o": "out_proj"}


def import_qwen(text: Settings) -> Imported:
    family, attention = text.get("model_type"), read_gqa(text)
    count = text.size("num_hidden_layers", high=MAX_LAYERS)
    if family.startswith("qwen2"):
        attention = replace(attention, biases="qkv" * text.switch("qkv_bias", default=True))
    else:
        attention = replace(attention, normed=True)
    mixers = (_hybrid if family in HYBRID_TYPES else _windowed)(text, attention, count)
    has_experts = "moe" in family or family == "qwen3_next"
    blocks = _feed_forward(text, count) if has_experts else [Dense(text.size("intermediate_size"))] * count
    projections = _FUSED if family == "qwen3_next" else _APART
    modules = {f"gdn.{name}": f"linear_attn.{module}" for name, module in projections.items()}
    layers = list(map(Layer, mixers, blocks))
    return Imported(plain_network(text, layers), modules | experts_named("gate", "shared_expert"))


def _windowed(text: Settings, full: Gqa, count: int) -> list[Gqa]:
    is_sliding = text.layers_of("layer_types", "sliding_attention", "full_attention", count)
    text.pass_over("sliding_window", "max_window_layers")
    if not text.switch("use_sliding_window"):
        return [full] * count
    sliding, first = replace(full, window=text.size("sliding_window")), text.size("max_window_layers", low=0)
    return [sliding if each else full for each in is_sliding or (index >= first for index in range(count))]


def _hybrid(text: Settings, attention: Gqa, count: int) -> list[Gqa | DeltaNet]:
    full = replace(attention, gated=text.switch("attn_output_gate", default=True))
    recurrent = DeltaNet(
        heads=text.size("linear_num_value_heads"),
        key_heads=text.size("linear_num_key_heads"),
        key_dim=text.size("linear_key_head_dim"),
        value_dim=text.size("linear_value_head_dim"),
        taps=text.size("linear_conv_kernel_dim"),
    )
    text.require("mamba_ssm_dtype", "float32", None)
    interval = text.optional_size("full_attention_interval") or 4
    is_full = text.layers_of("layer_types", "full_attention", "linear_attention", count)
    return [full if each else recurrent for each in is_full or (at % interval == 0 for at in range(1, count + 1))]


def _feed_forward(text: Settings, count: int) -> list[Dense | Experts]:
    text.pass_over("intermediate_size", "norm_topk_prob")
    experts = softmax_experts(text, text.first_of("num_local_experts", "num_experts"), "moe_intermediate_size")
    if shared_width := text.size("shared_expert_intermediate_size", low=0):
        experts = replace(experts, gated_shared_width=shared_width)
    dense = text.items("mlp_only_layers", "layers") if text.has("mlp_only_layers") else []
    step = text.optional_size("decoder_sparse_step") or 1
    return [
        Dense(text.size("intermediate_size")) if index in dense or (index + 1) % step else experts
        for index in range(count)
    ]
