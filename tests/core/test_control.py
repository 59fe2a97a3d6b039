from dataclasses import replace
from random import Random

import pytest

from kpugen.hw.core.build import PROGRAM_LINE
from kpugen.hw.core.instructions import Engine, LoadRows, Op, Scalar, Space, Store
from kpugen.rtl_gen.core.control.unit import Control, ControlParams
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.control import FollowedProgram, RefusedImage
from kpugen.sim.core.control_programs import control_program

END = Scalar(op=Op.END, immediate=7, waits=(0,) * len(Engine))
COUNT = Scalar(op=Op.ADD, result=1, x=1, immediate=1)
ODD = {"tokens": 1, "ranks": 3, "kda": None, "weight_loader": LoadRows, "queue_depths": (1, 3, 1, 2, 15, 0, 1)}


def run(build, scripts):
    return failures(run_scripts(Control(ControlParams.of(build)), scripts, simulator="icarus"))


def with_few_factors(program):
    """As a compiled program has, which a pipelined sequencer multiplies by in one cycle."""
    return tuple(
        replace(each, immediate=each.immediate & 0x5_0000_002F) if getattr(each, "op", None) == Op.MULTIPLY else each
        for each in program
    )


@pytest.mark.parametrize(
    ("pipeline", "changes"),
    [
        (6, {}),
        pytest.param(1, {}, marks=pytest.mark.slow),
        pytest.param(3, {}, marks=pytest.mark.slow),
        pytest.param(3, ODD, marks=pytest.mark.slow),
        pytest.param(6, ODD, marks=pytest.mark.slow),
        pytest.param(6, {"tokens": 1}, marks=pytest.mark.slow),
    ],
)
def test_a_rom_is_followed_to_the_cycle(small_build, pipeline, changes):
    build = small_build(pipeline, program_lines=0, **changes)
    program = control_program(build, Random(len(changes)), 250)
    build = replace(build, rom=with_few_factors(program) if build.tokens == 1 else program)
    assert not run(build, [FollowedProgram(f"ready {chance}", build, build.rom, chance) for chance in (1, 0.6)])


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", [3, 6])
def test_a_rom_whose_only_command_needs_no_bits_is_followed(small_build, pipeline):
    build = small_build(pipeline, program_lines=0, rom=(*[Store(space=Space.SCALAR, record_bytes=4)] * 3, END))
    assert not run(build, [FollowedProgram("stalling", build, build.rom, 0.6)])


@pytest.mark.parametrize(
    ("lines", "port_bytes", "pipeline", "ports"),
    [
        (4, 32, 3, 1),
        pytest.param(4, 32, 6, 2, marks=pytest.mark.slow),
        pytest.param(1, 256, 6, 1, marks=pytest.mark.slow),
        pytest.param(8, 64, 3, 2, marks=pytest.mark.slow),
        pytest.param(2, 16, 6, 1, marks=pytest.mark.slow),
    ],
)
def test_a_program_in_memory_is_followed(small_build, lines, port_bytes, pipeline, ports):
    build = small_build(pipeline, program_lines=lines, port_bytes=port_bytes, memory_ports=ports)
    program = control_program(build, Random(lines), 200)
    scripts = [FollowedProgram("stalling", build, program, 0.7)]
    scripts += [RefusedImage(f"wrong bit {bit}", build, program, bit) for bit in (0, 127)]
    assert not run(build, scripts)


@pytest.mark.parametrize("pipeline", [6, pytest.param(3, marks=pytest.mark.slow)])
def test_the_cache_fetches_ahead_and_keeps_a_loop(small_build, pipeline):
    build = small_build(pipeline, program_lines=8, port_bytes=64)
    line_beats = PROGRAM_LINE * build.instruction_bytes // 64 + 2
    straight = (*[COUNT] * 300, END)
    loop = (*[COUNT] * 70, Scalar(op=Op.BRANCH_BELOW, x=1, immediate=350, target=1), END)
    scripts = [
        FollowedProgram("straight", build, straight, most_cycles=300 + 80),
        FollowedProgram(
            "loop", build, loop, most_cycles=5 * (70 + build.latencies.taken_branch) + 80, most_beats=8 * line_beats
        ),
    ]
    assert not run(build, scripts)
