"""The census of models with grouped-query attention, to compare K3 with: Llama, gpt-oss and Qwen3-Next."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...hw.formats.storage import BF16, Storage
from ..config import MAX_EXPERTS, MAX_LAYERS, Settings
from .inventory import (
    DENSE,
    EMBEDDING,
    HEAD,
    NORMS,
    ROUTED,
    ROUTERS,
    SHARED,
    Attention,
    Census,
    Recurrence,
    Routing,
    Weights,
    merged,
    pieces_of,
    vector_operations,
)

_ATTENTION, _DELTA = "attention", "Gated DeltaNet"


@dataclass
class _Tally:
    """Gathers a model's sub-layers."""

    text: Settings
    storage_of: Callable[[str], Storage]
    weights: list[Weights] = field(default_factory=list)
    attention: list[Attention] = field(default_factory=list)
    recurrence: Recurrence | None = None
    routing: Routing | None = None
    gated: int = 0

    def __post_init__(self) -> None:
        self.hidden, self.layers = self.text.size("hidden_size"), self.text.size("num_hidden_layers", high=MAX_LAYERS)

    def add(self, part: str, copies: int, outputs: int, others: int = 0, pieces: int = 0) -> None:
        """Matrices between the hidden vector and `outputs` values in all, and `others` in biases and gains."""
        gathered = 0 if pieces else copies * outputs
        self.weights += [
            Weights(part, copies * outputs * self.hidden, self.storage_of(part), True, pieces, gathered),
            Weights(part, copies * others, BF16, False, pieces),
        ]

    def add_attention(
        self, layers: int, window: int | None = None, *, gated: bool = False, sinks: bool = False
    ) -> None:
        """Gated attention also norms its queries and keys."""
        text, heads = self.text, self.text.size("num_attention_heads")
        cache_heads = text.optional_size("num_key_value_heads") or heads
        size = text.optional_size("head_dim") or max(1, self.hidden // heads)
        queries, cached, biased = heads * size, 2 * cache_heads * size, text.switch("attention_bias")
        others = biased * (queries + self.hidden) + sinks * heads + gated * 2 * size
        self.add(_ATTENTION, layers, (2 + gated) * queries, others, heads)
        self.add(_ATTENTION, layers, cached, biased * cached, cache_heads)
        sizes = {"cached": cached, "key_dim": size, "value_dim": size, "expanded_dim": 2 * size}
        if layers:
            self.attention.append(
                Attention(layers=layers, heads=heads, cache_heads=cache_heads, window=window, **sizes)
            )

    def add_block(self, part: str, copies: int, width: int, *, biased: bool = False) -> None:
        self.add(part, copies, 3 * width, biased * (2 * width + self.hidden), pieces_of(width))
        self.gated += copies * width * (part != ROUTED)

    def add_experts(self, layers: int, count_key: str, width: int, *, biased: bool = False) -> None:
        experts = self.text.size(count_key, high=MAX_EXPERTS)
        chosen = self.text.size("num_experts_per_tok", high=experts)
        self.add_block(ROUTED, layers * experts, width, biased=biased)
        self.add(ROUTERS, layers, experts, biased * experts)
        self.gated += layers * chosen * width
        self.routing = Routing(layers=layers, experts=experts, chosen=chosen, width=self.hidden) if layers else None

    def layers_of(self, kind: str, other: str, default: int) -> int:
        kinds = self.text.entries.get("layer_types")
        if kinds is None:
            return default
        if not (isinstance(kinds, list) and len(kinds) == self.layers and all(k in (kind, other) for k in kinds)):
            raise self.text.refusal("layer_types", f"{kind} or {other} for each of the {self.layers} layers")
        return kinds.count(kind)


def _llama(tally: _Tally) -> None:
    tally.add_attention(tally.layers)
    biased = tally.text.switch("mlp_bias")
    tally.add_block(DENSE, tally.layers, tally.text.size("intermediate_size"), biased=biased)


def _gpt_oss(tally: _Tally) -> None:
    full = tally.layers_of("full_attention", "sliding_attention", tally.layers // 2)
    tally.add_attention(full, sinks=True)
    tally.add_attention(tally.layers - full, tally.text.size("sliding_window"), sinks=True)
    tally.add_experts(tally.layers, "num_local_experts", tally.text.size("intermediate_size"), biased=True)


def _qwen3_next(tally: _Tally) -> None:
    text, layers = tally.text, tally.layers
    interval = text.optional_size("full_attention_interval") or 4
    full = tally.layers_of("full_attention", "linear_attention", layers // interval)
    tally.add_attention(full, gated=True)

    heads, taps = text.size("linear_num_value_heads"), text.size("linear_conv_kernel_dim")
    key_dim, value_dim = text.size("linear_key_head_dim"), text.size("linear_value_head_dim")
    convolved = 2 * text.size("linear_num_key_heads") * key_dim + heads * value_dim
    outputs, others = convolved + 2 * heads * value_dim + 2 * heads, convolved * taps + 2 * heads + value_dim
    tally.add(_DELTA, layers - full, outputs, others, heads)
    if full < layers:
        history = convolved * (taps - 1)
        tally.recurrence = Recurrence(
            layers=layers - full, heads=heads, key_dim=key_dim, value_dim=value_dim, history=history
        )

    if not isinstance(dense := text.entries.get("mlp_only_layers") or [], list):
        raise text.refusal("mlp_only_layers", "a list of layers")
    step = text.optional_size("decoder_sparse_step") or 1
    sparse = sum(index not in dense for index in range(step - 1, layers, step))
    tally.add_block(DENSE, layers - sparse, text.size("intermediate_size"))
    tally.add_experts(sparse, "num_experts", text.size("moe_intermediate_size"))
    tally.add_block(SHARED, sparse, text.size("shared_expert_intermediate_size", low=0))
    tally.add(SHARED, sparse, 0, tally.hidden)


FAMILIES: dict[str, Callable[[_Tally], None]] = {"llama": _llama, "gpt_oss": _gpt_oss, "qwen3_next": _qwen3_next}


def grouped_census(name: str, family: str, text: Settings, storage_of: Callable[[str], Storage]) -> Census:
    tally, vocabulary = _Tally(text, storage_of), text.size("vocab_size")
    FAMILIES[family](tally)
    tally.add(NORMS, 2 * tally.layers + 1, 0, tally.hidden)
    tally.add(HEAD, 1, vocabulary, pieces=vocabulary)
    tally.add(EMBEDDING, 1, 0, vocabulary * tally.hidden, vocabulary)
    state, routing = tally.recurrence, tally.routing
    return Census(
        name=name,
        hidden=tally.hidden,
        vocabulary=vocabulary,
        layers=tally.layers,
        max_positions=text.size("max_position_embeddings"),
        weights=merged(tally.weights),
        vector_operations=vector_operations(
            streams=2 * tally.layers * tally.hidden,
            channels=state.layers * state.heads * state.value_dim if state else 0,
            gated=tally.gated,
            choices=routing.layers * routing.chosen * routing.experts if routing else 0,
        ),
        recurrence=state,
        attention=tuple(tally.attention),
        routing=routing,
    )
