"""Units with more than the fewest stages, against the same exact model."""

import re
from functools import partial

import pytest

from kpugen.flows import verify
from kpugen.flows.generation import build_rtl
from kpugen.hw import load_design
from kpugen.sim.cases import cases_for


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        (4, "rows=1 cols=1 weights=mxfp4 activations=int8 output_bits=8"),
        (7, "rows=3 cols=2 weights=int4 activations=mxfp8 batch=2 wide_weights=true output_bits=32"),
        (9, "rows=3 cols=2 arithmetic=plain"),
        (12, "rows=34 cols=5 activations=int9 output_bits=10"),
    ],
)
def test_rtl_equals_the_exact_model_at_a_tile_per_cycle(stages, words):
    design = load_design("mac", f"pipeline={stages}", *words.split())
    results = {case.name: case for case in verify(design, simulator="icarus").cases}
    assert {name: case.failure for name, case in results.items() if not case.passed} == {}
    tiles = next(case for case in cases_for(design, 0) if case.name == "full_rate").beats["weights"]
    assert results["full_rate"].cycles == len(tiles) + stages


KDA, ATTNRES = "kda state_bits=12 vector_bits=8", "attnres vector_bits=8 sources=3"
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "words",
    [
        f"{KDA} heads=3 key_dim=2 value_dim=5 lanes=4 pipeline=7 registered_ports=true memories.ports=1",
        f"{KDA} key_dim=3 value_dim=3 lanes=1 state=stream pipeline=12 registered_ports=true arithmetic=plain",
        f"{KDA} heads=3 key_dim=3 value_dim=3 lanes=1 memories.ports=1",
        f"{ATTNRES} width=4 lanes=1 pipeline=7 registered_ports=true memories.ports=1",
        f"{ATTNRES} width=3 lanes=2 pipeline=12 arithmetic=plain",
        "mac rows=1 cols=1 weights=mxfp4 activations=int8 registered_ports=true",
        *(slow(f"{KDA} key_dim=2 value_dim=9 lanes=2 pipeline={depth} memories.ports=1") for depth in range(3, 13)),
        *(slow(f"{ATTNRES} width={depth - 2} lanes=1 pipeline={depth} memories.ports=1") for depth in range(3, 13)),
        slow(f"{KDA} heads=1 key_dim=130 value_dim=2 lanes=66 pipeline=9 arithmetic=plain"),
        slow(f"{ATTNRES} width=70 lanes=67 pipeline=9"),
    ],
)
def test_any_unit_keeps_its_bits_and_its_stated_cycles(words):
    """The case `full_rate` fails unless it takes exactly the cycles that the parameters state."""
    cases = verify(load_design(*words.split()), simulator="icarus").cases
    assert {case.name: case.failure for case in cases if not case.passed} == {}
    assert "full_rate" in (case.name for case in cases)


@pytest.mark.parametrize(
    "words", ["mac rows=1 cols=1", f"{KDA} key_dim=2 value_dim=2 lanes=1", f"{ATTNRES} width=2 lanes=1"]
)
@pytest.mark.parametrize("registered", [True, False])
def test_with_registered_ports_an_input_reaches_no_output_and_no_inner_module(words, registered):
    top = build_rtl(load_design(*words.split(), f"registered_ports={registered}")).top
    reached = {port.name for port in top.ports if port.direction == "input"} - {"clk", "rst"}
    logic = re.findall(r"(?:wire (?:\[\d+:0\] )?|assign )(\w+) = ([^;]*);", top.verilog)
    for _ in logic:
        reached |= {name for name, value in logic if reached & set(re.findall(r"\w+", value))}
    pins = set(re.findall(r"\w+", " ".join(re.findall(r"^    \.\w+\(([^.;]*)", top.verilog, re.M))))
    outputs = {port.name for port in top.ports if port.direction == "output"}
    assert (bool(reached & pins), bool(reached & outputs)) == (not registered, not registered)
