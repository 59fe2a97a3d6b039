"""Judges the keys that no importer has read. Configs are full of settings for training and sampling, so an unknown
key is passed over unless its words say that it shapes the model.
"""

import json
import re

from ...inputs.errors import InputError
from ...inputs.messages import show
from ..config import Settings


def _words(words: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({'|'.join(words.split())})s?(_|$)")


_CHANGES_A_COUNT = _words(
    "expert moe attn attention head layer window rank lora dim hidden intermediate quant[a-z]* index indexer sparse "
    "sparsity dsa nsa mla kda mlp ffn bias kv shared conv vocab mamba ssm embed embedding norm layernorm gate sink "
    "config loop engram compress share hc"
)
_CHANGES_A_RESULT = _words(
    "rope rotary nope factor scale scaling multiplier softcap softcapping act activation situ clip limit"
)
# But for the activation, which each importer that runs its model reads, these serve training, sampling, kernels or
# multi-token prediction, whose layers are left out.
_HARMLESS = re.compile(
    r"^(_|hidden_act$|output_|transformers|mtp_|num_mtp|num_nextn|is_llama_config$|generation_config$)"
    r"|dropout|pdrop|loss|jitter|implementation|flash|(^|_)eps(ilon)?$|token_(id|index)$|^ignore_index$"
)


def check_other_keys(settings: Settings) -> None:
    """Refuses those that would change a count, and notes as obstacles those that would only change a result."""
    unread = {key: value for key, value in settings.unread() if value and not _HARMLESS.search(key)}
    if unknown := [key for key in unread if _CHANGES_A_COUNT.search(key)]:
        stated = "; ".join(f"{show(key)} is {show(json.dumps(unread[key]))}" for key in unknown[:8])
        raise InputError(
            f"{settings.path} has what kpugen does not understand in a model of its type: {stated}. "
            "That may change the model's sizes; if it does not, remove it from a copy of the config"
        )
    for key in filter(_CHANGES_A_RESULT.search, unread):
        settings.obstruct(f"nothing uses {show(key)}")
