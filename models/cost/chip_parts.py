"""What a compiled chip is made of, by unit. Each function follows a module or a package of `rtl_gen`."""

from itertools import chain

from ...hw.core.chip_sizes import (
    MIX_QUEUE_ROWS,
    MOST_REGISTER_ENTRIES,
    WAITING_DESTINATIONS,
    WAITING_WINDOWS,
    WRITE_BYTES,
    cache_rows,
    logit_queue_rows,
    panel_queue_entries,
    place_bits,
    row_address_bits,
    store_address_bits,
)
from ...hw.core.isa import STORE_SPACES, Space, Widths
from ...hw.core.machine import READS_IN_FLIGHT, TABLE_BANKS, TABLE_ENTRY_BYTES, Machine, word_bytes
from ...hw.core.streaming import PAGE_WORDS, QUEUE_WORDS, SIZE_BITS, STEP_BITS, state_word_bits
from ...hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ...hw.formats.floats import FIXED_BITS, FLOAT_EXPONENT_BITS, FRACTION_POINT, PARAMETER_BITS
from ...hw.formats.weights import CODE_BITS, INT_SCALE_BITS
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...hw.units.mac import SEGMENT_ROWS
from .bus_parts import bus_parts
from .gates import (
    Gates,
    Logic,
    Memory,
    Parts,
    carries,
    counter,
    interpolator,
    length_finder,
    logic,
    maximum,
    multiplier,
    queue,
    registers,
    selects,
    shifter,
    times,
    together,
)
from .unit_parts import attnres_parts, kda_parts, mac_parts


def chip_parts(machine: Machine) -> dict[str, list[Logic | Memory]]:
    units = {
        "mac": chain(mac_parts(machine.mac), _matrix_link(machine)),
        "weights": _weight_store(machine),
        "vector": chain(_vector_engine(machine), _lanes(machine), _stored_or_streamed(machine)),
        "cache": _cache(machine),
        "fetch": chain(_fetch_thread(machine), _copier(machine), _requester(machine), bus_parts(machine)),
    }
    if machine.kda:
        kda = machine.kda.replace(state="stream") if machine.streams else machine.kda
        units["kda"] = chain(kda_parts(kda), _kda_link(machine, machine.kda))
    if machine.attnres:
        units["attnres"] = chain(attnres_parts(machine.attnres), _mix_link(machine, machine.attnres))
    return {name: list(parts) for name, parts in units.items()}


def _records(name: str, width: int, depth: int) -> Parts:
    return queue(name, width, depth, in_macro=depth > MOST_REGISTER_ENTRIES)


def _rounding(count: int, bits: int) -> Gates:
    return carries(count * bits)


def _row_joiner(machine: Machine, count: int, block: int, bits: int) -> Logic:
    slots, row = ceil_div(count, machine.lanes), machine.lanes * bits + FLOAT_EXPONENT_BITS
    gathering = Gates(flip_flops=(slots - 1) * row, selects=(slots > 1) * (1.5 * slots - 1) * row)
    aligning = together(times(count, shifter(bits, bits)), carries(2 * slots * FLOAT_EXPONENT_BITS))
    return logic("row_joiner", 1, gathering, times(block > machine.lanes, aligning))


