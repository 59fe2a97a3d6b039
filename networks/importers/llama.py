"""Llama, and Mistral and Mixtral, which differ from it by a sliding window and by experts."""

from dataclasses import replace

from ..config import MAX_EXPERTS, MAX_LAYERS, Settings
from ..description import Layer
from ..layers.dense import Dense
from ..layers.experts import Experts
from ..layers.gqa import Gqa, Llama3Scaling, Rotary
from .imported import Imported, plain_network


def import_llama(text: Settings) -> Imported:
    count, attention = text.size("num_hidden_layers", high=MAX_LAYERS), read_gqa(text)
    text.expect("hidden_act", "silu")
    for key in ("attention_bias", "mlp_bias", "rope_interleaved"):
        text.expect(key, False, None)
    # Llama's own code has no window, whatever its config says.
    window = None if text.get("model_type") == "llama" else text.optional_size("sliding_window")
    if window:
        text.obstruct("sliding_window limits its attention")
    layer = Layer(replace(attention, window=window), _feed_forward(text))
    return Imported(plain_network(text, [layer] * count))


def read_gqa(text: Settings) -> Gqa:
    hidden, heads = text.size("hidden_size"), text.size("num_attention_heads")
    cache_heads = text.optional_size("num_key_value_heads") or heads
    if heads % cache_heads:
        raise text.refusal("num_key_value_heads", f"a divisor of the {heads} heads")
    head_dim = text.optional_size("head_dim") or max(1, hidden // heads)
    if head_dim % 2:
        text.obstruct(f"a head has {head_dim} channels, which cannot be turned in pairs")
    biases = "qkvo" * text.switch("attention_bias")
    return Gqa(heads=heads, cache_heads=cache_heads, head_dim=head_dim, rotary=_read_rotary(text), biases=biases)


def softmax_experts(text: Settings, count_key: str, width_key: str) -> Experts:
    count = text.size(count_key, high=MAX_EXPERTS)
    chosen, width = text.size("num_experts_per_tok", high=count), text.size(width_key)
    return Experts(count=count, chosen=chosen, width=width, shared=0, latent_dim=None, scale=1.0, scoring="softmax")


def _feed_forward(text: Settings) -> Dense | Experts:
    if text.get("model_type") == "mixtral":
        return softmax_experts(text, "num_local_experts", "intermediate_size")
    return Dense(text.size("intermediate_size"), biased=text.switch("mlp_bias"))


def _read_rotary(text: Settings) -> Rotary:
    """`transformers` 5 has in `rope_parameters` what 4 has in `rope_theta` and `rope_scaling`."""
    key = text.first_of("rope_parameters", "rope_scaling")
    if text.has("rope_parameters") and text.has("rope_scaling"):
        text.expect("rope_scaling", text.get("rope_parameters"))
    rope = text.inner(key) if text.has(key) else Settings(text.path, {})
    theta = rope.number("rope_theta", default=text.number("rope_theta", default=10_000))
    text.expect("rope_theta", theta, None)
    for each in (text, rope):
        each.expect("partial_rotary_factor", 1, None)
    kind = rope.first_of("rope_type", "type")
    rope.expect(kind, "default", "llama3")
    if rope.get(kind) != "llama3":
        # No other rotation is run, and none changes a count.
        rope.pass_over(*(rope.entries if rope.get(kind, "default") != "default" else ()))
        return Rotary(theta)
    factor, low, high = map(rope.number, ("factor", "low_freq_factor", "high_freq_factor"))
    if high <= low:
        raise rope.refusal("high_freq_factor", "a number above low_freq_factor")
    trained = rope.size("original_max_position_embeddings")
    return Rotary(theta, Llama3Scaling(factor=factor, low=low, high=high, trained=trained))
