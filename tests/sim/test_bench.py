"""The bench itself: it must fail when it should, and say where."""

import json
import os
from dataclasses import replace

import pytest

from kpugen.flows import open_model, verify
from kpugen.flows.generation import build_rtl
from kpugen.hw import InputError, MacParams, ToolError
from kpugen.hw.rtl import Rtl
from kpugen.sim.case import SLOW_CONSUMER
from kpugen.sim.cases import cases_for
from kpugen.sim.runner import run_cases
from kpugen.toolchain.programs import VERILATOR

SMALL = MacParams(rows=3, cols=5)
WIDE = MacParams(rows=1, cols=90, weights="mxfp4", activations="int8")

FLIP_ONE_EXPECTED_BIT = """
from kpugen.flows import verification
honest = verification.cases_for
def cases_for(design, seed):
    cases = honest(design, seed)
    beat = cases[1].beats["results"][2]
    beat["mantissas"] = f"{int(beat['mantissas'], 16) ^ 1 << 3 * 24:x}"
    return cases
verification.cases_for = cases_for
"""


def named_case(design, name):
    return next(case for case in cases_for(design, 0) if case.name == name)


def test_one_wrong_expected_bit_fails_the_command(kpugen):
    done = kpugen("verify", "mac", "rows=3", "cols=5", "--json", prelude=FLIP_ONE_EXPECTED_BIT)
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"]) == (1, False)
    (failure,) = (case["failure"] for case in result["cases"] if not case["passed"])
    assert "results beat 2: mantissas[0][3] is " in failure


def test_a_filter_that_matches_nothing_fails(kpugen):
    done = kpugen("verify", "mac", "rows=3", "cols=5", "--filter", "no_such_case")
    assert done.returncode == 1
    assert "no test matches" in done.stderr


@pytest.mark.parametrize(
    ("good", "bad", "case", "message"),
    [
        ("assign results_valid = valid_after_round;", "assign results_valid = 0;", "slow_producer", "hung"),
        (
            "assign results_valid = valid_after_round;",
            "assign results_valid = valid_after_accumulate;",
            "slow_producer",
            "results beat 0",
        ),
        (
            "if (rst) valid_after_accumulate <= 1'd0;",
            "if (0) valid_after_accumulate <= 1'd0;",
            "idle_after_reset",
            "valid is X",
        ),
        ("wire advance = (~valid_after_round) | results_ready;", "wire advance = 1;", "long_sum", "valid fell"),
    ],
)
def test_planted_faults_are_named(good, bad, case, message):
    rtl = build_rtl(SMALL)
    assert good in rtl.top.verilog
    broken = Rtl((*rtl.modules[:-1], replace(rtl.top, verilog=rtl.top.verilog.replace(good, bad))))
    (result,) = run_cases(
        broken, SMALL.streams, [replace(named_case(SMALL, case), pace=SLOW_CONSUMER)], simulator="icarus"
    )
    assert message in result.failure


def test_an_extra_beat_and_a_wrong_length_are_caught():
    extra, late = named_case(SMALL, "long_sum"), named_case(SMALL, "full_rate")
    extra.beats["results"].clear()
    late.cycles -= 1
    results = run_cases(build_rtl(SMALL), SMALL.streams, [extra, late])
    assert "only 0 beats were expected" in results[0].failure
    assert f"expected {late.cycles}" in results[1].failure


def test_a_port_wider_than_2048_bits_is_read_whole():
    good, bad = named_case(WIDE, "long_sum"), named_case(WIDE, "long_sum")
    expected = int(good.beats["results"][0]["mantissas"], 16)
    assert expected >> 89 * 24
    bad.beats["results"][0]["mantissas"] = f"{expected ^ 1 << 90 * 24 - 1:x}"
    results = run_cases(build_rtl(WIDE), WIDE.streams, [good, bad])
    assert results[0].passed
    assert "mantissas[0][89]" in results[1].failure


@pytest.mark.slow
def test_a_new_size_and_then_waves_are_each_rebuilt(kpugen):
    def run(lanes, *options):
        done = kpugen(
            "verify", "kda", "key_dim=8", "value_dim=2", f"lanes={lanes}", "--filter", "full_rate", "--json", *options
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert run(4)["cycles"] > run(8)["cycles"]
    with open(run(8, "--waves")["waves"]) as trace:  # noqa: PTH123
        assert "update_lane7" in trace.read()


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_a_300_mhz_clock(tmp_path, simulator):
    result = verify(SMALL, simulator=simulator, only="long_sum", clock_mhz=300, waves=tmp_path / "a b é" / "trace.vcd")
    assert result.passed
    assert "\n#3333\n" in result.waves.read_text()


def test_a_seed_replays_a_case_alone():
    whole, alone, other = (
        verify(SMALL, seed=5),
        verify(SMALL, seed=5, only="corner"),
        verify(SMALL, seed=6, only="corner"),
    )
    assert alone.cases[0] in whole.cases
    assert alone.cases != other.cases


def test_a_lint_warning_fails_the_build():
    rtl = build_rtl(SMALL)
    broken = replace(
        rtl.top, verilog=rtl.top.verilog.replace("results_valid = valid_after_round;", "results_valid = 2'd2;")
    )
    with pytest.raises(ToolError, match="verilator failed"):
        run_cases(Rtl((*rtl.modules[:-1], broken)), SMALL.streams, [named_case(SMALL, "long_sum")])


@pytest.mark.slow
def test_pyverilator_drives_a_design_with_wide_ports():
    model = open_model(WIDE)
    model.io.rst = 1
    model.clock.tick()
    inputs = {"rst": 0, "weights_valid": 1, "activations_valid": 1, "weights_last": 1, "activations_mantissas": 5}
    for port, value in {**inputs, "weights_codes": 7 << 89 * 4, "weights_scales": 127 << 89 * 8}.items():
        model[port] = value
    for _ in range(WIDE.latency):
        model.clock.tick()
    assert model.io.results_valid == 1
    assert (model.io.results_mantissas >> 89 * 24) * 2.0 ** (model.io.results_exponents - 1024) == 6 * 5
    for too_wide in (2, -2):
        with pytest.raises(InputError, match="rst has 1 bits"):
            model.io.rst = too_wide
    with pytest.raises(InputError, match="weights_codes has 360 bits"):
        model["weights_codes"] = 1 << 360
    model.io.weights_exponent = -1
    assert model.io.weights_exponent == 1023


@pytest.mark.slow
def test_pyverilator_works_with_the_fetched_verilator_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", VERILATOR.get().env.get("PATH", os.environ["PATH"]))
    assert not VERILATOR.get().env
    assert open_model(SMALL).io.results_valid == 0


@pytest.mark.parametrize(
    "options", [{"waves": True}, {"seed": 1.5}, {"seed": "1"}, {"clock_mhz": "100"}, {"simulator": "vcs"}]
)
def test_bad_options_from_python(options):
    with pytest.raises(InputError):
        verify(SMALL, **options)
