from dataclasses import replace
from random import Random

import pytest

from kpugen.hw.core.build import PROGRAM_LINE
from kpugen.hw.core.instructions import Engine, LoadRows, Op, Scalar
from kpugen.rtl_gen.core.control.unit import Control, ControlParams
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.control import FollowedProgram, RefusedImage, random_program

END = Scalar(op=Op.END, immediate=7, waits=(0,) * len(Engine))
COUNT = Scalar(op=Op.ADD, result=1, x=1, immediate=1)
ODD = {"tokens": 1, "ranks": 3, "kda": None, "weight_loader": LoadRows, "queue_depths": (1, 3, 1, 2, 15, 0, 1)}


def run(build, scripts):
    return failures(run_scripts(Control(ControlParams.of(build)), scripts, simulator="icarus"))


@pytest.mark.parametrize(
    "changes",
    [{}, pytest.param(ODD, marks=pytest.mark.slow)],
)
def test_a_rom_is_followed_to_the_cycle(small_build, changes):
    build = small_build(program_lines=0, **changes)
    build = replace(build, rom=random_program(build, Random(len(changes)), 250))
    assert not run(build, [FollowedProgram(f"ready {chance}", build, build.rom, chance) for chance in (1, 0.6)])


@pytest.mark.parametrize(
    ("lines", "port_bytes"),
    [
        (4, 32),
        pytest.param(1, 256, marks=pytest.mark.slow),
        pytest.param(8, 64, marks=pytest.mark.slow),
        pytest.param(2, 16, marks=pytest.mark.slow),
    ],
)
def test_a_program_in_memory_is_followed(small_build, lines, port_bytes):
    build = small_build(program_lines=lines, port_bytes=port_bytes)
    program = random_program(build, Random(lines), 200)
    scripts = [FollowedProgram("stalling", build, program, 0.7)]
    scripts += [RefusedImage(f"wrong bit {bit}", build, program, bit) for bit in (0, 127)]
    assert not run(build, scripts)


def test_the_cache_fetches_ahead_and_keeps_a_loop(small_build):
    build = small_build(program_lines=8, port_bytes=64)
    line_beats = PROGRAM_LINE * build.instruction_bytes // 64 + 2
    straight = (*[COUNT] * 300, END)
    loop = (*[COUNT] * 70, Scalar(op=Op.BRANCH_BELOW, x=1, immediate=350, target=1), END)
    scripts = [
        FollowedProgram("straight", build, straight, most_cycles=300 + 80),
        FollowedProgram("loop", build, loop, most_cycles=5 * 72 + 80, most_beats=8 * line_beats),
    ]
    assert not run(build, scripts)
