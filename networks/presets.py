"""Built-in models, as the settings of a `config.json`."""

from typing import Any

_LAYERS = 93
# Every fourth layer is MLA, and so is the last. Layer lists count from 1.
_MLA_LAYERS = [*range(4, _LAYERS, 4), _LAYERS]

# The sizes that Moonshot published for Kimi K3.
KIMI_K3: dict[str, Any] = {
    "text_config": {
        "model_type": "kimi_linear",
        "dtype": "bfloat16",
        "num_hidden_layers": _LAYERS,
        "hidden_size": 7168,
        "vocab_size": 163_840,
        "max_position_embeddings": 1 << 20,
        "rms_norm_eps": 1e-5,
        "attn_res_block_size": 12,
        "linear_attn_config": {
            "kda_layers": [number for number in range(1, _LAYERS + 1) if number not in _MLA_LAYERS],
            "full_attn_layers": _MLA_LAYERS,
            "num_heads": 96,
            "head_dim": 128,
            "short_conv_kernel_size": 4,
            "use_full_rank_gate": True,
            "gate_lower_bound": -5.0,
        },
        "num_attention_heads": 96,
        "q_lora_rank": 1536,
        "kv_lora_rank": 512,
        "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64,
        "v_head_dim": 128,
        "mla_use_output_gate": True,
        "hidden_act": "situ",
        "activation_situ_beta": 4.0,
        "activation_situ_linear_beta": 25.0,
        "first_k_dense_replace": 1,
        "intermediate_size": 33_792,
        "num_experts": 896,
        "num_experts_per_token": 16,
        "num_shared_experts": 2,
        "moe_intermediate_size": 3072,
        "routed_expert_hidden_size": 3584,
        "routed_scaling_factor": 1.0,
        "quantization_config": {"format": "mxfp4-pack-quantized"},
    },
    "vision_config": {
        "vt_num_hidden_layers": 27,
        "vt_hidden_size": 1024,
        "vt_intermediate_size": 4096,
        "vt_num_attention_heads": 12,
        "qkv_hidden_size": 1536,
        "norm_type": "rmsnorm",
        "linear_bias": False,
        "patch_size": 14,
        "init_pos_emb_height": 64,
        "init_pos_emb_width": 64,
        "merge_kernel_size": [2, 2],
        "mm_projector_type": "patchmergerv2",
    },
}
