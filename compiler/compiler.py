"""Compiles a model for a chip."""

from dataclasses import replace

from ..hw.core.isa import MAC_TARGETS, Space
from ..hw.core.machine import Depths, Machine, word_bytes
from ..hw.formats.blocks import ceil_div
from ..hw.formats.floats import FloatFormat
from ..networks.uniform import uniform
from .allocation import allocate, assemble
from .builder import Builder
from .compiled import Compiled
from .decode_step import decode_step
from .layout import Layout
from .schedule import schedule
from .sizing import attnres_for, check_limits, kda_for, mac_for
from .streaming_compiler import compile_streaming
from .streaming_layout import StreamingLayout
from .weight_plan import plan_weights

__all__ = ["Compiled", "compile_chip"]


def compile_chip(layout: Layout) -> Compiled:
    params, network = layout.params, layout.network
    check_limits(network, is_latent=layout.tiled, streams=layout.streams)
    if isinstance(layout, StreamingLayout):
        return compile_streaming(layout)
    kda = kda_for(params, network, heads=uniform(network).kda.heads * uniform(network).layers.count("kda"))
    attnres = attnres_for(params, network)
    builder = Builder(layout, kda, attnres)
    layer_ends = decode_step(builder)
    steps = schedule(builder.steps)
    steps[-1].instruction = replace(steps[-1].instruction, ends_position=True)
    sizes = allocate(steps)
    vector_program, constants = assemble(steps, params.vector_lanes, FloatFormat(params.vector_bits))

    products = [step.product for step in steps if step.product]
    sent = [step.result.buffer for step in steps if step.instruction.target in MAC_TARGETS and step.result]
    assert sent == list(dict.fromkeys(product.activations for product in products))
    weights = plan_weights(params, products, layout.format_of)
    fetch, formats = layout.fetch_program(products, weights), set(map(layout.format_of, products))
    machine = Machine(
        params=params,
        tiled=layout.tiled,
        mac=mac_for(params, formats),
        kda=kda,
        kda_queue=uniform(network).kda.heads,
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
            picks=uniform(network).experts.chosen,
        ),
        constants=constants,
        vector_program=vector_program,
        fetch_program=tuple(fetch.instructions),
    )
    return Compiled(machine, layout, tuple(steps), tuple(layer_ends), tuple(fetch.notes), weights, sizes["parameters"])