def _row_maker(machine: Machine, count: int, bits: int) -> Logic:
    if count >= machine.lanes:
        return logic("rows", 1, selects((count - machine.lanes) * bits))
    kept = (machine.lanes // count - 1) * (count * bits + FLOAT_EXPONENT_BITS)
    return logic("rows", 1, Gates(flip_flops=kept, selects=kept))


def _matrix_link(machine: Machine) -> Parts:
    mac, params, fields = machine.mac, machine.params, dict(machine.fetch_widths)
    segments, bits = len(mac.segments), mac.activation_bits
    panel = params.panel_columns.bit_length() + store_address_bits(machine) + 3
    panel += sum(fields.get(name, 0) for name in ("runs", "activation", "point", "format"))
    yield from _records("panels", panel, panel_queue_entries(machine))
    yield Memory("activations", machine.depths.activations, mac.rows * bits + segments * EXPONENT_BITS)
    yield _row_joiner(machine, mac.rows, max(SEGMENT_ROWS, machine.lanes), bits + 1)
    yield _row_maker(machine, mac.cols, params.vector_bits)
    result = mac.cols * params.vector_bits + EXPONENT_BITS
    if params.mac_queue:
        yield from queue("results", result, params.mac_queue)
    choosing = bool(params.mac_queue) * result + mac.wide_weights * mac.cols * segments * CODE_BITS + mac.cols
    if params.expert_activations == "mxfp8":
        choosing += mac.rows * bits
        element = Gates(selects=bits * (3 + ceil_log2(bits) / 2), carries=2 * bits)
        yield logic("fp8_rounder", segments, times(SEGMENT_ROWS, element))
    yield logic("matrix_link", 1, _rounding(mac.rows, bits), selects(choosing), registers(panel))


def _weight_store(machine: Machine) -> Parts:
    mac, params = machine.mac, machine.params
    segments, strobes = len(mac.segments), 0
    for space in STORE_SPACES:
        yield Memory(space.name.lower(), machine.depths.store, 8 * word_bytes(params, space))
        strobes += word_bytes(params, space)
    column = mac.rows * CODE_BITS + segments * (INT_SCALE_BITS + CODE_BITS)
    grouping = mac.cols * (segments - 1) * (INT_SCALE_BITS + CODE_BITS)
    scales = mac.cols * segments * INT_SCALE_BITS * (1 + mac.has_mxfp4) / 2
    tiles = (params.panel_columns - mac.cols) * column
    yield logic("weight_store", 1, Gates(flip_flops=mac.cols, selects=tiles + grouping + scales + strobes / 2))


def _kda_link(machine: Machine, kda: KdaParams) -> Parts:
    size, block = kda.key_dim, kda.key_dim * kda.vector_bits + EXPONENT_BITS
    yield _row_joiner(machine, size, size, max(kda.vector_bits + 1, kda.state_bits + FIXED_BITS - FRACTION_POINT))
    for name, width in (("q", block), ("k", block), ("v", block), ("alpha", size * kda.state_bits)):
        yield from queue(name, width, machine.kda_queue, in_macro=True)
    yield from queue("beta", kda.state_bits, machine.kda_queue, in_macro=True)
    yield from queue("read-out", block, 1)
    yield _row_maker(machine, max(size, machine.lanes), kda.vector_bits)
    yield logic("kda_link", 1, _rounding(size, kda.vector_bits), selects(size * kda.state_bits))


def _mix_link(machine: Machine, mix: AttnResParams) -> Parts:
    block = machine.lanes * mix.vector_bits + EXPONENT_BITS
    yield from queue("source rows", block + 1, MIX_QUEUE_ROWS)
    yield Memory("query", ceil_div(mix.width, machine.lanes), block)
    yield _row_maker(machine, mix.lanes, mix.vector_bits)
    cutting = selects(2 * (machine.lanes - mix.lanes) * mix.vector_bits)
    yield logic("mix_link", 1, _rounding(machine.lanes, mix.vector_bits), cutting, counter(mix.beats))


def _program(name: str, steps: int, fields: Widths) -> Parts:
    width = sum(bits for _, bits in fields)
    yield Memory(name, steps, width)
    yield logic("program", 1, registers(width), counter(steps))


def _vector_engine(machine: Machine) -> Parts:
    row, element, address = machine.row_bits, machine.floats.width, row_address_bits(machine)
    offsets = 4 * (address + ceil_log2(machine.lanes))
    yield logic("vector_sequencer", 1, Gates(flip_flops=offsets, carries=3 * offsets), counter(machine.positions + 1))
    sliding = machine.slides * row * (ceil_log2(machine.lanes) + 1) + machine.streams * machine.lanes * FIXED_BITS
    beat = 6 * address + 2 * (element + machine.index_bits) + 3 * ceil_log2(machine.lanes)
    exponents = maximum(machine.lanes, FLOAT_EXPONENT_BITS)
    yield logic("vector_engine", 1, Gates(flip_flops=2 * row + beat, selects=2.5 * row + sliding), exponents)
    yield logic("chip", 1, selects(row * (bool(machine.kda) + bool(machine.attnres))))
    for name in "abc":
        yield Memory(f"scratch {name}", machine.depths.scratch + machine.depths.state * (name == "c"), row)
    yield logic("operand", 3, Gates(selects=5 * row + element, carries=address))


def _lanes(machine: Machine) -> Parts:
    form, lanes, exponent = machine.floats, machine.lanes, FLOAT_EXPONENT_BITS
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
    yield logic("vector_finisher", 1, selects(3.5 * machine.row_bits))
    yield logic(
        "reducer",
        1,
        Gates(flip_flops=2 * form.width + FIXED_BITS, selects=lanes * (form.width + FIXED_BITS / 2)),
        Gates(addends=(lanes - 1) * FIXED_BITS, carries=FIXED_BITS),
        maximum(lanes + 1, FIXED_BITS),
        normalizing(FIXED_BITS + ceil_log2(lanes + 1)),
        fixing,
    )


def _stored_or_streamed(machine: Machine) -> Parts:
    """Where the vector engine has its program and its small tensors from."""
    if machine.streams:
        yield from _word_queue(machine, Space.VECTOR_CODE, sum(bits for _, bits in machine.vector_widths))
        yield from _word_queue(machine, Space.PARAMETERS, machine.lanes * FIXED_BITS)
        yield from queue("windows", machine.positions.bit_length(), WAITING_WINDOWS)
        return
    yield from _program("vector program", len(machine.vector_program), machine.vector_widths)
    yield Memory("constants", len(machine.constants), machine.floats.width)
    word = word_bytes(machine.params, Space.PARAMETERS)
    yield Memory("parameters", machine.depths.parameters, 8 * word)
    unpacking = machine.row_bits if machine.tiled else 8 * machine.lanes * PARAMETER_BITS
    yield logic("parameters", 1, selects(unpacking + word / 2))


def _word_queue(machine: Machine, space: Space, bits: int) -> Parts:
    yield from _records(space.name.lower(), bits, QUEUE_WORDS[space])
    gathered = min(bits, max(0, 8 * (machine.word_bytes(space) - machine.params.port_bytes)))
    yield logic("queue", 1, registers(gathered))


def _cache(machine: Machine) -> Parts:
    if cache_rows(machine):
        bits = machine.params.cache_bits
        yield Memory("cache", cache_rows(machine), machine.lanes * (bits + FLOAT_EXPONENT_BITS))
        if bits < machine.floats.bits:
            yield logic("cache", 1, _rounding(machine.lanes, bits))


def _fetch_thread(machine: Machine) -> Parts:
    fields, address, count = dict(machine.fetch_widths), machine.params.port_address_bits, machine.registers
    if machine.streams:
        yield Memory("page", PAGE_WORDS, 8 * machine.word_bytes(Space.FETCH_CODE))
        yield logic("program", 1, Gates(2 * STEP_BITS, sum(fields.values()), STEP_BITS + address))
    else:
        yield from _program("fetch program", len(machine.fetch_program), machine.fetch_widths)
    for bank in range(TABLE_BANKS):
        yield Memory(f"table {bank}", ceil_div(machine.depths.table, TABLE_BANKS), 8 * TABLE_ENTRY_BYTES)
    index, factor = max(machine.index_bits, machine.positions.bit_length()), machine.factor_bits
    product = sum(min(factor, address - bit) for bit in range(index))
    processor = Gates(count * address, (3 * count + 12) * address, 6 * address, product)
    yield logic("fetch_sequencer", 1, processor)
    sizes = fields["width"] + fields["runs"] + fields["stride"] + store_address_bits(machine)
    source = address * machine.tiled
    yield logic("panel_cutter", 1, Gates(sizes / 2 + source, 2 * address + 3 * sizes, address + source + 2 * sizes))
    yield logic("fetch_unit", 1, selects(address + sizes + place_bits(machine)))
    yield from _records("picks", machine.index_bits, machine.depths.picks)


def _copier(machine: Machine) -> Parts:
    params, fields = machine.params, dict(machine.fetch_widths)
    address, offset, place = params.port_address_bits, ceil_log2(params.port_bytes), place_bits(machine)
    sizes = fields["width"] + fields["runs"] + fields["stride"] + fields["pitch"]
    tag = place + 2 * offset + 7
    yield from queue("copy", address + sizes + place + 6, 1)
    yield from _records("reads in flight", tag, READS_IN_FLIGHT)
    cutting = Gates(flip_flops=address + sizes + place + tag, carries=2 * (address + sizes + place))
    yield logic("copier", 1, cutting, registers(params.port_bits), selects((params.port_bits + 16) * offset))


def _requester(machine: Machine) -> Parts:
    params, address, row = machine.params, machine.params.port_address_bits, machine.lanes * FIXED_BITS
    yield from queue("written rows", row, logit_queue_rows(machine), in_macro=True)
    if machine.streams:
        kda, beat = machine.kda, params.port_bits + params.port_bytes
        state = state_word_bits(kda) if kda else 1
        yield from _word_queue(machine, Space.STATE, state)
        yield from queue("request", 1 + address + beat, 1)
        yield from _records("destinations", address + SIZE_BITS + 1, WAITING_DESTINATIONS)
        chunks = sum(max(0, bits - params.port_bits) for bits in (row, state))
        choosing = chunks + 2 * (min(max(row, state), params.port_bits) + params.port_bytes + address)
        yield logic("requester", 1, Gates(address + SIZE_BITS, choosing, 2 * address + SIZE_BITS))
        return
    yield from queue("request", address + 8 * WRITE_BYTES + WRITE_BYTES // 4, 1)
    yield from queue("destinations", address, 2)
    yield logic("requester", 1, Gates(selects=row + 2 * address + params.port_bytes, carries=address))
