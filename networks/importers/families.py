"""Finds a config's importer, and gives its model to be run or to be counted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...hw.formats.storage import FP32
from ...inputs.errors import InputError
from ..census import Census, Weights
from ..config import MXFP4_FORMAT, Settings, config_entries
from ..counting import count_network, weights_of
from ..description import NamedTensor, Network
from ..layers.spec import Use
from .deepseek import import_deepseek
from .gpt_oss import import_gpt_oss
from .imported import Imported
from .kimi import import_kimi
from .llama import import_llama
from .other_keys import check_other_keys
from .quantization import QUANTIZATION_KEYS, read_scheme
from .qwen import QWEN_TYPES, import_qwen
from .vision import read_vision

IMPORTERS: dict[str, Callable[[Settings], Imported]] = {
    "kimi_linear": import_kimi,
    **dict.fromkeys(("llama", "mistral", "mixtral"), import_llama),
    **dict.fromkeys(("deepseek_v3", "deepseek_v32", "kimi_k2"), import_deepseek),
    **dict.fromkeys(QWEN_TYPES, import_qwen),
    "gpt_oss": import_gpt_oss,
}
# The other families' specs have all that changes a count, but not all that changes a result.
RUNNABLE = ("kimi_linear", "llama", "mistral")


def read_config(path: Path) -> Network:
    return describe(config_entries(path), path)


def describe(config: dict[str, Any], path: Path) -> Network:
    """The network of a config as `parse_config` gives it, if the float reference computes all that it asks for."""
    whole, text = _open(config, path)
    text.expect("model_type", *RUNNABLE)
    network = _import(whole, text).network if not text.obstacles else None
    for each in dict.fromkeys((text, whole)):
        if each.has("quantization_config"):
            scheme = each.get("quantization_config")
            packing = scheme.get("format", scheme.get("quant_method")) if isinstance(scheme, dict) else scheme
            each.expect_value("quantization_config.format", packing, MXFP4_FORMAT)
        each.expect("quantization", None)
    if text.obstacles or not network:
        raise InputError(
            f"{path} asks for what kpugen does not compute: {'; '.join(text.obstacles)}. "
            "Give a model in the form of K3, Kimi-Linear or Llama; `kpugen inspect` counts more"
        )
    return network


def packs_experts(config: dict[str, Any]) -> bool:
    """Says whether a config that `describe` accepts has MXFP4 experts."""
    return any(each.get("quantization_config") is not None for each in (config, config.get("text_config") or {}))


def count_config(name: str, config: dict[str, Any], path: Path) -> Census:
    whole, text = _open(config, path)
    imported = _import(whole, text)
    scheme, network = read_scheme(whole, text, imported), imported.network

    def stored(tensor: NamedTensor) -> Iterator[Weights]:
        if imported.pads_slopes and tensor.role.use == Use.SLOPES:
            tensor = tensor._replace(shape=(max(*tensor.shape, network.spec_of(tensor.name).head_dim),))
        if tensor.name.endswith(imported.float32):
            yield weights_of(tensor, FP32)
        else:
            yield from scheme.stored(tensor)

    vision = read_vision(whole.inner("vision_config"), network.hidden) if whole.has("vision_config") else None
    return replace(
        count_network(name, network, stored),
        cache=scheme.cache,
        vision=vision and replace(vision, storage=scheme.plain),
    )


def _open(config: dict[str, Any], path: Path) -> tuple[Settings, Settings]:
    """The whole config, and that of its text model."""
    whole = Settings(path, config)
    text = whole.inner("text_config") if whole.has("text_config") else whole
    family = text.get("model_type", "kimi_linear" if text.has("linear_attn_config") else None)
    if not (isinstance(family, str) and family in IMPORTERS):
        raise text.refusal("model_type", f"a model of one of the types {', '.join(IMPORTERS)}")
    return whole, text


def _import(whole: Settings, text: Settings) -> Imported:
    imported = IMPORTERS[text.get("model_type", "kimi_linear")](text)
    if not text.has("tie_word_embeddings") and whole.switch("tie_word_embeddings"):
        imported = replace(imported, network=replace(imported.network, tied=True))
    for each in (whole, text):
        each.pass_over(*QUANTIZATION_KEYS, "vision_config", "tie_word_embeddings")
    check_other_keys(whole)
    return imported
