"""Compiles a model for a chip."""

from dataclasses import dataclass

from ...hw.attnres import AttnResParams
from ...hw.blocks import ceil_div
from ...hw.chip import ChipParams
from ...hw.errors import InputError
from ...hw.floats import FloatFormat
from ...hw.isa import Format, Space, Target
from ...hw.kda import KdaParams
from ...hw.machine import Depths, Machine, word_bytes
from ...hw.tiles import passes_of
from ..network.description import Network
from .allocation import allocate, assemble
from .builder import Builder
from .decode_step import decode_step
from .layout import Layout
from .schedule import schedule
from .steps import Step
from .weight_plan import WeightPlan, plan_weights

MAX_CACHE_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Compiled:
    """A machine, and what its programs mean: `steps` go with the vector program, and `notes` with the other."""

    machine: Machine
    layout: Layout
    steps: tuple[Step, ...]
    layer_ends: tuple[Step, ...]
    notes: tuple[str, ...]
    weights: WeightPlan


def compile_chip(layout: Layout) -> Compiled:
    params, network = layout.params, layout.network
    _check_limits(layout)
    kda, attnres = _kda(params, network), _attnres(params, network)
    builder = Builder(layout, kda, attnres)
    layer_ends = decode_step(builder)
    steps = schedule(builder.steps)
    sizes = allocate(steps)
    vector_program, constants = assemble(steps, params.vector_lanes, FloatFormat(params.vector_bits))

    products = [step.product for step in steps if step.product]
    sent = [step.result.buffer for step in steps if step.instruction.target == Target.MAC and step.result]
    assert sent == list(dict.fromkeys(product.activations for product in products))
    weights = plan_weights(params, products, layout.format_of)
    fetch, formats = layout.fetch_program(products, weights), set(map(layout.format_of, products))
    machine = Machine(
        params=params,
        tiled=layout.tiled,
        mac=params.mac.replace(
            weights="both" if Format.MXFP4 in formats else "int4", wide_weights=max(map(passes_of, formats)) > 1
        ),
        kda=kda,
        kda_queue=network.kda.heads,
        attnres=attnres,
        positions=network.max_positions,
        logits=network.vocabulary,
        depths=Depths(
            scratch=sizes["scratch"],
            state=sizes["state"],
            parameters=ceil_div(sizes["parameters"] * layout.parameter_row_bytes, word_bytes(params, Space.PARAMETERS)),
            cache_per_position=sizes["cache"],
            activations=sizes["activations"],
            ring=weights.ring_words,
            store=weights.store_words,
            table=fetch.table_entries,
            picks=network.experts.chosen,
        ),
        constants=constants,
        vector_program=vector_program,
        fetch_program=tuple(fetch.instructions),
    )
    return Compiled(machine, layout, tuple(steps), tuple(layer_ends), tuple(fetch.notes), weights)


def _check_limits(layout: Layout) -> None:
    network, kda, mla = layout.network, layout.network.kda, layout.network.mla
    sizes = {"layers": (len(network.layers), 32), "hidden channels": (network.hidden, 16_384)}
    sizes["experts per token"] = (network.experts.chosen, 64)
    if "kda" in network.layers:
        sizes |= {"KDA heads": (kda.heads, 128), "channels in a KDA head": (kda.head_dim, 256), "taps": (kda.taps, 16)}
    if "mla" in network.layers:
        own = mla.latent_dim if layout.tiled else mla.heads * (mla.content_dim + mla.value_dim)
        cached = network.layers.count("mla") * (own + mla.extra_dim) * network.max_positions
        sizes |= {"MLA heads": (mla.heads, 128), "elements in its attention cache": (cached, MAX_CACHE_ELEMENTS)}
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(f"the model has {size:,} {name}, and a chip takes at most {limit:,}; give a smaller one")


def _kda(params: ChipParams, network: Network) -> KdaParams | None:
    size, heads = network.kda.head_dim, network.kda.heads * network.layers.count("kda")
    if not heads:
        return None
    whole = (lanes for lanes in range(1, params.kda_lanes + 1) if size % lanes == 0 or lanes % size == 0)
    return KdaParams(
        heads=heads,
        key_dim=size,
        value_dim=size,
        lanes=min(max(whole), size * size),
        state_bits=params.kda_state_bits,
        vector_bits=params.kda_vector_bits,
    )


def _attnres(params: ChipParams, network: Network) -> AttnResParams | None:
    if not network.block_size:
        return None
    return AttnResParams(
        width=network.hidden,
        sources=ceil_div(len(network.layers), network.block_size) + 1,
        lanes=min(params.attnres_lanes, params.vector_lanes, 1 << network.hidden.bit_length() >> 1),
        vector_bits=params.attnres_vector_bits,
        eps=network.eps,
    )
