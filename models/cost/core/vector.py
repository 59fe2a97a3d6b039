"""The vector engine and the scratchpad."""

from ....hw.core.build import Build
from ....hw.core.instructions import ROW, Space
from ....hw.core.latencies import vector_forwards
from ....hw.core.vector_stages import sum_bits, vector_schedules
from ....hw.formats.blocks import ceil_div, ceil_log2
from ....hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_BITS
from ....hw.formats.weights import CODE_BITS
from ..gates import (
    Gates,
    Logic,
    Memory,
    Parts,
    carries,
    interpolator,
    length_finder,
    logic,
    maximum,
    multiplier,
    registers,
    selects,
    shifter,
    times,
    together,
)
from .pieces import ahead, loops, masks, offsets, stage

_OPERANDS = 3


def scratchpad_parts(build: Build) -> Parts:
    row, banks, units = 8 * build.word_bytes(Space.SCRATCH), build.banks, bool(build.kda) + bool(build.attnres)
    yield from [Memory("scratchpad", ceil_div(build.scratch_rows, banks), row, build.scratch_ports)] * banks
    # The store engine reads too. The vector, matrix and load engines write.
    readers, writers = _OPERANDS + 1 + units, 3 + units
    choosing = (readers * (banks - 1) + banks * (writers - 1)) * (row + build.widths.address) + banks * writers * ROW
    fresh = build.latencies.bypasses * banks * row
    yield logic("scratchpad", 1, Gates(flip_flops=readers * ceil_log2(banks), selects=choosing + fresh), stage(fresh))


def vector_parts(build: Build) -> Parts:
    lanes, element, address = build.vector_lanes, build.floats.width, build.widths.address
    schedules, part = vector_schedules(build.pipeline), lanes * element
    rows = schedules.unwritten_rows * vector_forwards(lanes, schedules.write)
    yield from _lanes(build)
    yield from _writer(build)
    yield _walker(build)
    yield _picks(build)
    choosing = ROW * element + 2 * part + rows * ROW * element + build.reads_nibbles * 3 * ROW * CODE_BITS
    yield logic("vector_operand", _OPERANDS, stage(part + 2 * element + 10), Gates(selects=choosing + element))
    yield logic("vector_issue", 1, carries(_OPERANDS * schedules.write * address / 2))
    beat = lanes + address + build.pick_bits + ceil_log2(build.tokens) + ROW // lanes + 32
    staged = schedules.held_words(lanes) * element + bool(rows) * ROW * (element + 1) + schedules.write * beat
    exponents = together(stage(lanes * FLOAT_EXPONENT_BITS / 4), maximum(lanes + 2, FLOAT_EXPONENT_BITS))
    yield logic("vector_engine", 1, stage(staged), masks(part), selects(3 * part), exponents)
    located = beat + _OPERANDS * (address + element + 8)
    yield from ahead(build, located)
    yield from ahead(build, located + 3 * (_OPERANDS + 1) * address)


def _walker(build: Build) -> Logic:
    address, count, places = build.widths.address, build.widths.count, _OPERANDS + 1
    products = places * sum(address - bit for bit in range(min(address, count - ceil_log2(ROW) + 1)))
    return logic(
        "vector_walker",
        1,
        loops(3 * count - ceil_log2(build.vector_lanes) + ceil_log2(build.tokens)),
        offsets(places * address),
        Gates(0, places * 4 * (address + count) + 4 * build.tokens, places * (2 * address + count), products),
    )


def _picks(build: Build) -> Logic:
    picks = build.ranks * build.pick_bits
    choosing = (build.tokens - 1) * (3 * picks + FIXED_BITS) + picks + build.ranks * build.vector_lanes
    return logic("vector_picks", 1, Gates(build.tokens * (picks + FIXED_BITS), choosing, (FIXED_BITS + picks) / 2))


def _lanes(build: Build) -> Parts:
    form, lanes, exponent = build.floats, build.vector_lanes, FLOAT_EXPONENT_BITS
    wide = form.product.bits

    def normalizing(bits: int) -> Gates:
        limiting = Gates(selects=2 * form.width, carries=form.bits / 2 + 2 * exponent)
        return together(length_finder(bits), shifter(bits, form.bits, form.bits), limiting)

    adding = Gates(selects=3 * wide, carries=wide + form.bits / 2 + 3 * exponent)
    yield logic("multiply_add", lanes, multiplier(form.product), shifter(wide, wide), adding, normalizing(wide + 1))
    fixing = together(shifter(form.bits, FIXED_BITS, form.headroom), Gates(selects=FIXED_BITS, carries=exponent))
    yield logic("fixed_lane", lanes, fixing)
    yield logic("function_lane", lanes, Gates(selects=3 * form.width, carries=2 * exponent))
    yield interpolator(lanes, form.table)
    total = sum_bits(build.widths)
    adding = Gates(addends=(lanes - 1) * FIXED_BITS, carries=total + exponent)
    yield logic("vector_summer", 1, registers(total + exponent), adding, shifter(total, total), normalizing(total))
    keys = selects(lanes * (form.width + FIXED_BITS / 2))
    yield logic("vector_largest", 1, registers(form.width), keys, maximum(lanes + 1, FIXED_BITS))


def _writer(build: Build) -> Parts:
    lanes, bits = build.vector_lanes, build.mac.activation_bits
    gathered = max(bits, build.vector_writes_window * build.cache_passes * CODE_BITS)
    held, shared = (ROW - lanes) * gathered, (lanes < ROW) * build.vector_writes_window * lanes * gathered
    yield logic(
        "vector_writer",
        1,
        stage(held),
        selects(1.5 * held + shared + build.mxfp8 * ROW * bits),
        masks((ROW - lanes) * FIXED_BITS + (lanes < ROW) * lanes * gathered),
        carries(lanes * bits),
    )
    if build.mxfp8:
        yield logic("fp8_rounder", 1, times(ROW, Gates(selects=bits * (3 + ceil_log2(bits) / 2), carries=2 * bits)))
