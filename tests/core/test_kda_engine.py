# amaranth: UnusedElaboratable=no
import pytest

from kpugen.hw import KdaParams
from kpugen.hw.core.instructions import Engine, Space
from kpugen.hw.core.kda_tokens import cycles_per_token, gathering_cycles, gathering_lanes
from kpugen.rtl_gen.core.engine_blocks import engine_block
from kpugen.rtl_gen.core.kda.engine import KdaEngine
from kpugen.sim.core.benches import failures, run_scripts
from kpugen.sim.core.kda import KdaScript
from kpugen.sim.core.programs import PACES


def unit(size, lanes, **choices):
    usual = {"heads": 1, "state_bits": 14, "vector_bits": 12, "state": "stream", "arithmetic": "plain"}
    return KdaParams(key_dim=size, value_dim=size, lanes=lanes, **usual | choices)


def failures_of(build, simulator, commands):
    scripts = [KdaScript(build, seed, commands=commands, **pace) for seed, pace in enumerate(PACES, 1)]
    return failures(run_scripts(engine_block(build, Engine.KDA), scripts, simulator=simulator))


@pytest.mark.parametrize(
    ("changes", "commands"),
    [({"kda": unit(3, 2)}, 10), ({"kda": unit(3, 2), "pipeline": 6, "memory_ports": 1}, 6)],
)
def test_heads_match_the_exact_model_in_bits_and_cycles_with_no_unknown_bit(small_build, changes, commands):
    assert not failures_of(small_build(**changes), "icarus", commands)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "has_queues", "commands", "simulator"),
    [
        ({"kda": unit(1, 1)}, True, 10, "icarus"),
        ({"kda": unit(4, 16)}, True, 10, "icarus"),
        ({"kda": unit(4, 2), "memory_ports": 1}, True, 10, "icarus"),
        ({"kda": unit(2, 4), "pipeline": 4}, True, 10, "icarus"),
        ({"kda": unit(2, 1), "pipeline": 12}, True, 10, "icarus"),
        ({"kda": unit(33, 33), "pipeline": 6, "tokens": 2, "kept_state_words": 0}, True, 2, "icarus"),
        ({"kda": unit(5, 10, state_bits=30, vector_bits=18)}, True, 10, "icarus"),
        ({"kda": unit(4, 2), "tokens": 1, "kept_state_words": 0}, True, 10, "icarus"),
        ({"kda": unit(4, 2, arithmetic="heaps"), "tokens": 3, "kept_state_words": 0}, True, 10, "icarus"),
        ({"kda": unit(32, 32), "tokens": 1, "kept_state_words": 64}, False, 6, "verilator"),
        ({"kda": unit(32, 4), "tokens": 1, "kept_state_words": 512}, False, 4, "verilator"),
        ({"kda": unit(33, 4), "tokens": 2, "kept_state_words": 0}, True, 3, "icarus"),
        ({"kda": unit(40, 40), "tokens": 2, "kept_state_words": 80}, True, 4, "icarus"),
        ({"kda": unit(128, 128), "tokens": 3, "kept_state_words": 256, "scratch_rows": 256}, True, 4, "verilator"),
    ],
)
def test_other_units_match_too(small_build, changes, has_queues, commands, simulator):
    spaces = tuple(each for each in Space if has_queues or each != Space.STATE)
    assert not failures_of(small_build(spaces=spaces, **changes), simulator, commands)


@pytest.mark.parametrize(("size", "lanes"), [(32, 4), (32, 32), (32, 128), (64, 256), (128, 32), (128, 512)])
def test_gathering_keeps_up_with_the_unit(size, lanes):
    assert cycles_per_token(unit(size, lanes)) == size * size // lanes


def test_only_a_slow_unit_gathers_less_than_a_row_at_a_time():
    assert [(gathering_lanes(each), gathering_cycles(each)) for each in (unit(32, 32), unit(32, 4))] == [
        (32, 5),
        (8, 17),
    ]


def test_a_unit_that_is_not_square_is_refused(small_build):
    build, oblong = small_build(), KdaParams(key_dim=4, value_dim=8)
    with pytest.raises(ValueError, match="not 4x8"):
        KdaEngine(oblong, build.floats, build.widths, tokens=1, kept_words=0, has_queues=True)
