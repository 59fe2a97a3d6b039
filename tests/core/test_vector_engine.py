from dataclasses import replace

import numpy as np
import pytest

from kpugen.hw import MacParams
from kpugen.hw.core.encoding import FieldWidths
from kpugen.hw.core.instructions import ROW, Element, Engine, Finish, Operand, Rows, Source, Target, Vector
from kpugen.models.exact.core.storage import Storage, Values
from kpugen.models.exact.core.vector import run_vector
from kpugen.models.exact.floats import unpack
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.vector import VectorProgram, random_programs
from kpugen.sim.core.vector_commands import VectorCommand

ZERO = Operand()
WIDE_ARRAY = MacParams(rows=64, cols=2, batch=4, activations="int20")
NARROW_ARRAY = MacParams(rows=32, cols=2, activations="int20")


def row(address, lane=None):
    element = Element.OWN if lane is None else Element.FIXED
    return Operand(source=Source.SCRATCH, address=address, row_step=1, element=element, lane=lane or 0)


def step(result, a, b=ZERO, c=ZERO, **fields):
    return Vector(a=a, b=b, c=c, result=Rows(address=result, row_step=1), **{"length": ROW, "tokens": 1} | fields)


def timed(name, build, steps):
    """Each step comes with the cycle in which it must finish."""
    rows = random_programs(build, 0, 0)[0].rows
    return VectorProgram(name, build, rows, [VectorCommand(each) for each, _ in steps], [cycle for _, cycle in steps])


def check(build, programs, arithmetic="plain", **options):
    engine = engine_block(build, Engine.VECTOR)
    engine.arithmetic = arithmetic
    results = run_scripts(engine, programs, **options)
    assert not failures(results)
    assert all(result.beats_checked >= len(each.commands) for result, each in zip(results, programs, strict=True))


def test_whole_rows_are_forwarded_and_match_the_model(small_build):
    build = small_build(vector_lanes=32)
    pick = {"finish": Finish.PICK, "target": Target.NOWHERE, "point": 18}
    chain = [
        (step(0, row(64), row(65), row(66)), 2),
        (step(1, row(0), row(0)), 3),
        (step(2, row(0), row(1, lane=5), finish=Finish.SUM), 4),
        (step(2, row(1), row(1), finish=Finish.MAX, first_index=1), 5),
        (step(3, row(2), row(64), finish=Finish.EXP2), 7),
        (step(0, row(3), row(64), **pick), 9),
        (step(0, Operand(source=Source.PICKED), row(64), row(3), rank=1, **pick), 11),
        # Three rows of one bank, then two, and then a broadcast that meets only the first of two rows.
        (step(4, row(64), row(68), row(72)), 14),
        (step(5, row(64), row(68), row(64)), 16),
        (step(6, row(64), row(68, lane=0), length=2 * ROW), 19),
    ]
    check(build, [timed("chain", build, chain), *random_programs(build, 1, 40)])


def test_parts_of_rows_match_the_model(small_build):
    build = small_build(vector_lanes=8, mac=WIDE_ARRAY, vector_bits=24, mxfp8=True, cache_passes=4, tokens=5, ranks=3)
    chain = [
        (step(0, row(64), row(65)), 5),
        (step(1, row(0), row(65), length=9), 7),
        (step(2, row(1), row(64), length=8), 9),
        (step(3, row(64), row(65), finish=Finish.SUM), 16),
        (step(4, row(3, lane=0), row(64), length=1), 19),
    ]
    check(build, [timed("chain", build, chain), *random_programs(build, 2, 14)])


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [32, 8])
def test_an_engine_of_one_stage_takes_its_results_through_the_scratchpad(small_build, lanes):
    build = small_build(1, vector_lanes=lanes)
    chain = [(step(0, row(64), row(65), length=8, finish=Finish.EXP2), 1), (step(1, row(0), row(65), length=8), 2)]
    check(build, [timed("chain", build, chain), *random_programs(build, 6, 20)])


def test_the_model_gives_each_lane_a_nibble(small_build):
    storage = Storage(small_build(vector_lanes=32), np.zeros(0, np.uint8))
    storage.scratch[9, 8:12] = [0x76543210, 0xFEDCBA98, 0xF000000F, 0x00000007]
    words = replace(row(8), element=Element.REGISTER, lane=4)
    run_vector(storage, step(0, ZERO, ZERO, words, nibbles=True), Values(w=ROW + 4))
    assert storage.read(np.array([0])).values().tolist() == [[*range(16), 15, *[0] * 6, 15, 7, *[0] * 7]]


@pytest.mark.slow
def test_a_pipelined_engine_forwards_from_every_stage(small_build):
    build = small_build(vector_lanes=32, mac=NARROW_ARRAY.replace(pipeline=6))
    check(build, random_programs(build, 5, 30))


@pytest.mark.parametrize("pipeline", [pytest.param(3, marks=pytest.mark.slow), 5])
def test_no_output_depends_on_the_power_up_state(small_build, pipeline):
    mac = NARROW_ARRAY.replace(pipeline=pipeline)
    build = small_build(vector_lanes=4, banks=1, tokens=1, ranks=1, window_lines=0, mac=mac, vector_bits=20)
    check(build, random_programs(build, 3, 3)[:3], simulator="icarus")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"vector_lanes": 32, "vector_bits": 22, "mac": NARROW_ARRAY, "tokens": 1},
        {"vector_lanes": 16, "vector_bits": 20, "mac": WIDE_ARRAY, "banks": 2, "mxfp8": True},
        {"vector_lanes": 2, "tokens": 32, "ranks": 16, "pick_bits": 18},
        {"vector_lanes": 8, "pick_bits": 18, "widths": FieldWidths(address=8, count=18, wide=36)},
        {"vector_lanes": 1, "banks": 1, "cache_passes": 1},
        {"vector_lanes": 32, "vector_bits": 24, "mac": NARROW_ARRAY.replace(pipeline=4)},
        {"vector_lanes": 8, "vector_bits": 20, "mac": WIDE_ARRAY.replace(pipeline=12), "mxfp8": True},
    ],
)
def test_other_sizes_match_the_model_with_adder_trees(small_build, changes):
    build = small_build(**changes)
    check(build, random_programs(build, 4, 60), "heaps")


@pytest.mark.parametrize(
    ("finish", "expected"),
    [
        (Finish.NONE, lambda x: x),
        (Finish.EXP2, np.exp2),
        (Finish.RECIPROCAL, lambda x: 1 / x),
        (Finish.RSQRT, lambda x: x**-0.5),
        (Finish.SUM, lambda x: [x.sum()]),
        (Finish.MAX, lambda x: [x.max()]),
    ],
)
def test_the_model_is_near_floating_point(small_build, finish, expected):
    build, length = small_build(), ROW + 9
    storage, form = Storage(build, np.zeros(0, np.uint8)), build.floats
    a, b, c = np.random.default_rng(0).uniform(0.1, 2, (3, 2 * ROW))
    storage.scratch[8:14] = np.reshape([form.pack(*form.nearest(x)) for x in (*a, *b, *c)], (6, ROW))
    run_vector(storage, step(0, row(8), row(10, lane=3), row(12), finish=finish, length=length), Values())
    wanted = expected((a * b[3] + c)[:length])
    got = unpack(form, storage.scratch[:2].ravel()).values()
    np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=3e-4)
    assert not got[len(wanted) :].any()
