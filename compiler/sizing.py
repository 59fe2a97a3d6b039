"""The units that a model needs, whether its state fits on a chip, and the sizes that no chip takes."""

from collections.abc import Collection

from ..hw.core.chip import MOST_KEPT_POSITIONS, ChipParams
from ..hw.core.isa import Format
from ..hw.core.streaming import INDEX_BITS, MOST_PICKS
from ..hw.core.tiles import passes_of
from ..hw.formats.blocks import ceil_div
from ..hw.formats.floats import FLOAT_EXPONENT_BITS, STORED_FLOAT_BYTES
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..hw.units.mac import MacParams
from ..inputs.errors import InputError
from ..networks.description import Network
from ..networks.uniform import uniform

MAX_CACHE_ELEMENTS, MAX_ENTRY_ELEMENTS = 1 << 24, 1 << 20
MAX_LAYERS, MOST_KEPT_LAYERS = 256, 32


def mac_for(params: ChipParams, formats: Collection[Format]) -> MacParams:
    weights = "both" if Format.MXFP4 in formats else "int4"
    return params.mac.replace(weights=weights, wide_weights=max(map(passes_of, formats)) > 1)


def kda_for(params: ChipParams, network: Network, heads: int) -> KdaParams | None:
    if "kda" not in uniform(network).layers:
        return None
    size = uniform(network).kda.head_dim
    whole = (lanes for lanes in range(1, params.kda_lanes + 1) if size % lanes == 0 or lanes % size == 0)
    return KdaParams(
        heads=heads,
        key_dim=size,
        value_dim=size,
        lanes=min(max(whole), size * size),
        state_bits=params.kda_state_bits,
        vector_bits=params.kda_vector_bits,
    )


def attnres_for(params: ChipParams, network: Network) -> AttnResParams | None:
    if not network.block_size:
        return None
    return AttnResParams(
        width=network.hidden,
        sources=ceil_div(len(network.layers), network.block_size) + 1,
        lanes=min(params.attnres_lanes, params.vector_lanes, 1 << network.hidden.bit_length() >> 1),
        vector_bits=params.attnres_vector_bits,
        eps=network.eps,
    )


def must_stream(params: ChipParams, network: Network) -> bool:
    """Whether a checkpoint outgrows a chip that keeps its state, cache, small tensors and programs."""
    kda, mla, positions = uniform(network).kda, uniform(network).mla, min(network.max_positions, params.cache_positions)
    if params.program == "memory" or len(network.layers) > MOST_KEPT_LAYERS or positions > MOST_KEPT_POSITIONS:
        return True
    channels = uniform(network).layers.count("kda") * kda.heads * kda.head_dim
    cached = uniform(network).layers.count("mla") * (mla.latent_dim + mla.extra_dim) * positions
    # Convolutions have their taps and all but one partial sum; each sub-layer has a gain, and a mix's two vectors.
    words = channels * (6 * kda.taps - 2) + 2 * len(network.layers) * network.hidden * (3 if network.block_size else 1)
    bits = channels * kda.head_dim * params.kda_state_bits + cached * (params.cache_bits + FLOAT_EXPONENT_BITS)
    return bits // 8 + words * STORED_FLOAT_BYTES > 1024 * params.state_kept_kib


def check_limits(network: Network, *, is_latent: bool, streams: bool) -> None:
    kda, mla, experts = uniform(network).kda, uniform(network).mla, uniform(network).experts
    sizes = {"layers": (len(network.layers), MAX_LAYERS if streams else MOST_KEPT_LAYERS)}
    sizes |= {"hidden channels": (network.hidden, 16_384), "experts per token": (experts.chosen, MOST_PICKS)}
    sizes["weights in an expert"] = (3 * experts.width * (experts.latent_dim or network.hidden), 1 << 30)
    widths = [
        network.vocabulary,
        uniform(network).dense_width,
        experts.width * max(1, experts.shared),
        experts.latent_dim or 0,
    ]
    if "kda" in uniform(network).layers:
        sizes |= {"KDA heads": (kda.heads, 128), "channels in a KDA head": (kda.head_dim, 256), "taps": (kda.taps, 16)}
    if "mla" in uniform(network).layers:
        sizes["MLA heads"] = (mla.heads, 128)
        widths += [mla.heads * mla.value_dim, mla.content_dim, mla.query_rank or 0]
        own = mla.latent_dim if is_latent else mla.heads * (mla.content_dim + mla.value_dim)
        entry = uniform(network).layers.count("mla") * (own + mla.extra_dim)
        if streams:
            sizes["elements in its attention cache for each position"] = (entry, MAX_ENTRY_ELEMENTS)
        else:
            sizes["elements in its attention cache"] = (entry * network.max_positions, MAX_CACHE_ELEMENTS)
    sizes["elements in its longest vector"] = (max(widths), 1 << INDEX_BITS)
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(f"the model has {size:,} {name}, and a chip takes at most {limit:,}; give a smaller one")
