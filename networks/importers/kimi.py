"""K3, K3.1 and Kimi-Linear, in Moonshot's keys or in those of `transformers`."""

from dataclasses import replace

from ...inputs.errors import InputError
from ...inputs.messages import show
from ..config import MAX_EXPERTS, MAX_LAYERS, Settings
from ..description import Layer, Network
from ..layers.dense import Dense, Situ
from ..layers.experts import Experts
from ..layers.kda import Kda
from ..layers.mla import Indexer, Mla
from .deepseek import read_mla
from .imported import Imported

_FLOAT32 = ("conv", "kda.A", "kda.dtb", "kda.onorm.w", "moe.bias")
# Each key's values that a chip computes. The others change no count.
_COMPUTED: dict[str, tuple[object, ...]] = {
    "hidden_act": ("silu", "situ"),
    "mla_use_nope": (True,),
    "rope_scaling": (None,),
    "moe_router_activation_func": ("sigmoid",),
    "moe_renormalize": (True,),
    "num_expert_group": (1, None),
    "topk_group": (1, None),
    "topk_method": ("noaux_tc", None),
    "scoring_func": ("sigmoid", None),
    "norm_topk_prob": (True, None),
    "n_group": (1, None),
}
# Moonshot's code reads none of these, since its attention has no rotation.
_WITHOUT_EFFECT = ("head_dim", "rope_theta", "rope_parameters", "qk_head_dim", "use_grouped_topk")


def import_kimi(text: Settings) -> Imported:
    count = text.size("num_hidden_layers", high=MAX_LAYERS)
    text.pass_over(*_WITHOUT_EFFECT, "intermediate_size")
    text.require("moe_layer_freq", 1)
    text.require("attention_bias", False)
    text.require("num_key_value_heads", text.size("num_attention_heads"), None)
    for key, values in _COMPUTED.items():
        text.expect(key, *values)
    is_situ = text.get("hidden_act") == "situ"
    situ = (text.number("activation_situ_beta"), text.number("activation_situ_linear_beta")) if is_situ else None
    (kda, is_kda), mla = _read_kda(text, count), read_mla(text, gated=text.switch("mla_use_output_gate"))
    mixture, indexed = _read_experts(text, situ), _indexed_layers(text, mla, is_kda)
    attention = [kda if recurrent else indexed.get(number, mla) for number, recurrent in enumerate(is_kda, 1)]
    network = Network(
        hidden=text.size("hidden_size"),
        vocabulary=text.size("vocab_size"),
        max_positions=text.size(text.first_of("model_max_length", "max_position_embeddings")),
        layers=tuple(map(Layer, attention, _feed_forward(text, mixture, count))),
        block_size=text.optional_size("attn_res_block_size"),
        eps=text.number("rms_norm_eps"),
        tied=text.switch("tie_word_embeddings"),
        stated=(kda, mla, mixture),
    )
    return Imported(network, float32=_FLOAT32, pads_slopes=not kda.gate_rank)


def _read_kda(text: Settings, count: int) -> tuple[Kda, list[bool]]:
    """Gives KDA's sizes, and whether each layer is KDA."""
    keys = ("linear_num_heads", "linear_head_dim", "linear_conv_kernel_dim")
    is_kda = text.layers_of("layer_types", "linear_attention", "full_attention", count)
    if is_kda is not None and not text.has("linear_attn_config"):
        linear, sizes = text, [text.size(key) for key in keys]
    else:
        linear = text.inner("linear_attn_config")
        sizes = [linear.size(key) for key in ("num_heads", "head_dim", "short_conv_kernel_size")]
        for key, size in zip(keys, sizes, strict=True):
            text.require(key, size, None)
        listed = _listed_layers(linear, count)
        if is_kda not in (None, listed):
            raise text.refusal("layer_types", "the layers that linear_attn_config lists, or leave it out")
        is_kda = listed
    heads, head_dim, taps = sizes
    kda = Kda(
        heads=heads,
        head_dim=head_dim,
        taps=taps,
        decay_rank=head_dim,
        gate_rank=None if linear.switch("use_full_rank_gate") else head_dim,
        decay_floor=linear.number("gate_lower_bound", sign=-1) if linear.has("gate_lower_bound") else None,
    )
    return kda, is_kda


