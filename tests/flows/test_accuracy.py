import pytest

from kpugen.flows.accuracy import measure_accuracy
from kpugen.hw import load_design


@pytest.mark.parametrize(
    "design",
    [
        "mac",
        "mac activations=mxfp8 wide_weights=true",
        "kda",
        "kda key_dim=128 value_dim=128",
        "attnres",
        "attnres width=7168 lanes=64",
    ],
)
def test_default_precision_is_within_1e_4_of_float64(design):
    rows = measure_accuracy(load_design(*design.split()))
    assert {(row.scale_power, row.outliers) for row in rows} == {(p, o) for p in (-8, 0, 8) for o in (False, True)}
    assert max(row.error for row in rows) < 1e-4


@pytest.mark.parametrize("design", ["mac output_bits=8", "kda state_bits=12", "attnres vector_bits=8"])
def test_low_precision_shows(design):
    assert 1e-4 < max(row.error for row in measure_accuracy(load_design(*design.split()))) < 0.2
