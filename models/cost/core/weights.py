"""The weight buffer, and the loader that fills it."""

from ....hw.core.build import Build
from ....hw.core.instructions import Format, LoadRows
from ....hw.core.latencies import COMMANDS_AWAITED
from ....hw.core.sizes import WIDEST_MACRO, weight_banks
from ....hw.core.weight_words import STRIP_COLUMNS, PanelLayout
from ....hw.formats.blocks import ceil_div, ceil_log2, round_up
from ....hw.formats.weights import CODE_BITS, INT_SCALE_BITS
from ..gates import Gates, Memory, Parts, carries, logic, queue, registers, selects
from .pieces import aligner, loops, masks, offsets
from .transfers import staging


def weight_parts(build: Build) -> Parts:
    mac, words, by_rows = build.mac, build.ring_words + build.kept_words, build.weight_loader is LoadRows
    strip, address = min(mac.cols, STRIP_COLUMNS), max(1, words).bit_length()
    bundles, bundle = len(mac.segments) * mac.cols // strip, strip * (mac.scale_bits + CODE_BITS * mac.has_int4)
    scales = bundles * (round_up(bundle, 8) if by_rows and bundles > 1 else bundle)
    codes, banks = mac.rows * mac.cols * CODE_BITS, weight_banks(build.ring_words, build.kept_words, build.memory_ports)
    for name, bits in (("codes", codes), ("scales", scales)):
        for low in range(0, bits, WIDEST_MACRO):
            yield from [Memory(name, ceil_div(words, banks), min(WIDEST_MACRO, bits - low), build.memory_ports)] * banks
    ring, choosing = build.ring_words.bit_length(), selects((banks - 1) * (codes + scales))
    yield logic("weight_buffer", 1, offsets(address + 4 * ring), carries(address + 4 * ring), choosing)
    yield from _row_loader(build, address, bundles, bundle) if by_rows else _word_loader(build, scales)


def _word_loader(build: Build, scale_bits: int) -> Parts:
    mac, widths, low = build.mac, build.widths, ceil_log2(build.port_bytes)
    job = low + max(Format).bit_length() + widths.small + 2 * widths.count + 1
    yield from queue("matrices awaited", job, COMMANDS_AWAITED - 1, in_macro=True)
    step = job - 2 * widths.count + 8
    yield from staging(build, jobs=(job + widths.wide - low, job), steps=(widths.wide - low + 2, step))
    # The wide formats lie alike, so one stands for both.
    has = {Format.INT4: mac.has_int4, Format.MXFP4: mac.has_mxfp4, Format.INT8: mac.wide_weights}
    layouts = [
        PanelLayout(mac, each, order, 1) for each in has if has[each] for order in range(len(mac.segments).bit_length())
    ]
    codes = layouts[0].code_bytes
    piece = max(each.group_bytes for each in layouts) + min(codes, build.port_bytes)
    yield logic("word_walker", 2, loops(2 * widths.count), offsets(ceil_log2(max(codes, piece, build.port_bytes)) + 4))
    choosing = scale_bits * (0.75 * (len(layouts) - 1) + (codes <= build.port_bytes))
    yield logic(
        "word_loader",
        1,
        aligner(build.port_bytes, piece, build.port_bytes),
        Gates(flip_flops=scale_bits, selects=choosing, carries=widths.wide),
        offsets(widths.wide - low),
    )


def _row_loader(build: Build, address: int, bundles: int, bundle: int) -> Parts:
    mac, count, low = build.mac, build.widths.count, ceil_log2(build.port_bytes)
    job, beat = 5 * count + 3 * low + 1, build.widths.wide - low
    yield from queue("matrices awaited", job, COMMANDS_AWAITED - 1, in_macro=True)
    steps = beat + build.ring_words.bit_length() + 1, low + 3 * address + ceil_log2(mac.rows) + 20
    yield from staging(build, jobs=(job + 3 * beat, job), steps=steps)
    for bits in (build.widths.wide, low):
        places = offsets(2 * min(bits, 2 * count))
        yield logic("row_walker", 1, loops(2 * count), places, Gates(selects=2 * bits, carries=bits + 3 * count))

    strip, row = min(mac.cols, STRIP_COLUMNS), 8 * STRIP_COLUMNS
    panels, held = STRIP_COLUMNS // strip, STRIP_COLUMNS * (INT_SCALE_BITS + CODE_BITS)
    choosing = 8 * build.port_bytes + row * (ceil_log2(STRIP_COLUMNS) - 1) + held - bundle
    clearing = (row + bundle) * (1 + (bundles > 1)) + mac.rows * mac.cols // 2 // panels
    yield logic("row_loader", 1, registers(held), selects(choosing), masks(clearing))
    if panels > 1:
        order = ceil_log2(panels)
        yield from [Memory("corner turn", 2 * panels, 8 * strip)] * panels
        yield Memory("corner turn's tags", 2 * panels, 2 * address + ceil_log2(mac.rows // 2) - order + 2)
        yield logic("corner_turn", 1, Gates(3 * order + 3, order * (2 * row + STRIP_COLUMNS), panels * order))
