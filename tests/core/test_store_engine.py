from random import Random

import pytest

from kpugen.hw import KdaParams
from kpugen.hw.core.instructions import Engine, Space
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.transfers.stores import StoreScript, random_store

WIDE_KDA = KdaParams(heads=1, key_dim=32, value_dim=32, lanes=32, state="stream")


def slow(posted_writes=False, **changes):
    return pytest.param(posted_writes, changes, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("posted_writes", "changes"),
    [
        (False, {"port_bytes": 32, "cache_passes": 3, "kda": WIDE_KDA}),
        (True, {"spaces": ()}),
        (False, {"pipeline": 6}),
        slow(),
        slow(True, port_bytes=64, kda=WIDE_KDA, pipeline=6),
        slow(True, port_bytes=64, kda=WIDE_KDA),
        slow(port_bytes=256, cache_passes=5),
    ],
)
def test_stores_equal_the_exact_model_and_take_their_stated_steps(small_build, posted_writes, changes):
    build, random = small_build(**changes), Random(2)
    spaces = [Space.SCRATCH, Space.SCALAR, *(each for each in (Space.CACHE, Space.STATE) if each in build.spaces)]

    def stores(count):
        # A state word cannot be used in the first cycle, so another space goes first.
        order = [Space.SCALAR, *random.sample(spaces * count, len(spaces) * count)]
        return [random_store(random, build, space) for space in order]

    scripts = [
        StoreScript("pace", build, stores(6)),
        StoreScript("stalls", build, stores(6), chance=0.5),
        StoreScript("one by one", build, stores(2), chance=0.8, one_by_one=True),
    ]
    engine = engine_block(build, Engine.STORE, posted_writes=posted_writes)
    assert not failures(run_scripts(engine, scripts, simulator="icarus"))
