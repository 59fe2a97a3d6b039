"""What the three units are made of. Each function follows a package of `rtl_gen`."""

from functools import lru_cache

from ...hw.formats.arithmetic import ProductFormat
from ...hw.formats.blocks import EXPONENT_BITS, ceil_log2
from ...hw.formats.weights import CODE_BITS
from ...hw.params import UnitParams
from ...hw.units.attnres import SCORE_WHOLE_BITS, AttnResParams
from ...hw.units.kda import INNER_EXPONENT_BITS, KdaParams
from ...hw.units.mac import MacParams
from ...hw.units.stages import FEWEST_CORE_STAGES, FEWEST_STAGES
from .gates import (
    Gates,
    Logic,
    Memory,
    Parts,
    accumulator,
    booth_rows,
    carries,
    counter,
    delay_memory,
    interpolator,
    length_finder,
    logic,
    maximum,
    multiplier,
    queue,
    registers,
    sequential_memory,
    shifter,
    times,
    together,
)
from .stage_parts import added_by_stages, port_registers, stage_registers


def unit_parts(params: UnitParams) -> tuple[Logic | Memory, ...]:
    """Like units recur among the points of a sweep, so each is counted once."""
    return _counted(params)  # pyright: ignore[reportArgumentType]  # a frozen model has a hash


@lru_cache(maxsize=256)
def _counted(params: UnitParams) -> tuple[Logic | Memory, ...]:
    match params:
        case MacParams():
            return tuple(_mac_parts(params))
        case KdaParams():
            return tuple(_kda_parts(params))
        case AttnResParams():
            return tuple(_attnres_parts(params))
    raise TypeError(f"no cost model for {type(params).__name__}")


def _mac_parts(params: MacParams) -> Parts:
    columns, segments, bits = params.cols * params.batch, len(params.segments), params.activation_bits
    form, exponent = params.accumulator, params.accumulator.exponent_bits
    for rows in map(len, params.segments):
        # FP4's high digit has a sign and a third multiple.
        row = Gates(selects=(bits + 2) * (3 + params.has_mxfp4), addends=2 * (bits + 1.5))
        codes = Gates(lookups=16 * (params.has_int4 + params.has_mxfp4))
        zero_point = booth_rows(ProductFormat(bits + ceil_log2(rows), CODE_BITS + 1))
        total = Gates(carries=params.dot_bits, addends=-2 * params.dot_bits)
        yield logic("dot", columns, times(rows, together(row, codes)), times(params.has_int4, zero_point), total)
        element = Gates(
            selects=params.has_mxfp8 * 3 * bits,
            carries=bits * (0.5 + params.has_mxfp4 + params.has_mxfp8 / 2),
            addends=bits * params.has_int4,
        )
        yield logic("inputs", params.batch, times(rows, element))
    scaling = together(multiplier(params.scale_product), length_finder(params.scale_bits))
    exponents = carries(exponent * (1 + params.has_mxfp4))
    yield logic(
        "dequantizer", columns * segments, length_finder(params.dot_bits), exponents, times(params.has_int4, scaling)
    )
    yield accumulator(columns, form)
    dots = segments * (params.scale_bits + params.dot_bits)
    column = together(
        registers(
            dots * (params.pipeline > FEWEST_CORE_STAGES)
            + params.output_bits * (params.pipeline >= FEWEST_STAGES)
            + 2 * params.has_nan
        ),
        length_finder(form.total_bits),
        shifter(form.total_bits, params.output_bits, params.output_bits),
        Gates(selects=params.output_bits + params.has_nan * form.total_bits, carries=2 * exponent + params.output_bits),
    )
    shared = Gates(flip_flops=(segments + 1) * exponent, carries=(segments + 2) * exponent)
    yield logic("mac", 1, times(columns, column), times(params.batch, together(shared, maximum(params.cols, exponent))))
    yield from _added_registers(params)


