"""The emitted Verilog against the exact models."""

import math

import numpy as np
import pytest

from kpugen.flows import verify
from kpugen.flows.generation import build_rtl
from kpugen.hw import MacParams, load_design
from kpugen.hw.formats.mx import unpack_mxfp4
from kpugen.models.samples import quantize_activations
from kpugen.sim.case import Case
from kpugen.sim.cases import cases_for
from kpugen.sim.cases.mac import add_product
from kpugen.sim.runner import run_cases

DESIGNS = [
    "mac arithmetic=plain",
    "mac rows=1 cols=1",
    "mac rows=3 cols=5",
    "mac rows=33 cols=3 weights=int4 activations=int24 wide_weights=true output_bits=32",
    "mac rows=8 cols=2 weights=mxfp4 activations=int8 batch=8 output_bits=8",
    "mac rows=2 cols=1 weights=mxfp4 activations=int8 batch=64 output_bits=8 arithmetic=plain",
    "mac rows=100 cols=2 activations=mxfp8 batch=2 wide_weights=true arithmetic=plain",
    "kda",
    "kda heads=1 key_dim=1 value_dim=1 lanes=1",
    "kda heads=3 key_dim=7 value_dim=5 lanes=3 state_bits=32 vector_bits=24",
    "kda heads=5 key_dim=3 value_dim=5 lanes=6 state_bits=12 vector_bits=9",
    "kda key_dim=12 value_dim=3 lanes=2 state=stream state_bits=17",
    pytest.param("kda heads=1 key_dim=130 value_dim=2 lanes=66 state_bits=12 vector_bits=8", marks=pytest.mark.slow),
    pytest.param("kda heads=1 key_dim=128 value_dim=128 lanes=32 arithmetic=plain", marks=pytest.mark.slow),
    "attnres",
    pytest.param("mac", marks=pytest.mark.slow),
    "attnres width=1 sources=1 lanes=1",
    "attnres width=3 sources=5 lanes=3 vector_bits=24",
    "attnres width=17 sources=4 lanes=9 vector_bits=8 eps=1e-12",
    pytest.param("attnres width=70 sources=2 lanes=67 vector_bits=8", marks=pytest.mark.slow),
    pytest.param("attnres width=7168 sources=9 lanes=16 arithmetic=plain", marks=pytest.mark.slow),
]


def failures(results):
    return {result.name: result.failure for result in results if not result.passed}


def cycles(result, name):
    return next(case.cycles for case in result.cases if case.name == name)


@pytest.mark.parametrize("words", DESIGNS)
def test_rtl_equals_the_exact_model_at_its_rate(words):
    design = load_design(*words.split())
    result = verify(design, seed=len(words))
    assert failures(result.cases) == {}
    assert all(case.beats_checked for case in result.cases[1:])

    sent = next(case for case in cases_for(design, len(words)) if case.name == "full_rate").beats
    taken = cycles(result, "full_rate")
    if design.kind == "mac":
        assert taken == len(sent["weights"]) + 3
    elif design.kind == "kda":
        words_per_column = math.ceil(design.key_dim / design.lanes)
        words = words_per_column * math.ceil(design.value_dim / max(1, design.lanes // design.key_dim))
        per_head, first_output = (
            (max(words + 1, words_per_column + 4), words + words_per_column + 3)
            if design.state == "sram"
            else (words, words + words_per_column + 2)
        )
        assert taken == (len(sent["outputs"]) - 1) * per_head + first_output + 1
    else:
        assert taken == len(sent["sources"]) + 6 + math.ceil(design.width / design.lanes)


@pytest.mark.parametrize(
    "words",
    [
        "mac rows=3 cols=5",
        "kda heads=1 key_dim=1 value_dim=1 lanes=1",
        "kda heads=3 key_dim=3 value_dim=2 lanes=2 state_bits=12 vector_bits=8",
        "attnres width=3 sources=3 lanes=2 vector_bits=8",
        "attnres width=1 sources=1 lanes=1 arithmetic=plain",
    ],
)
def test_icarus_sees_no_x_from_power_up_on(words):
    result = verify(load_design(*words.split()), simulator="icarus")
    assert result.cases[0].name == "idle_after_reset"
    assert failures(result.cases) == {}


@pytest.mark.parametrize("activations", ["int16", "mxfp8"])
def test_real_expert_rows(data, activations):
    rows, case = np.load(data / "mx" / "k3-expert-rows.npz"), Case("rows")
    params = MacParams(activations=activations, arithmetic="plain")
    x = quantize_activations(params, np.random.default_rng(0).normal(size=(1, 3584)))
    add_product(case, params, unpack_mxfp4(rows["weight_packed"], rows["weight_scale"]), x)
    (result,) = run_cases(build_rtl(params), params.streams, [case])
    assert (result.failure, result.beats_checked) == (None, 4)


@pytest.mark.parametrize("words", ["mac rows=3 cols=5", "kda", "attnres"])
def test_power_up_state_and_earlier_traffic_leave_no_trace(words):
    """One set of expected beats, run twice with only a reset between, from several random power-ups."""
    design = load_design(*words.split())
    case = next(case for case in cases_for(design, 0) if case.name == "slow_consumer")
    for seed in range(4):
        assert failures(run_cases(build_rtl(design), design.streams, [case, case], seed=seed)) == {}
