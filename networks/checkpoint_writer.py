"""A network and its tensors as the files of a Hugging Face checkpoint."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors.numpy import save

from ..hw.formats.blocks import split_blocks
from ..hw.formats.mx import MxBlocks
from .checkpoint import K3_PREFIX
from .checkpoint_names import place_of
from .config import CONFIG_FILE, MXFP4_FORMAT
from .description import Network
from .k3_workload import Tensor
from .layers.dense import Dense
from .layers.gqa import Gqa
from .layers.spec import Use
from .tensor_files import SINGLE_FILE
from .uniform import uniform

CHECKPOINT_FORMAT_VERSION = 1


def checkpoint_files(network: Network, tensors: Mapping[str, Tensor]) -> dict[str, bytes]:
    """A network with AttnRes takes K3's form, one with grouped heads Llama's, and any other Kimi-Linear's."""
    config = config_of(network, is_packed=any(isinstance(each, MxBlocks) for each in tensors.values()))
    prefix, stored = K3_PREFIX * bool(network.block_size), dict[str, np.ndarray]()
    for name, shape, role in network.tensors():
        place, tensor = place_of(network, name, shape), tensors[name]
        key = prefix + place.name
        if name == "head" and network.tied:
            continue
        if isinstance(tensor, MxBlocks):
            pairs = split_blocks(tensor.codes, 2).astype(np.uint8)
            stored |= {
                f"{key}_packed": pairs[..., 0] | pairs[..., 1] << 4,
                f"{key}_scale": tensor.scales.astype(np.uint8),
            }
        elif place.rows:
            fused = stored.setdefault(key, np.zeros(place.shape, tensor.dtype)).reshape(place.heads, -1, shape[1])
            fused[:, place.rows] = tensor.reshape(place.heads, -1, shape[1])
        elif role.use == Use.SLOPES:
            padding = max(0, network.spec_of(name).head_dim - len(tensor)) if prefix else 0
            stored[key] = np.pad(np.log(tensor), (0, padding)).astype(np.float32)
        elif role.use == Use.TAPS:
            stored[key] = tensor[:, None]
        else:
            stored[key] = tensor[None] if role.use == Use.QUERY else tensor
    whole = {"model_type": "kimi_k3", "text_config": config} if prefix else config
    text = json.dumps({**whole, "kpugen_format_version": CHECKPOINT_FORMAT_VERSION}, indent=2) + "\n"
    return {CONFIG_FILE: text.encode(), SINGLE_FILE: save(stored)}


def config_of(network: Network, *, is_packed: bool) -> dict[str, Any]:
    """The settings of a text model."""
    return _llama_config(network) if network.specs(Gqa) else _moonshot_config(network, is_packed=is_packed)


def _llama_config(network: Network) -> dict[str, Any]:
    (gqa,), (dense,) = set(network.specs(Gqa)), set(network.specs(Dense))
    assert gqa.rotary, "every Llama has rotary positions"
    rope: dict[str, Any] = {"rope_type": "default", "rope_theta": gqa.rotary.theta}
    if scaling := gqa.rotary.scaling:
        rope |= {"rope_type": "llama3", "factor": scaling.factor, "original_max_position_embeddings": scaling.trained}
        rope |= {"low_freq_factor": scaling.low, "high_freq_factor": scaling.high}
    return {
        "model_type": "llama",
        **_common(network),
        "num_attention_heads": gqa.heads,
        "num_key_value_heads": gqa.cache_heads,
        "head_dim": gqa.head_dim,
        "rope_parameters": rope,
        "intermediate_size": dense.width,
    }


def _common(network: Network) -> dict[str, Any]:
    return {
        "dtype": "bfloat16",
        "hidden_size": network.hidden,
        "vocab_size": network.vocabulary,
        "max_position_embeddings": network.max_positions,
        "num_hidden_layers": len(network.layers),
        "rms_norm_eps": network.eps,
        **({"tie_word_embeddings": True} if network.tied else {}),
    }


def _moonshot_config(network: Network, *, is_packed: bool) -> dict[str, Any]:
    alike = uniform(network)
    kda, mla, experts = alike.kda, alike.mla, alike.experts
    numbers = {kind: [at for at, each in enumerate(alike.layers, 1) if each == kind] for kind in ("kda", "mla")}
    situ = dict(zip(("activation_situ_beta", "activation_situ_linear_beta"), alike.situ or (), strict=False))
    return {
        "model_type": "kimi_linear",
        **_common(network),
        "attn_res_block_size": network.block_size,
        "linear_attn_config": {
            "kda_layers": numbers["kda"],
            "full_attn_layers": numbers["mla"],
            "num_heads": kda.heads,
            "head_dim": kda.head_dim,
            "short_conv_kernel_size": kda.taps,
            "use_full_rank_gate": not kda.gate_rank,
            "gate_lower_bound": kda.decay_floor,
        },
        "num_attention_heads": mla.heads,
        "q_lora_rank": mla.query_rank,
        "kv_lora_rank": mla.latent_dim,
        "qk_nope_head_dim": mla.content_dim,
        "qk_rope_head_dim": mla.extra_dim,
        "v_head_dim": mla.value_dim,
        "mla_use_nope": True,
        "mla_use_output_gate": mla.gated,
        "hidden_act": "situ" if situ else "silu",
        **situ,
        "first_k_dense_replace": alike.dense_layers,
        "intermediate_size": alike.dense_width,
        "num_experts": experts.count,
        "num_experts_per_token": experts.chosen,
        "num_shared_experts": experts.shared,
        "moe_intermediate_size": experts.width,
        "routed_expert_hidden_size": experts.latent_dim,
        "latent_moe_use_norm": bool(experts.latent_dim),
        "routed_scaling_factor": experts.scale,
        **({"quantization_config": {"format": MXFP4_FORMAT}} if is_packed else {}),
    }