def _listed_layers(linear: Settings, count: int) -> list[bool]:
    """The two lists count from 1, and must name every layer once between them."""
    keys, is_kda = ("kda_layers", "full_attn_layers"), dict[int, bool]()
    for key in keys:
        for number in linear.items(key, "layers"):
            if type(number) is not int or not 1 <= number <= count or number in is_kda:
                raise InputError(f"{linear.path}: {key} holds {show(number)}; list each of 1 to {count} once")
            is_kda[number] = key == "kda_layers"
    if missing := [number for number in range(1, count + 1) if number not in is_kda]:
        raise InputError(f"{linear.path}: neither {' nor '.join(keys)} holds layer {missing[0]}; add it to one")
    return [is_kda[number] for number in sorted(is_kda)]


def _indexed_layers(text: Settings, mla: Mla, is_kda: list[bool]) -> dict[int, Mla]:
    """K3.1's layers of sparse attention, counted from 1. Their shapes are those of third parties' ports."""
    if not text.has("dsa_config"):
        return {}
    text.obstruct("dsa_config gives its attention an indexer")
    sparse = text.inner("dsa_config")
    # Layers that share one indexer's picks are not counted, and without them the offset means nothing.
    sparse.require("index_topk_freq", 1, None)
    sparse.require("index_k_norm_type", "layernorm", None)
    sparse.pass_over("index_skip_topk_offset", "index_rope_dim")
    sizes = (sparse.size(key) for key in ("index_num_heads", "index_head_dim", "index_topk"))
    numbers = sparse.items("dsa_layers", "layers")
    if not all(type(number) is int and 1 <= number <= len(is_kda) and not is_kda[number - 1] for number in numbers):
        raise sparse.refusal("dsa_layers", "layers of full attention, counted from 1")
    return dict.fromkeys(numbers, replace(mla, indexer=Indexer(*sizes)))


def _read_experts(text: Settings, situ: Situ) -> Experts:
    count = text.size("num_experts", high=MAX_EXPERTS)
    if latent_dim := text.optional_size("routed_expert_hidden_size"):
        text.require("latent_moe_use_norm", True)
    text.pass_over("latent_moe_use_norm")
    chosen = text.size("num_experts_per_token", high=count)
    return Experts(
        count=count,
        chosen=chosen,
        width=text.size("moe_intermediate_size"),
        shared=text.size("num_shared_experts", low=0),
        latent_dim=latent_dim,
        scale=text.number("routed_scaling_factor"),
        # Moonshot's code leaves a single expert's score as it is, whatever `moe_renormalize` says.
        renormalizes=chosen > 1 or not text.has("linear_attn_config"),
        situ=situ,
    )


def _feed_forward(text: Settings, mixture: Experts, count: int) -> list[Dense | Experts]:
    """A model whose experts were pruned has `expert_counts`, with an entry for each layer."""
    first = [index < text.size("first_k_dense_replace", low=0) for index in range(count)]
    is_dense = text.layers_of("mlp_layer_types", "dense", "sparse", count) or first
    if text.has("first_k_dense_replace") and is_dense != first:
        raise text.refusal("mlp_layer_types", "the dense layers that first_k_dense_replace gives, or leave one out")
    counts = text.items("expert_counts", "counts") if text.has("expert_counts") else [mixture.count] * count
    if len(counts) != count or not all(
        dense or (type(each) is int and mixture.chosen <= each <= MAX_EXPERTS)
        for dense, each in zip(is_dense, counts, strict=True)
    ):
        raise text.refusal("expert_counts", f"a count for each of the {count} layers, of at least {mixture.chosen}")
    return [
        Dense(text.size("intermediate_size"), mixture.situ) if dense else replace(mixture, count=each)
        for dense, each in zip(is_dense, counts, strict=True)
    ]
