from random import Random

import pytest

from kpugen.hw import MacParams
from kpugen.hw.core.instructions import Engine, Format, LoadRows, LoadWeights
from kpugen.hw.core.transfer_steps import row_steps
from kpugen.hw.core.weight_words import least_ring_for_rows, least_ring_for_weights
from kpugen.models.exact.core.storage import Values
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.transfers.weights import LONGEST_PANEL, MOST_INPUTS, WeightScript, random_rows, random_weights

KEPT_WORDS = 700
FAST, ONE_PORT = {"pipeline": 6}, {"memory_ports": 1}


def slow(*sizes):
    return pytest.param(*sizes, marks=pytest.mark.slow)


def run(build, scripts):
    return failures(run_scripts(engine_block(build, Engine.WEIGHTS), scripts, simulator="icarus"))


def scripts_for(build, make, hardest, count):
    """The ring is the least that the `hardest` command needs, and nothing is read until that has filled it."""
    random = Random(3)
    places = [keeps for keeps, words in ((False, build.ring_words), (True, build.kept_words)) if words]

    def loads(count, places):
        return [make(random, build, keeps=random.choice(places)) for _ in range(count)]

    scripts = [WeightScript("stalls", build, loads(count, places), chance=0.7, runs=2)]
    if build.ring_words:
        scripts.append(WeightScript("full ring", build, [hardest, *loads(2, [False])], reads_wait=True))
    if build.kept_words:
        scripts.append(WeightScript("pace", build, loads(min(count, 8), [True]), checks_pace=True))
    return scripts


@pytest.mark.parametrize(
    ("rows", "cols", "weights", "port_bytes", "has_ring", "has_kept", "changes"),
    [
        (32, 2, "both", 16, True, True, FAST | ONE_PORT),
        (64, 1, "both", 128, True, True, {}),
        slow(32, 2, "both", 16, True, True, {}),
        slow(32, 8, "both", 64, True, False, FAST),
        slow(32, 4, "int4", 64, True, True, {}),
        slow(32, 1, "mxfp4", 256, True, True, FAST | ONE_PORT),
        slow(32, 32, "int4", 16, False, True, ONE_PORT),
        slow(128, 8, "both", 256, True, True, {}),
    ],
)
def test_words_are_cut_from_the_stream(small_build, rows, cols, weights, port_bytes, has_ring, has_kept, changes):
    mac = MacParams(rows=rows, cols=cols, weights=weights, wide_weights=weights == "both")
    ring = least_ring_for_weights(mac, port_bytes, LONGEST_PANEL) * has_ring
    build = small_build(mac=mac, port_bytes=port_bytes, ring_words=ring, kept_words=KEPT_WORDS * has_kept, **changes)
    form = Format.MXFP4 if weights == "mxfp4" else Format.INT4
    hardest = LoadWeights(offset=1, format=form, group_order=9, panels=5, panel_words=LONGEST_PANEL), Values()
    assert not run(build, scripts_for(build, random_weights, hardest, 8))


@pytest.mark.parametrize(
    ("rows", "cols", "port_bytes", "has_ring", "has_kept", "count", "changes"),
    [
        (32, 2, 16, True, True, 6, FAST | ONE_PORT),
        (64, 32, 16, True, True, 3, {}),
        slow(32, 2, 16, True, False, 30, {}),
        slow(32, 32, 16, False, True, 20, {}),
        slow(32, 32, 16, False, True, 10, FAST | ONE_PORT),
        slow(64, 1, 16, True, True, 10, ONE_PORT),
        slow(32, 4, 64, True, True, 15, FAST),
        slow(128, 8, 16, True, True, 15, {}),
        slow(32, 16, 32, True, True, 15, FAST | ONE_PORT),
        slow(32, 128, 256, True, True, 4, {}),
    ],
)
def test_rows_are_turned_into_words(small_build, rows, cols, port_bytes, has_ring, has_kept, count, changes):
    mac = MacParams(rows=rows, cols=cols, weights="int4")
    sizes = {"ring_words": least_ring_for_rows(mac, MOST_INPUTS, 40) * has_ring, "kept_words": KEPT_WORDS * has_kept}
    build = small_build(mac=mac, port_bytes=port_bytes, weight_loader=LoadRows, **sizes, **changes)
    hardest = LoadRows(inputs=MOST_INPUTS, columns=40, outputs=40), Values(0, 8192, 16384, 1)
    assert not run(build, scripts_for(build, random_rows, hardest, count))


def test_a_narrow_array_takes_a_beat_in_every_cycle_through_its_ring(small_build):
    build = small_build(mac=MacParams(rows=32, cols=2, weights="int4"), weight_loader=LoadRows, ring_words=70)
    shapes = [(64, 64), (32, 64), (128, 32), (64, 16), (64, 8), (64, 2)]
    loads = [(LoadRows(inputs=k, columns=n, outputs=n), Values(0, 8192, 16384, 1)) for k, n in shapes]
    for (k, n), (load, _) in zip(shapes, loads, strict=True):
        beats = sum(-(-size // 16) for size in (k * n // 2, 2 * n * max(1, k // 64), n * max(1, k // 64)))
        assert row_steps(load, 1)[:2] == (beats, beats)
    assert not run(build, [WeightScript("nano's shapes", build, loads, checks_pace=True)])
