"""MAC arrays with more than three stages, against the same exact model."""

import pytest

from kpugen.flows import verify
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
