"""The program, the sequencer and the command queues."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from ....hw.core.build import PROGRAM_LINE, STEP_BITS, Build, program_lines_ahead
from ....hw.core.encoding import OPCODE_BITS, SEQUENCERS_OWN, WAIT_BITS, body_bits, field_types, value_bits
from ....hw.core.instructions import FACTOR_BITS, Engine, Instruction, Op, Scalar
from ....hw.core.latencies import is_pipelined
from ....hw.core.repertoire import awaited_engines, used_values
from ....hw.core.sizes import program_banks
from ....hw.formats.blocks import ceil_log2
from ..gates import Gates, Logic, Memory, Parts, counter, logic, maximum, registers, selects, times
from .pieces import offsets, records, stage

# A program's words are much alike, so a bit of one costs about this share of a bit in a function's table.
_SPARSENESS = 0.25
# About this share of a command's bits varies within a program, and repeats no other bit.
_VARYING_SHARE = 0.3


def control_parts(build: Build) -> Parts:
    yield from _rom_program(build) if build.rom else _program_cache(build)
    yield from _sequencer(build)
    commands = defaultdict[Engine | None, list[Instruction]](list)
    for each in build.rom:
        commands[each.engine].append(each)
    for engine, kind in build.engines.items():
        values, body = value_bits(kind, build.widths, build.tokens), body_bits(kind, build.widths)
        if not build.rom:
            yield _command_queue(build, engine, body + sum(values.values()), len(build.engines))
        elif own := commands[engine]:
            distinct, used = _distinct(own), sum(values[name] for name in used_values(own))
            awaited = {*awaited_engines(own)} & {*build.engines}
            yield logic("rom", 1, Gates(lookups=distinct * body * _SPARSENESS))
            columns = body * _VARYING_SHARE * (distinct > 1)
            yield _command_queue(build, engine, ceil_log2(distinct) + used, len(awaited), columns)


def _distinct(commands: Sequence[Instruction]) -> int:
    """Counts the distinct bodies among commands of one kind."""
    body = attrgetter(*(name for name in field_types(type(commands[0])) if name not in SEQUENCERS_OWN))
    return len(set(map(body, commands)))


def _command_queue(build: Build, engine: Engine, width: int, awaited: int, columns: float = 0) -> Logic:
    """When pipelined, the oldest entry also holds its ROM's `columns`, and the interlock looks at two entries."""
    depth, is_registered = build.queue_depths[engine], is_pipelined(build.pipeline)
    owed, leads = depth * awaited * WAIT_BITS, build.latencies.leads[engine] > 0
    entries = Gates(flip_flops=depth * width + owed, selects=(depth - 1) * width, carries=owed / 2)
    head = Gates(flip_flops=columns + 2, selects=2 * depth * awaited)
    pointers = times(4 if is_registered else 2, counter(depth))
    return logic(
        "command_queue", 1, entries, times(is_registered, head), times(1 + leads, counter(depth + 1)), pointers
    )


def _rom_program(build: Build) -> Parts:
    """Only the bits that vary are built. A constant has few of those, and a target no more than a step has."""
    step = len(build.rom).bit_length()
    constants = max((each.immediate for each in build.rom if isinstance(each, Scalar)), default=0).bit_length()
    columns = OPCODE_BITS + WAIT_BITS * len(build.engines) + 5 * build.widths.register + constants + step
    yield logic("rom", 1, Gates(lookups=len(build.rom) * columns * _SPARSENESS))
    yield logic("rom_program", 1, registers(columns + step), offsets(step))


def _program_cache(build: Build) -> Parts:
    lines, word, low = build.program_lines, build.instruction_bytes, ceil_log2(build.port_bytes)
    banks, line_beats = program_banks(word, build.port_bytes)
    yield from [Memory("program", lines * line_beats // banks, 8 * build.port_bytes, build.memory_ports)] * banks
    yield from records("lines coming", ceil_log2(lines) + ceil_log2(line_beats), program_lines_ahead(lines) + 1)
    tag = STEP_BITS - ceil_log2(PROGRAM_LINE * lines) + 2
    aligning = sum(8 * (word + (1 << bit) - 1) for bit in range(low + ceil_log2(banks)))
    counting = offsets(STEP_BITS + build.widths.wide - low + 2 * ceil_log2(line_beats))
    held = registers(lines * tag + STEP_BITS + (8 * word + STEP_BITS) * is_pipelined(build.pipeline))
    yield logic("program_cache", 1, held, selects(2 * lines * tag + aligning), counting)


def _sequencer(build: Build) -> Parts:
    wide, engines, able, latencies = build.widths.wide, len(build.engines), build.repertoire, build.latencies
    reads = sum(
        len(numbers) * bits
        for numbers, bits in zip(able.registers, (wide, wide, wide, build.widths.count), strict=True)
    )
    yield logic(
        "sequencer",
        1,
        registers(len(set().union(*able.registers)) * wide + engines * WAIT_BITS),
        Gates(selects=reads + len(able.ops) * wide / 2, carries=3 * (wide + engines * WAIT_BITS)),
        Gates(addends=sum(min(FACTOR_BITS, wide - bit) for bit in able.factor_bits)),
        stage(2 * wide * (latencies.multiply - 1)),
    )
    if Op.SATURATIONS in able.ops:
        yield logic("sequencer", 1, counter(1 << build.widths.word))
    if build.table_entries:
        yield Memory("table", build.table_entries, build.widths.word)
    if Op.NEXT_EXPERT in able.ops and build.ranks:
        routed = Gates(flip_flops=build.tokens + build.pick_bits, selects=2 * build.tokens)
        counting = counter(build.tokens), counter(build.tokens + 1)
        staged = stage(
            ((build.ranks + 2) * (build.pick_bits + 1) + 2 * ceil_log2(build.tokens)) * (latencies.expert_search > 0)
        )
        yield logic("expert_search", 1, routed, staged, *counting, maximum(2 * build.ranks + 1, build.pick_bits))
