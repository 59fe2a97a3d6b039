"""The matrix engine, and its window of the attention cache."""

from ....hw.core.build import Build
from ....hw.core.instructions import ROW, Space
from ....hw.core.sizes import window_spread
from ....hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ....hw.formats.weights import CODE_BITS
from ....hw.units.mac_stages import CoreMacParams
from ..gates import Gates, Memory, Parts, carries, counter, logic, queue, registers, selects, times, together
from ..unit_parts import unit_parts
from .pieces import ahead, loops, masks, offsets, skid_buffer


def matrix_parts(build: Build) -> Parts:
    mac, count, address = build.mac, build.widths.count, build.widths.address
    yield from unit_parts(CoreMacParams.of(mac))
    yield from _result_writer(build)
    segments, block, has_window = len(mac.segments), ROW * mac.activation_bits + EXPONENT_BITS, build.window_lines > 0
    yield from [Memory("activations", build.activation_lines, block)] * (mac.batch * segments)

    indices = 4 * count - ceil_log2(mac.rows * mac.cols * mac.batch)
    strides = 2 * count + (4 + has_window) * address
    yield logic(
        "word_order", 1, loops(indices), offsets(strides), Gates(selects=6 * count, carries=strides + 3 * count)
    )

    extents = 2 * max(mac.rows, mac.cols, ROW).bit_length()
    word = count + address + build.widths.small + 12 + has_window * (2 * address + extents + 3)
    yield from ahead(build, word + _destination_bits(build))

    groups, writers = mac.cols * segments, build.vector_writes_window + (Space.CACHE in build.used_spaces)
    cached = mac.rows * mac.cols * CODE_BITS + max(0, writers - 1) * 8 * build.word_bytes(Space.CACHE)
    # A bypass holds what was last written, and chooses between that and each macro's word.
    entry, copies = 8 * build.word_bytes(Space.CACHE) * has_window, segments * ceil_div(mac.cols, ROW)
    bypassed = mac.batch * segments * block + has_window * copies * ROW * min(mac.cols, ROW) * CODE_BITS
    yield logic(
        "matrix_engine",
        1,
        times(build.latencies.bypasses, together(registers(block + copies * entry), selects(bypassed))),
        registers(EXPONENT_BITS + 8),
        selects(has_window * cached),
        masks(groups * (CODE_BITS + has_window * mac.scale_bits) + mac.batch * (segments - 1) * block),
    )


def _step_bits(build: Build) -> int:
    return build.widths.address * ((build.mac.batch > 1) + (build.mac.cols > ROW))


def _destination_bits(build: Build) -> int:
    mac = build.mac
    counts = mac.batch.bit_length() + ceil_div(mac.cols, ROW).bit_length() + ceil_log2(ceil_div(ROW, mac.cols))
    return build.widths.address + _step_bits(build) + counts + 1


def _result_writer(build: Build) -> Parts:
    mac, place, steps = build.mac, _destination_bits(build), _step_bits(build)
    rows = ceil_div(mac.cols, ROW)
    yield from ahead(build, place - steps)
    yield from queue("destinations", place, mac.latency + 2, in_macro=True)
    result = mac.batch * (mac.cols * mac.output_bits + EXPONENT_BITS)
    yield skid_buffer(result)
    choosing = selects(result - min(mac.cols, ROW) * mac.output_bits)
    yield logic("result_writer", 1, choosing, offsets(steps), counter(mac.batch * rows), carries(steps + EXPONENT_BITS))


def window_parts(build: Build) -> Parts:
    if not build.window_lines:
        return
    mac, passes, cols = build.mac, build.cache_passes, min(build.mac.cols, ROW)
    copies, squares = len(mac.segments) * ceil_div(mac.cols, ROW), ROW // cols
    spread = window_spread(cols, passes)
    bank = Memory("window", build.window_lines * squares * spread, cols * passes // spread * CODE_BITS)
    yield from [bank] * (copies * ROW)
    # A code is chosen among the nibbles, sorted among the squares, zeroed and turned.
    reading = ROW * cols * CODE_BITS * (passes // spread + ceil_log2(spread * squares) + 1 - 1 / cols)
    writing = ROW * passes * CODE_BITS * ceil_log2(spread * squares)
    yield logic("window", copies, Gates(ceil_log2(squares * ROW * passes) + 2, reading + writing, build.widths.count))
