"""Compiles a model for a chip."""

from dataclasses import dataclass, replace

from ...hw.attnres import AttnResParams
from ...hw.blocks import ceil_div
from ...hw.chip import ChipParams
from ...hw.errors import InputError
from ...hw.floats import FloatFormat
from ...hw.isa import PARAMETER_ROWS_PER_WORD, Target
from ...hw.kda import KdaParams
from ...hw.machine import Depths, Machine
from ..network.description import Network
from ..network.nano import NanoShape
from .allocation import allocate, assemble
from .builder import Builder
from .decode_step import Embedding, decode_step
from .fetch_program import FetchProgram
from .schedule import schedule
from .steps import Copy, Step
from .weight_plan import WeightPlan, plan_weights

RUN_TIME_GROUPS = (64, 128)
LIMITS = {
    "hidden": 16_384,
    "mla_heads": 128,
    "kda_heads": 128,
    "kda_head_dim": 256,
    "taps": 16,
    "top_k": 64,
    "max_positions": 4096,
}
MAX_CACHE_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Compiled:
    """A machine, and what its programs mean: `steps` go with the vector program, and `notes` with the other."""

    machine: Machine
    shape: NanoShape
    groups: tuple[int, ...]
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    copies: tuple[Copy, ...]
    embedding: Embedding
    weights: WeightPlan


def compile_chip(params: ChipParams, shape: NanoShape) -> Compiled:
    _check_limits(shape)
    network, groups = shape.network, _groups(shape)
    kda, attnres = _kda(params, network), _attnres(params, network)
    builder = Builder(params, network, kda, attnres)
    if min(groups) < network.hidden and min(groups) < params.vector_lanes:
        raise InputError(f"chip: vector.lanes={params.vector_lanes} spans groups; choose at most {min(groups)}")
    embedding = decode_step(builder, min(groups))
    steps = schedule(builder.steps)
    sizes = allocate(steps)
    vector_program, constants = assemble(steps, params.vector_lanes, FloatFormat(params.vector_bits))

    products = [step.product for step in steps if step.product]
    sent = [step.result.buffer for step in steps if step.instruction.target == Target.MAC and step.result]
    assert sent == list(dict.fromkeys(product.activations for product in products))
    weights, copies = plan_weights(params, products), tuple(builder.copies.values())
    fetch = FetchProgram(params, shape, groups, weights)
    machine = Machine(
        params=params,
        kda=kda,
        kda_queue=network.kda.heads,
        attnres=attnres,
        positions=network.max_positions,
        logits=network.vocabulary,
        depths=Depths(
            scratch=sizes["scratch"],
            state=sizes["state"],
            parameters=ceil_div(sizes["parameters"], PARAMETER_ROWS_PER_WORD),
            cache_per_position=sizes["cache"],
            activations=sizes["activations"],
            ring=weights.ring_words,
            store=weights.store_words,
            table=fetch.table_entries,
            picks=network.experts.chosen,
        ),
        constants=constants,
        vector_program=vector_program,
        fetch_program=fetch.write(copies, embedding, products),
    )
    return Compiled(machine, shape, groups, tuple(steps), tuple(fetch.notes), copies, embedding, weights)


def _check_limits(shape: NanoShape) -> None:
    for name, limit in LIMITS.items():
        is_used = name[:3] not in ("kda", "mla") or name[:3] in shape.network.layers
        if is_used and (size := getattr(shape.sizes, name)) > limit:
            raise InputError(
                f"the model has {size:,} for {name}, and a chip takes at most {limit:,}; give a smaller one"
            )
    network, mla = shape.network, shape.network.mla
    per_position = network.layers.count("mla") * (mla.heads * (mla.content_dim + mla.value_dim) + mla.extra_dim)
    if (cached := per_position * network.max_positions) > MAX_CACHE_ELEMENTS:
        raise InputError(
            f"the attention cache would hold {cached:,} elements; "
            f"lower the image's most positions to keep it at or under {MAX_CACHE_ELEMENTS:,}"
        )


def _groups(shape: NanoShape) -> tuple[int, ...]:
    """The group sizes that one build serves: the model's own, and the usual ones that its matrices allow."""
    fitting = (group for group in RUN_TIME_GROUPS if replace(shape, group=group).misfit() is None)
    return tuple(sorted({shape.group, *fitting}))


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


def _attnres(params: ChipParams, network: Network) -> AttnResParams:
    assert network.block_size
    return AttnResParams(
        width=network.hidden,
        sources=ceil_div(len(network.layers), network.block_size) + 1,
        lanes=min(params.attnres_lanes, params.vector_lanes, 1 << network.hidden.bit_length() >> 1),
        vector_bits=params.attnres_vector_bits,
        eps=network.eps,
    )
