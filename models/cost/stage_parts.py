"""What a unit with more than three stages, or with registered ports, has beyond the plain one."""

from collections.abc import Iterator

from ...hw.formats.blocks import EXPONENT_BITS, ceil_div, ceil_log2
from ...hw.formats.weights import CODE_BITS
from ...hw.units.attnres import AttnResParams
from ...hw.units.kda import KdaParams
from ...hw.units.mac import MacParams
from ...hw.units.mac_stages import INPUT_SUM_LEVELS, mac_schedule, tree_words
from ...hw.units.stages import FEWEST_STAGES, HEAT_SIZE, Schedule
from ...hw.units.steps import BOOTH_LEVELS, words_left
from .gates import Gates, carries, registers, selects, shifter, times, together

# Bits, the step that makes them, and the step that uses them.
_Carried = Iterator[tuple[float, str, str]]
# Roughly, the exponents and flags that travel beside the lanes' words.
_SIDE_BITS = 60


def port_registers(params: MacParams | KdaParams | AttnResParams) -> Gates:
    """An input has one register, and an output has a spare too."""
    inputs, outputs = (
        sum(field.width for stream in params.streams if stream.direction == way for field in stream.fields)
        for way in ("in", "out")
    )
    return Gates(flip_flops=inputs + 2 * outputs, selects=outputs)


def stage_registers(params: KdaParams | AttnResParams) -> Gates:
    """Estimates the added registers from the costs of the steps that end a stage, less what the queues count."""
    word_bits = params.state_bits if isinstance(params, KdaParams) else params.blend_bits

    def held(unit: KdaParams | AttnResParams) -> float:
        schedule = unit.schedule
        queued = 1.5 * unit.decayed_queue_depth if isinstance(unit, KdaParams) else unit.score_latency
        words = sum(step.cost for step in schedule.estimates if step.name in schedule.cuts) - queued
        return words * unit.lanes * word_bits + len(schedule.cuts) * _SIDE_BITS

    return registers(held(params) - held(params.replace(pipeline=FEWEST_STAGES)))


def added_by_stages(params: MacParams) -> Gates:
    schedule, form, segments = mac_schedule(params), params.accumulator, len(params.segments)

    def held(values: _Carried) -> Gates:
        return registers(sum(bits * len(schedule.registers(made, used)) for bits, made, used in values))

    column = together(
        held(_column(params, schedule)),
        times(params.rows / len(params.segments[0]), held(_tree(params, schedule))),
        times(segments, held(_term(params, schedule))),
        registers(-segments * (params.scale_bits + params.dot_bits)),
        # The accumulator shifts each term a second time, and looks ahead at the top and for zero.
        times(segments, shifter(form.total_bits, form.total_bits)),
        carries(2 * form.exponent_bits),
        selects(2 * form.total_bits),
    )
    return times(params.batch, together(times(params.cols, column), held(_vector(params, schedule))))


def _vector(params: MacParams, schedule: Schedule) -> _Carried:
    bits, exponent = params.activation_bits, params.accumulator.exponent_bits
    yield params.rows * bits, "decode", "multiples"
    yield params.rows * (2 + params.has_mxfp4) * bits, "multiples", "select"
    for rows in map(len, params.segments):
        yield params.has_int4 * words_left(rows, INPUT_SUM_LEVELS) * (bits + ceil_log2(rows)), "multiples", "select"
        yield exponent, "decode", "select"
    yield from _tournament(schedule, "largest", params.cols, exponent)
    yield EXPONENT_BITS + 1, "share", "round"


def _tree(params: MacParams, schedule: Schedule) -> _Carried:
    """The words in a whole segment's tree. Their mean width is half way from a row's to the sum's."""
    width = (params.activation_bits + 2 + params.dot_bits) / 2
    for level, step in enumerate(["select", *schedule.family("tree")]):
        yield words_left(tree_words(params), level) * width, step, schedule.after(step)


def _term(params: MacParams, schedule: Schedule) -> _Carried:
    form, product = params.accumulator, params.scale_product
    yield params.scale_bits + params.has_int4 * (CODE_BITS + 1), "decode", "select"
    yield form.exponent_bits, "select", "product"
    yield form.exponent_bits, "dot", "lead0"
    yield params.dot_bits, "dot", "booth" if params.has_int4 else "align"
    if params.has_int4:
        yield params.scale_bits + ceil_log2(params.scale_bits), "select", "booth"
        yield words_left(product.digits + 1, BOOTH_LEVELS) * (product.a_bits + product.bits) / 2, "booth", "lead0"
        yield 2 * product.bits, "lead0", "product"
        yield product.bits, "product", "align"
    yield ceil_log2(form.term_bits + form.precision), "product", "align"
    yield form.total_bits, "align", "accumulate"


def _column(params: MacParams, schedule: Schedule) -> _Carried:
    form, exponent = params.accumulator, params.accumulator.exponent_bits
    yield params.rows * (6 + params.has_mxfp4), "decode", "select"
    yield from _tournament(schedule, "lead", form.terms, exponent)
    yield exponent, "product", "accumulate"
    yield 2 * exponent, "align", "accumulate"
    yield form.total_bits, "length", "shift"
    yield exponent, "length", "distance"
    yield exponent, "top", schedule.after("top")
    yield params.output_bits + 2, "shift", "round"


def _tournament(schedule: Schedule, family: str, entries: int, bits: int) -> _Carried:
    for step in schedule.family(family):
        entries = ceil_div(entries, HEAT_SIZE)
        yield entries * bits, step, schedule.after(step)
