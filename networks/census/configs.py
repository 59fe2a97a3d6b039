"""From a `config.json` of any known family to its census."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...hw.formats.storage import BF16, MXFP4, Storage
from ..config import MAX_EXPERTS, MAX_LAYERS, MXFP4_FORMAT, Settings, describe, read_mla
from ..description import Layer, Network
from ..layers.dense import Dense
from ..layers.experts import Experts
from ..uniform import uniform
from .grouped import FAMILIES, grouped_census
from .inventory import EMBEDDING, HEAD, ROUTED, ROUTERS, Census
from .latent import checkpoint_storage, latent_census
from .vision import vision_census

_DEEPSEEK_FAMILY = ("deepseek_v3", "kimi_k2")
_KNOWN = ("kimi_linear", *_DEEPSEEK_FAMILY, *FAMILIES)
# A chip cannot compute every value of these, but they change no size that `describe` gives.
_WITHOUT_COST = (
    "quantization_config", "tie_word_embeddings", "num_nextn_predict_layers", "mla_use_nope", "rope_scaling",
    "moe_router_activation_func", "moe_renormalize", "num_expert_group", "topk_group",
)  # fmt: skip


def config_census(name: str, where: Path, entries: dict[str, Any]) -> Census:
    """`entries` are as `parse_config` gives them."""
    whole = Settings(where, entries)
    text = whole.inner("text_config") if whole.has("text_config") else whole
    family = text.entries.get("model_type", "kimi_linear" if text.has("linear_attn_config") else None)
    if family not in _KNOWN:
        raise text.refusal("model_type", f"a model of one of the types {', '.join(_KNOWN)}")
    storage_of = _matrix_storage(text if text.has("quantization_config") else whole)
    if family in FAMILIES:
        census = grouped_census(name, family, text, storage_of)
    else:
        sizes = {key: value for key, value in text.entries.items() if key not in _WITHOUT_COST}
        network = _deepseek(text) if family in _DEEPSEEK_FAMILY else describe(sizes, where)
        census = latent_census(
            name, network, checkpoint_storage(storage_of), pads_slopes=not uniform(network).kda.gate_rank
        )
    vision = vision_census(whole.inner("vision_config"), census.hidden) if whole.has("vision_config") else None
    return replace(census, tied=text.switch("tie_word_embeddings"), vision=vision)


def _matrix_storage(settings: Settings) -> Callable[[str], Storage]:
    """By part. Publishers' lists of what is left unquantized are incomplete, so each scheme's custom is used."""
    if not settings.has("quantization_config"):
        return lambda _: BF16
    scheme = settings.inner("quantization_config")
    method, packing = scheme.entries.get("quant_method"), scheme.entries.get("format")
    if method == "fp8":
        blocks = Storage("fp8", 8, 32, 128 * 128)
        return lambda part: BF16 if part in (EMBEDDING, HEAD, ROUTERS) else blocks
    if method == "mxfp4" or packing == MXFP4_FORMAT:
        experts = MXFP4
    elif packing == "pack-quantized":
        codes = scheme.inner("config_groups").inner("group_0").inner("weights")
        bits = codes.size("num_bits", high=16)
        experts = Storage(f"int{bits}", bits, 16, codes.size("group_size"))
    else:
        raise settings.refusal(
            "quantization_config", "FP8, MXFP4 or packed integers, or remove it and choose --dense and --experts"
        )
    return lambda part: experts if part == ROUTED else BF16


def _deepseek(text: Settings) -> Network:
    """Its rotary channels cost what K3's extra ones do."""
    layers, experts = text.size("num_hidden_layers", high=MAX_LAYERS), text.size("n_routed_experts", high=MAX_EXPERTS)
    if text.entries.get("moe_layer_freq", 1) != 1:
        raise text.refusal("moe_layer_freq", "1")
    mla, dense = read_mla(text, gated=False), Dense(text.size("intermediate_size"))
    mixture = Experts(
        count=experts,
        chosen=text.size("num_experts_per_tok", high=experts),
        width=text.size("moe_intermediate_size"),
        shared=text.size("n_shared_experts", low=0),
        latent_dim=None,
        scale=1.0,
    )
    dense_layers = text.size("first_k_dense_replace", low=0)
    return Network(
        hidden=text.size("hidden_size"),
        vocabulary=text.size("vocab_size"),
        max_positions=text.size("max_position_embeddings"),
        layers=tuple(Layer(mla, dense if index < dense_layers else mixture) for index in range(layers)),
        block_size=None,
    )
