"""OpenAI's gpt-oss. It is counted and not run."""

from dataclasses import replace

from ..checkpoint_names import experts_named
from ..config import MAX_LAYERS, Settings
from ..description import Layer
from .imported import Imported, plain_network
from .llama import read_gqa, softmax_experts


def import_gpt_oss(text: Settings) -> Imported:
    full, count = replace(read_gqa(text), sinks=True), text.size("num_hidden_layers", high=MAX_LAYERS)
    sliding = replace(full, window=text.size("sliding_window"))
    experts = replace(softmax_experts(text, "num_local_experts", "intermediate_size"), biased=True)
    # OpenAI's own code reads this twin of `num_experts_per_tok`.
    text.pass_over("experts_per_token")
    is_full = text.layers_of("layer_types", "full_attention", "sliding_attention", count)
    layers = [Layer(full if each else sliding, experts) for each in is_full or (at % 2 for at in range(count))]
    return Imported(plain_network(text, layers), experts_named("router", "shared_experts"))
