# amaranth: UnusedElaboratable=no
import pytest

from kpugen.hw.core.instructions import Engine, Op, Scalar, Space
from kpugen.hw.units.mac_stages import CoreMacParams
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.rtl_gen.core.matrix.engine import MatrixEngine
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.matrix import MatrixScript
from kpugen.sim.core.programs import PACES


def array(rows, cols, batch, **choices):
    usual = {"activations": "int12", "wide_weights": True, "output_bits": 18, "arithmetic": "plain"}
    return CoreMacParams(rows=rows, cols=cols, batch=batch, **usual | choices)


def failures_of(build, simulator, commands):
    scripts = [MatrixScript(build, seed, commands=commands, **pace) for seed, pace in enumerate(PACES)]
    return failures(run_scripts(engine_block(build, Engine.MATRIX), scripts, simulator=simulator))


@pytest.mark.parametrize(("rows", "cols", "pipeline"), [(64, 2, 3), (32, 4, 6)])
def test_products_match_the_exact_model_in_bits_and_cycles_with_no_unknown_bit(small_build, rows, cols, pipeline):
    build = small_build(mac=array(rows, cols, 2, pipeline=pipeline), cache_passes=3)
    assert not failures_of(build, "icarus", commands=6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "simulator"),
    [
        ({"mac": array(32, 32, 1, weights="int4"), "cache_passes": 4, "spaces": (Space.SCRATCH,)}, "verilator"),
        ({"mac": array(32, 8, 8, output_bits=14), "scratch_rows": 256}, "verilator"),
        ({"mac": array(64, 64, 2), "window_lines": 12}, "verilator"),
        ({"mac": array(32, 128, 1, weights="int4"), "rom": (Scalar(op=Op.END),)}, "icarus"),
        ({"mac": array(128, 1, 4, pipeline=7), "window_lines": 16, "ring_words": 8}, "icarus"),
        ({"mac": array(32, 64, 2, weights="int4", pipeline=4), "window_lines": 12}, "icarus"),
        ({"mac": array(64, 2, 2, pipeline=1), "cache_passes": 3}, "icarus"),
        ({"mac": array(32, 4, 1, pipeline=2)}, "icarus"),
        ({"mac": array(32, 1, 32), "scratch_rows": 256}, "icarus"),
        ({"mac": array(32, 4, 1, weights="int4", wide_weights=False), "cache_passes": 1}, "icarus"),
        ({"mac": array(32, 2, 1, weights="mxfp4", wide_weights=False), "window_lines": 0}, "icarus"),
        ({"mac": array(32, 2, 2, arithmetic="heaps")}, "verilator"),
        ({"mac": array(32, 2, 2, arithmetic="heaps", pipeline=6)}, "verilator"),
    ],
)
def test_other_arrays_match_too(small_build, changes, simulator):
    assert not failures_of(small_build(**changes), simulator, commands=12)


def test_a_cache_that_is_wider_than_the_array_takes_is_refused(small_build):
    build, narrow = small_build(), array(32, 2, 1, wide_weights=False)
    with pytest.raises(ValueError, match="2 nibbles"):
        MatrixEngine(narrow, build.floats, build.widths, activation_lines=8, window_lines=8, cache_passes=2)
