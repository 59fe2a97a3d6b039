"""Compiles a model for a streaming chip: one that is sized for it, or one that was built for another."""

from ..hw.core.isa import Format, Space
from ..hw.core.machine import Depths
from ..hw.core.streaming import FEWEST_SOURCES, MOST_HEADS_TOGETHER, MOST_PICKS, TABLE_ENTRIES, StreamingMachine
from ..hw.formats.blocks import round_up
from ..hw.formats.floats import FloatFormat
from ..hw.units.attnres import AttnResParams
from ..hw.units.kda import KdaParams
from ..inputs.errors import InputError
from ..networks.uniform import uniform
from .allocation import allocate, assemble
from .compiled import Compiled
from .decode_step import decode_step, replay_step
from .kda_layer import heads_together
from .signature import signature_of
from .sizing import attnres_for, kda_for, mac_for
from .streaming_builder import StreamingBuilder
from .streaming_fetch import Streams
from .streaming_layout import StreamingLayout
from .weight_plan import plan_weights, ring_for, tallest_panel

# Room beyond the model's own need, so that models of about its size fit too.
SPARE_ROOM = 1.5


def compile_streaming(layout: StreamingLayout) -> Compiled:
    params, network, built = layout.params, layout.network, layout.built
    kda, attnres = kda_for(params, network, heads=1), attnres_for(params, network)
    spare_sources = max(0, FEWEST_SOURCES - attnres.sources) if attnres else 0
    needs = _unit_sizes(kda, attnres)
    if built:
        # Units that are too small are left aside, so that the rest of what the model needs can be named too.
        fits = all(need <= limits_of(built)[name] for name, need in needs.items())
        kda, attnres = (built.kda, built.attnres) if fits else (kda, attnres)
    elif attnres:
        attnres = attnres.replace(sources=attnres.sources + spare_sources)
    builder = StreamingBuilder(layout, kda, attnres, layout.mode, built.kda_queue if built else MOST_HEADS_TOGETHER)
    layer_ends = replay_step(builder) if layout.mode == "replay" else decode_step(builder)
    steps = builder.steps
    sizes = allocate(steps, builder.windows)
    vector_program, constants = assemble(steps, params.vector_lanes, FloatFormat(params.vector_bits))

    products = [step.product for step in steps if step.product]
    tallest = tallest_panel(params, products, layout.format_of)
    if built:
        depths = built.depths
        needs |= _memory_sizes(sizes["scratch"], sizes["activations"], sizes["cache"], tallest)
        _check_fit(layout, needs, limits_of(built))
        weights = plan_weights(params, products, layout.format_of, depths.ring, depths.store - depths.ring)
    else:
        weights = plan_weights(params, products, layout.format_of, ring_for(params, tallest))
        depths = Depths(
            scratch=int(SPARE_ROOM * sizes["scratch"]) + spare_sources * builder.rows(network.hidden),
            state=0,
            parameters=0,
            cache_per_position=sizes["cache"],
            activations=int(SPARE_ROOM * sizes["activations"]),
            ring=weights.ring_words,
            store=weights.store_words,
            table=TABLE_ENTRIES,
            picks=MOST_PICKS,
        )
    machine = StreamingMachine(
        params=params,
        tiled=True,
        mac=mac_for(params, (Format.MXFP4, Format[params.dense.upper()])),
        kda=kda,
        kda_queue=built.kda_queue if built else heads_together(builder),
        attnres=attnres,
        positions=params.cache_window,
        logits=network.vocabulary,
        depths=depths,
        constants=constants,
        vector_program=vector_program,
        fetch_program=(),
    )
    row_bytes, rows = layout.parameter_row_bytes, builder.rows_in
    head_bytes = kda.words_per_head * machine.word_bytes(Space.STATE) if kda else 0
    kda_bytes = round_up(head_bytes * uniform(network).kda.heads * uniform(network).layers.count("kda"), row_bytes)
    streams = Streams(
        machine=machine,
        signature=signature_of(machine),
        mode=layout.mode,
        steps=steps,
        windows=builder.windows,
        head_bytes=head_bytes,
        kda_bytes=kda_bytes,
        entry_bytes=rows["past"] * row_bytes,
        log_bytes=rows["log"] * row_bytes,
    )
    fetch = layout.streaming_program(products, weights, streams, kda_bytes + rows["history"] * row_bytes)
    layout.check_addresses(network.max_positions * streams.entry_bytes)
    notes, windows = tuple(fetch.notes), tuple(builder.windows)
    return Compiled(
        layout.machine, layout, tuple(steps), tuple(layer_ends), notes, weights, sizes["parameters"], windows
    )


def _unit_sizes(kda: KdaParams | None, attnres: AttnResParams | None) -> dict[str, int]:
    return {
        "channels in a KDA head": kda.key_dim if kda else 0,
        "channels in an AttnRes mix": attnres.width if attnres else 0,
        "AttnRes sources": attnres.sources if attnres else 0,
    }


def _memory_sizes(*sizes: int) -> dict[str, int]:
    names = ("scratch rows", "words of activations", "rows in a layer's cache entry", "words in a panel of weights")
    return dict(zip(names, sizes, strict=True))


def limits_of(machine: StreamingMachine) -> dict[str, int]:
    """What a model may need of this machine."""
    depths = machine.depths
    memories = _memory_sizes(depths.scratch, depths.activations, depths.cache_per_position, depths.ring)
    return _unit_sizes(machine.kda, machine.attnres) | memories


def _check_fit(layout: StreamingLayout, needs: dict[str, int], limits: dict[str, int]) -> None:
    if causes := [f"{need:,} {name}, not {limits[name]:,}" for name, need in needs.items() if need > limits[name]]:
        raise InputError(
            f"the model does not fit the chip for {layout.params.model}: it needs {'; '.join(causes)}. "
            "Give it as model= to build a chip for it"
        )