def _kda_parts(params: KdaParams) -> Parts:
    state, vector, decayed = params.state_bits, params.vector_bits, params.decayed_bits
    read, sum_bits = _partial_product(params.read_product), params.read_sum_bits
    yield logic("decay_lane", params.lanes, multiplier(params.decay_product), read)
    rounding = Gates(selects=state, carries=decayed, addends=-decayed)
    rescaling = shifter(decayed, params.addend_bits, params.addend_bits)
    yield logic("update_lane", params.lanes, rescaling, booth_rows(params.update_product), rounding, read)
    yield _product_sum(2 * params.columns, params.read_product, params.key_lanes, sum_bits)
    precision, raw = params.error_precision, params.beta_product.bits
    yield logic(
        "correction",
        params.columns,
        length_finder(vector + sum_bits + decayed + raw),
        shifter(vector, precision, precision),
        shifter(sum_bits, precision, precision),
        shifter(raw, params.addend_bits, params.addend_bits),
        multiplier(params.beta_product),
        carries(precision + 14 * INNER_EXPONENT_BITS),
    )
    slot = Gates(flip_flops=vector + 1 + INNER_EXPONENT_BITS, selects=vector, carries=vector / 2 + INNER_EXPONENT_BITS)
    yield logic("output_slot", params.value_dim, slot, shifter(vector + 1, vector + 1))
    yield from queue("decayed words", params.lanes * decayed, params.decayed_queue_depth)
    yield from queue("operands", 2 * params.key_lanes * vector, params.operand_queue_depth)
    yield from _added_registers(params)

    column = together(
        registers(params.key_lanes * state + 2 * (sum_bits + decayed) + vector + 4 * EXPONENT_BITS),
        Gates(selects=params.key_lanes * decayed, carries=3 * INNER_EXPONENT_BITS),
        length_finder(sum_bits),
        shifter(sum_bits, vector, vector),
    )
    token = (params.key_dim - params.key_lanes) * (state + 2 * vector) + (params.value_dim - params.columns) * vector
    core = together(
        times(params.columns, column),
        Gates(flip_flops=state + 7 * EXPONENT_BITS, selects=token + params.value_dim),
        maximum(params.columns + 2, INNER_EXPONENT_BITS),
        times(2, together(counter(params.words_per_column), counter(params.column_groups))),
    )
    if params.state == "stream":
        yield logic("kda", 1, core)
        return
    word, depth = params.lanes * state + params.columns * EXPONENT_BITS, params.heads * params.words_per_head
    storing = Gates(flip_flops=params.heads, selects=1.5 * word + 3 * params.heads, carries=3 * ceil_log2(depth))
    yield logic("kda", 1, core, storing, times(3, counter(params.words_per_head)))
    yield from queue("steps", max(3, ceil_log2(depth)) + 1, 2)
    yield from sequential_memory("state", depth, word, params.memories_ports)


def _attnres_parts(params: AttnResParams) -> Parts:
    lanes, bits, fraction, blend = params.lanes, params.vector_bits, params.fraction_bits, params.blend_bits
    form = params.dot_accumulator
    depth, ports = params.beats + params.score_latency, params.memories_ports
    yield from queue("sources", lanes * bits + EXPONENT_BITS, depth, in_macro=True, ports=ports)
    yield logic("score_lane", lanes, times(2, _partial_product(params.score_product)))
    yield _product_sum(2, params.score_product, lanes, form.term_bits)
    yield accumulator(2, form)
    for table in (params.norm_table, params.weight_table, params.share_table):
        yield interpolator(1, table)
    yield logic(
        "scorer",
        1,
        registers(2 * (form.term_bits + fraction) + params.score_bits + 4 * EXPONENT_BITS),
        length_finder(2 * (form.term_bits + form.total_bits) + params.norm_product.bits),
        times(2, shifter(form.total_bits, fraction, fraction)),
        shifter(params.norm_product.bits, params.score_bits, params.score_bits),
        multiplier(params.norm_product),
        carries(10 * EXPONENT_BITS),
    )
    total = params.weight_sum_bits
    weights = Gates(flip_flops=total + fraction + 2 * SCORE_WHOLE_BITS, carries=total + 4 * SCORE_WHOLE_BITS)
    yield logic("softmax", 1, weights, times(3, shifter(total, fraction)), length_finder(total))
    blending = Gates(selects=blend, carries=blend, addends=-blend)
    yield logic("blend_lane", lanes, shifter(blend, blend), booth_rows(params.blend_product), blending)
    scaled = params.share_product.bits
    rounding = Gates(selects=bits, carries=bits / 2)
    yield logic("finish_lane", lanes, multiplier(params.share_product), shifter(scaled, bits, bits), rounding)
    word = lanes * blend + SCORE_WHOLE_BITS + 1
    yield logic(
        "attnres",
        1,
        registers(
            word + lanes * bits * (params.pipeline >= FEWEST_STAGES) + fraction + SCORE_WHOLE_BITS + EXPONENT_BITS
        ),
        Gates(selects=lanes * (scaled + bits / 4), carries=6 * SCORE_WHOLE_BITS),
        shifter(fraction, fraction),
        times(2, counter(params.beats)),
    )
    for name, width in {"sums": lanes * blend, "exponents": SCORE_WHOLE_BITS + 1}.items():
        yield from delay_memory(name, params.beats, width, ports, ends_in_register=params.schedule.for_speed)
    yield from _added_registers(params)


def _added_registers(params: MacParams | KdaParams | AttnResParams) -> Parts:
    if params.pipeline > FEWEST_STAGES:
        yield logic("stages", 1, added_by_stages(params) if isinstance(params, MacParams) else stage_registers(params))
    if params.registered_ports:
        yield logic("ports", 1, port_registers(params))


def _partial_product(form: ProductFormat) -> Gates:
    """A product that is left as two words."""
    return together(booth_rows(form), Gates(addends=-2 * form.bits))


def _product_sum(count: int, form: ProductFormat, terms: int, bits: int) -> Logic:
    return logic("product_sum", count, Gates(carries=bits, addends=2 * terms * form.bits - bits))
