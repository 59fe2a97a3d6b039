from random import Random

import pytest

from kpugen.hw import KdaParams
from kpugen.hw.core.instructions import INTEGER_SPACES, Engine, Load, Space
from kpugen.models.exact.core.storage import Values
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.transfers.loads import LoadScript, random_load
from kpugen.sim.core.transfers.memory import LATENCY

NANO_SPACES = (Space.SCALAR, Space.NIBBLES, *INTEGER_SPACES)
WIDE_KDA = KdaParams(heads=1, key_dim=32, value_dim=32, lanes=32, state="stream")


def slow(**changes):
    return pytest.param(changes, marks=pytest.mark.slow)


def run(build, scripts):
    return failures(run_scripts(engine_block(build, Engine.LOAD), scripts, simulator="icarus"))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pipeline": 6, "memory_ports": 1},
        slow(spaces=NANO_SPACES, kda=None, pipeline=6),
        slow(port_bytes=64, kda=WIDE_KDA, pipeline=6, memory_ports=1),
        slow(spaces=NANO_SPACES, kda=None, vector_bits=24),
        slow(spaces=(Space.SCRATCH, Space.CACHE, Space.STATE, Space.SCALAR), port_bytes=64, kda=WIDE_KDA),
        slow(port_bytes=256, cache_passes=5),
        slow(port_bytes=32, cache_passes=3, kda=WIDE_KDA),
        slow(spaces=(Space.SCALAR,)),
        slow(spaces=(Space.SCRATCH,), port_bytes=128),
    ],
)
def test_loads_equal_the_exact_model_and_take_their_stated_steps(small_build, changes):
    build, random = small_build(window_lines=64, table_entries=64, **changes), Random(1)

    def loads(spaces, count):
        return [random_load(random, build, space) for space in random.sample(spaces * count, len(spaces) * count)]

    # These wait for room in a queue, and so do not keep their pace.
    waiting = [*INTEGER_SPACES, *[Space.STATE] * (build.port_bytes > 16 * build.word_bytes(Space.STATE))]
    quick = [space for space in build.spaces if space not in waiting]
    count = 8 if changes.keys() & {"spaces", "port_bytes"} else 2
    scripts = [
        LoadScript("stalls", build, loads(build.spaces, count), chance=0.6),
        LoadScript("one by one", build, loads(build.spaces, 1), chance=0.9, one_by_one=True),
        LoadScript("pace", build, loads(quick, 2)[:8], checks_pace=True),
    ]
    if Space.STATE in build.spaces:
        states = Load(space=Space.STATE, records=50, record_bytes=4 * build.word_bytes(Space.STATE))
        scripts.append(LoadScript("the KDA engine waits", build, [(states, Values(x=5))], states_wait=True))
    assert not run(build, scripts)


@pytest.mark.parametrize(("pipeline", "wait"), [(3, LATENCY), pytest.param(6, LATENCY + 3, marks=pytest.mark.slow)])
def test_an_embedding_takes_one_latency_and_integers_never_hold_up_the_port(small_build, pipeline, wait):
    build = small_build(spaces=NANO_SPACES, table_entries=64, pipeline=pipeline)
    embedding = [
        (Load(space=Space.NIBBLES, record_bytes=32, step=1), Values(x=64)),
        (Load(space=Space.INT16, record_bytes=2, address=2), Values(x=1006)),
        (Load(space=Space.UINT8, record_bytes=1, address=3), Values(x=2003)),
    ]
    taps = Load(space=Space.INT16, records=64, record_bytes=8, step=4), Values(x=4096)
    rows = Load(space=Space.NIBBLES, record_bytes=16 * 40, step=1), Values()
    descriptors = Load(space=Space.SCALAR, offset=4, records=60, record_bytes=16), Values(x=256)
    scripts = [
        LoadScript("embedding", build, embedding, finishes=(wait + 1, wait + 2, wait + 3)),
        # The first beat is asked for in its eighth step, and waits two cycles.
        LoadScript("a value a cycle", build, [taps], finishes=(7 + wait + 2 + 255,), never_holds_up=True),
        LoadScript("a descriptor a cycle", build, [descriptors], finishes=(wait + 59,), never_holds_up=True),
        LoadScript("a busy scratchpad", build, [taps, taps], chance=0.5, never_holds_up=True),
        LoadScript("rows behind integers", build, [taps, rows, taps], never_holds_up=True),
    ]
    assert not run(build, scripts)
