# amaranth: UnusedElaboratable=no
import pytest

from kpugen.hw.core.instructions import Engine
from kpugen.hw.units.attnres import CoreAttnResParams
from kpugen.rtl_gen.core.blend import BlendEngine
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.blend import BlendScript
from kpugen.sim.core.programs import PACES


def unit(width, lanes, **choices):
    return CoreAttnResParams(
        width=width, lanes=lanes, **{"sources": 3, "vector_bits": 12, "arithmetic": "plain"} | choices
    )


def failures_of(attnres, small_build, simulator, mixes):
    build = small_build(attnres=attnres, pipeline=attnres.pipeline)
    scripts = [BlendScript(build, seed, commands=mixes, **pace) for seed, pace in enumerate(PACES, 1)]
    return failures(run_scripts(engine_block(build, Engine.ATTNRES), scripts, simulator=simulator))


@pytest.mark.parametrize("attnres", [unit(38, 8), unit(7, 2, pipeline=6)])
def test_mixes_match_the_exact_model_in_bits_and_cycles_with_no_unknown_bit(small_build, attnres):
    assert not failures_of(attnres, small_build, "icarus", mixes=6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attnres", "simulator"),
    [
        (unit(1, 1, sources=1), "icarus"),
        (unit(5, 5), "icarus"),
        (unit(3, 2, arithmetic="heaps"), "icarus"),
        (unit(12, 4), "icarus"),
        (unit(38, 8, pipeline=1), "icarus"),
        (unit(2, 2, pipeline=2), "icarus"),
        (unit(2, 2, pipeline=4), "icarus"),
        (unit(4, 2, pipeline=12), "icarus"),
        (unit(5, 1, memories_ports=1), "icarus"),
        (unit(38, 8, pipeline=7, memories_ports=1), "icarus"),
        (unit(33, 32), "icarus"),
        (unit(64, 2), "icarus"),
        (unit(64, 32, vector_bits=18), "verilator"),
        (unit(160, 16, sources=2), "icarus"),
    ],
)
def test_other_units_match_too(small_build, attnres, simulator):
    assert not failures_of(attnres, small_build, simulator, mixes=8)


def test_beats_that_would_straddle_rows_are_refused(small_build):
    with pytest.raises(ValueError, match="lanes=3"):
        BlendEngine(unit(64, 3), small_build().floats, small_build().widths)
