"""Reads the `config.json` of K3 or Kimi-Linear."""

import json
from pathlib import Path
from typing import Any, Literal

from ..inputs.errors import InputError
from ..inputs.files import Entries, parse_settings, read_limited
from ..inputs.messages import show
from ..inputs.numerals import read_number, read_size, read_value
from .description import Layer, Network
from .layers.dense import Dense
from .layers.experts import Experts
from .layers.kda import Kda
from .layers.mla import LOW_RANK_EPS, Mla

CONFIG_FILE = "config.json"
MAX_CONFIG_BYTES, MAX_LAYERS, MAX_EXPERTS, MAX_SIZE = 1 << 22, 1024, 1 << 14, 1 << 24
MXFP4_FORMAT = "mxfp4-pack-quantized"

# Each key's values that kpugen computes. A key that is left out has the first of them.
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "model_type": ("kimi_linear",),
    "hidden_act": ("silu", "situ"),
    "mla_use_nope": (True,),
    "rope_scaling": (None,),
    "moe_router_activation_func": ("sigmoid",),
    "moe_renormalize": (True,),
    "moe_layer_freq": (1,),
    "num_expert_group": (1, None),
    "topk_group": (1, None),
    "tie_word_embeddings": (False,),
    "attention_bias": (False,),
    "num_nextn_predict_layers": (0, None),
}


def parse_config(data: bytes, path: Path) -> dict[str, Any]:
    """With keys and words in lower case, and numbers and switches out of any quotes."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_SIZE:
            return int(value)
        return read_value(value) if isinstance(value, str) else value

    return plain(parse_settings(data, path))


def config_entries(path: Path) -> dict[str, Any]:
    return parse_config(read_limited(path, MAX_CONFIG_BYTES, "a config"), path)


class Settings:
    """One object of a config, whose errors name the file and the key."""

    def __init__(self, path: Path, entries: dict[str, Any]) -> None:
        self.path, self.entries = path, Entries(path, entries)

    def refusal(self, key: str, wanted: str) -> InputError:
        given = f"is {show(json.dumps(self.entries[key]))}" if key in self.entries else "is missing"
        return InputError(f"{self.path}: {key} {given}; give {wanted}")

    def has(self, key: str) -> bool:
        return self.entries.get(key) is not None

    def inner(self, key: str) -> "Settings":
        if not isinstance(self.entries.get(key), dict):
            raise self.refusal(key, "an object")
        return Settings(self.path, self.entries[key])

    def size(self, key: str, low: int = 1, high: int = MAX_SIZE) -> int:
        value = read_size(self.entries.get(key)) if self.has(key) or low else 0
        if type(value) is not int or not low <= value <= high:
            raise self.refusal(key, f"a whole number from {low} to {high:,}")
        return value

    def optional_size(self, key: str) -> int | None:
        return self.size(key) if self.has(key) else None

    def number(self, key: str, sign: int = 1) -> float:
        value = read_number(self.entries.get(key))
        if type(value) not in (int, float) or not 0 < sign * value <= MAX_SIZE:
            raise self.refusal(key, f"a number {'above' if sign > 0 else 'below'} zero, to {sign * MAX_SIZE:,}")
        return float(value)

    def switch(self, key: str) -> bool:
        if self.entries.get(key) not in (None, True, False):
            raise self.refusal(key, "true or false")
        return self.entries.get(key) == 1


def read_config(path: Path) -> Network:
    return describe(config_entries(path), path)


def packs_experts(config: dict[str, Any]) -> bool:
    """Of a config that `describe` accepts."""
    return (config.get("text_config") or config).get("quantization_config") is not None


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


def describe(config: dict[str, Any], path: Path) -> Network:
    whole = Settings(path, config)
    text = whole.inner("text_config") if whole.has("text_config") else whole
    _check_supported(text)
    linear, count = text.inner("linear_attn_config"), text.size("num_hidden_layers", high=MAX_LAYERS)
    head_dim, experts = linear.size("head_dim"), text.size("num_experts", high=MAX_EXPERTS)
    dense_layers = min(count, text.size("first_k_dense_replace", low=0))
    is_situ = text.entries.get("hidden_act") == "situ"
    situ = (text.number("activation_situ_beta"), text.number("activation_situ_linear_beta")) if is_situ else None
    kda = Kda(
        heads=linear.size("num_heads"),
        head_dim=head_dim,
        taps=linear.size("short_conv_kernel_size"),
        decay_rank=head_dim,
        gate_rank=None if linear.switch("use_full_rank_gate") else head_dim,
        decay_floor=linear.number("gate_lower_bound", sign=-1) if linear.has("gate_lower_bound") else None,
    )
    mla = read_mla(text, gated=text.switch("mla_use_output_gate"))
    mixture = Experts(
        count=experts,
        chosen=text.size("num_experts_per_token", high=experts),
        width=text.size("moe_intermediate_size"),
        shared=text.size("num_shared_experts", low=0),
        latent_dim=text.optional_size("routed_expert_hidden_size"),
        scale=text.number("routed_scaling_factor"),
        situ=situ,
    )
    return Network(
        hidden=text.size("hidden_size"),
        vocabulary=text.size("vocab_size"),
        max_positions=text.size("model_max_length" if text.has("model_max_length") else "max_position_embeddings"),
        layers=tuple(
            Layer(
                kda if kind == "kda" else mla,
                Dense(text.size("intermediate_size"), situ) if at < dense_layers else mixture,
            )
            for at, kind in enumerate(_layers(linear, count))
        ),
        block_size=text.optional_size("attn_res_block_size"),
        eps=text.number("rms_norm_eps"),
        stated=(kda, mla, mixture),
    )


def _check_supported(text: Settings) -> None:
    entries, supported = Entries(text.path, text.entries), dict(_SUPPORTED)
    supported["num_key_value_heads"] = (entries.get("num_attention_heads"), None)
    if text.has("routed_expert_hidden_size"):
        supported["latent_moe_use_norm"] = (True,)
    if text.has("quantization_config"):
        entries["quantization_config.format"] = text.inner("quantization_config").entries.get("format")
        supported["quantization_config.format"] = (MXFP4_FORMAT,)
    problems = [
        f"{key} is {show(json.dumps(entries[key]))}, not {' or '.join(json.dumps(each) for each in values)}"
        for key, values in supported.items()
        if entries.get(key, values[0]) not in values
    ]
    if problems:
        raise InputError(
            f"{text.path} asks for what kpugen does not compute: {'; '.join(problems)}. "
            "Give a model in the form of K3 or Kimi-Linear"
        )


def _layers(linear: Settings, count: int) -> tuple[Literal["kda", "mla"], ...]:
    """The two lists count from 1, and must name every layer once between them."""
    keys: dict[str, Literal["kda", "mla"]] = {"kda_layers": "kda", "full_attn_layers": "mla"}
    kinds: dict[int, Literal["kda", "mla"]] = {}
    for key, kind in keys.items():
        if not isinstance(numbers := linear.entries.get(key), list):
            raise linear.refusal(key, "a list of layers")
        for number in numbers:
            if type(number) is not int or not 1 <= number <= count or number in kinds:
                raise InputError(f"{linear.path}: {key} holds {show(number)}; list each of 1 to {count} once")
            kinds[number] = kind
    if missing := [number for number in range(1, count + 1) if number not in kinds]:
        raise InputError(f"{linear.path}: neither {' nor '.join(keys)} holds layer {missing[0]}; add it to one")
    return tuple(kinds[number] for number in sorted(kinds))
