"""The engines around the KDA unit and the AttnRes unit."""

from ....hw.core.build import Build
from ....hw.core.instructions import ROW, Space, State
from ....hw.core.kda_tokens import gathering_lanes
from ....hw.core.latencies import is_pipelined
from ....hw.core.rounding_stages import rounding_schedule
from ....hw.core.sizes import ROUNDED_BEATS, TOKEN_SLOTS, WAITING_PASSES, mixes_in_flight, state_ports
from ....hw.core.state_words import state_word_bits
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2, round_up
from ....hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_BITS, FRACTION_POINT
from ....hw.units.attnres import AttnResParams
from ....hw.units.kda import KdaParams
from ..gates import (
    Gates,
    Memory,
    Parts,
    carries,
    counter,
    delay_memory,
    logic,
    maximum,
    queue,
    registers,
    selects,
    sequential_memory,
    shifter,
    times,
)
from ..unit_parts import unit_parts
from .pieces import ahead, loops, masks, offsets, records, skid_buffer


def _row_rounder(build: Build, length: int, lanes: int, bits: int, fraction_bits: int = 0) -> Parts:
    choosing = selects((ROW - lanes) * build.floats.width)
    schedule = rounding_schedule(build.pipeline)
    elements = ROW * len(schedule.registers("land", "largest0")) + lanes * len(schedule.registers("largest0", "round"))
    comparing = maximum(min(length, ROW) + 1, FLOAT_EXPONENT_BITS)
    yield logic("row_rounder", 1, choosing, comparing, registers(elements * build.floats.width))
    width = max(bits + 1, fraction_bits + FIXED_BITS - FRACTION_POINT if fraction_bits else 0)
    rounding = Gates(selects=fraction_bits, carries=bits / 2 + FLOAT_EXPONENT_BITS)
    yield logic("rounding_lane", lanes, shifter(width, width), rounding)


def recurrence_parts(build: Build, kda: KdaParams) -> Parts:
    address, word, rows = build.widths.address, state_word_bits(kda), ceil_div(kda.value_dim, ROW)
    yield from unit_parts(kda.replace(state="stream"))
    yield from _gatherer(build, kda)

    ending = 2 * address + 2
    one_pass = 2 * ceil_log2(len(State) + 1) + ceil_log2(max(1, build.kept_state_words)) + ending
    yield from records("waiting passes", one_pass, WAITING_PASSES)
    yield from records("begun passes", one_pass, 2)
    yield from records("endings", ending, 2)
    yield from ahead(build, one_pass + address + 14)
    yield from ahead(build, address + ceil_log2(rows) + 3)
    if depth := build.kept_state_words + (build.tokens > 1) * kda.words_per_head:
        yield from sequential_memory("state", depth, word, state_ports(depth, kda.words_per_head, build.memory_ports))
    choosing = selects(word * (1 + (Space.STATE in build.spaces))), masks(word * bool(depth))
    counting = times(3, counter(kda.words_per_head + 1)), carries(2 * ceil_log2(depth + 1))
    yield logic("state_mover", 1, *choosing, *counting)

    output = kda.value_dim * kda.vector_bits + EXPONENT_BITS
    if is_pipelined(build.pipeline):
        yield from queue("held", output, 1)
    elif rows > kda.words_per_column:
        yield skid_buffer(output)
    cutting = selects(max(0, kda.value_dim - ROW) * kda.vector_bits), masks(-kda.value_dim % ROW * kda.vector_bits)
    yield logic("kda_engine", 1, *cutting, offsets(address * (rows > 1)), carries(EXPONENT_BITS))


def _gatherer(build: Build, kda: KdaParams) -> Parts:
    lanes, address = gathering_lanes(kda), build.widths.address
    pieces = ceil_div(kda.key_dim, lanes)
    block = pieces * round_up(lanes * kda.vector_bits, 8) + round_up(EXPONENT_BITS, 8)
    yield Memory("tokens", TOKEN_SLOTS, 3 * block + pieces * round_up(lanes * kda.state_bits, 8))
    yield from records("betas", kda.state_bits, TOKEN_SLOTS - 1)
    yield from _row_rounder(build, kda.key_dim, lanes, kda.vector_bits, kda.state_bits)
    strides = (2 + (kda.key_dim > ROW)) * address + ceil_log2(max(1, build.kept_state_words))
    yield logic(
        "gatherer",
        1,
        loops(build.tokens.bit_length() + build.widths.count),
        offsets(strides),
        times(2, counter(pieces)),
        Gates(26, 5 * address + (lanes - 1) * kda.state_bits + 2 * pieces, 6 * address),
    )


def blend_parts(build: Build, attnres: AttnResParams) -> Parts:
    address, pipelined = build.widths.address, is_pipelined(build.pipeline)
    block = attnres.lanes * attnres.vector_bits + EXPONENT_BITS
    yield from unit_parts(attnres)
    yield from _row_rounder(build, attnres.width, attnres.lanes, attnres.vector_bits)
    is_direct = build.latencies.blend_read == 1
    yield from [skid_buffer(block + 2)] if is_direct else records("rounded beats", block + 2, ROUNDED_BEATS)
    yield from queue("mixes", 2 * address + 2, mixes_in_flight(attnres), in_macro=True)
    yield from ahead(build, 3 * address + 7)
    yield from ahead(build, address + 3)
    query = list(delay_memory("query", attnres.beats, block, attnres.memories_ports, ends_in_register=pipelined))
    yield from query
    if pipelined:
        yield skid_buffer(block + 1)
    yield logic(
        "blend_engine",
        1,
        registers(8 + (pipelined if query else attnres.beats) * block),
        selects(block),
        loops(2 * build.widths.count),
        offsets(2 * address),
        times(3, counter(attnres.beats)),
        carries(5 * address),
        masks(-attnres.width % ROW * attnres.vector_bits),
    )
