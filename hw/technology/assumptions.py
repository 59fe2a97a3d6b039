"""What a system estimate takes as given. Each value is named, says where it comes from, and can be overridden."""

from typing import Any, ClassVar

from pydantic import Field as Choice

from ..params import Choices


def sourced(default: Any, low: float, high: float, description: str, source: str = "assumed") -> Any:
    """A field whose title is its source."""
    allowed = [f"{low:g} to {high:,.0f}"]
    return Choice(default=default, ge=low, le=high, examples=allowed, description=description, title=source)


class Efficiencies(Choices):
    """What lies between a device's peak rates and its speed. `calibrate` fits these, starting from the defaults."""

    kind: ClassVar[str] = "efficiency"

    memory_efficiency: float = sourced(0.75, 0.001, 1, "share of the memory's rate on dense weights, state and cache")
    expert_efficiency: float = sourced(0.75, 0.001, 1, "the same on routed experts")
    compute_efficiency: float = sourced(0.55, 0.001, 1, "share of the peak operations per second")
    link_efficiency: float = sourced(0.6, 0.001, 1, "share of the fast link's rate")
    network_efficiency: float = sourced(0.2, 0.001, 1, "share of the network's rate")
    layer_us: float = sourced(60.0, 0, 1e6, "µs in each layer that more devices do not shrink")
    doubling_us: float = sourced(2.0, 0, 1e6, "further µs in each layer, for each doubling of a step's tokens")
    token_ns: float = sourced(40.0, 0, 1e6, "further ns in each layer, for each token and 1,024 of hidden width")
    link_us: float = sourced(2.5, 0, 1e6, "µs of a collective, for each doubling of its ranks within a node")
    network_us: float = sourced(35.0, 0, 1e6, "the same for each doubling of its nodes")
    exchange_factor: float = sourced(1.0, 0, 1e3, "latency of an exchange between experts' ranks, in collectives")
    attention_efficiency: float = sourced(0.55, 0.001, 1, "share of the peak operations in a prompt's attention")
    prompt_token_ns: float = sourced(20.0, 0, 1e6, "as `token_ns`, for a token of a prompt")
    launch_us: float = sourced(500.0, 0, 1e6, "µs that the host takes to launch a block's kernels for a prompt")
    graph_factor: float = sourced(0.3, 0, 1e3, "what is left of that in a pass short enough to be a captured graph")
    request_ms: float = sourced(15.0, 0, 1e6, "ms of a request outside the model: HTTP, scheduling and sampling")


class Assumptions(Choices):
    """What no measurement here was fitted to."""

    kind: ClassVar[str] = "assumption"

    reserved_share: float = sourced(0.08, 0, 0.99, "share of memory kept for activations and the runtime")
    activation_bytes: float = sourced(2.0, 0.25, 8, "bytes of a value on a link")
    dispatch_bytes: float = sourced(1.03125, 0.25, 8, "the same on its way to an expert", "MXFP8, as K3 is served")
    expert_skew: float = sourced(1.0, 1, 1e3, "least ratio of the fullest rank's tokens to the mean; 1 is by chance")
    draft_layers: float = sourced(1.0, 0, 1e3, "cost of drafting a token, in layers of the model")
    prefill_tokens: float = sourced(8192, 1, 1 << 24, "most prompt tokens in one pass")
    graph_tokens: float = sourced(512, 0, 1 << 24, "most tokens in a pass that an engine captures as a graph")
    chunk_tokens: float = sourced(64, 1, 4096, "tokens in a chunk of the chunkwise recurrence")
    chunk_us: float = sourced(1.0, 0, 1e6, "µs of the recurrence from one chunk to the next")
