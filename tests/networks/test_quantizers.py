import numpy as np
import pytest

from kpugen.hw import InputError
from kpugen.hw.formats.mx import MxBlocks
from kpugen.networks.census import HEAD
from kpugen.networks.quantizers.matrices import WeightFormats, quantize_matrix, quantize_network


def rounded(matrix, moments=None, **choices):
    return quantize_matrix("head", HEAD, matrix, WeightFormats(**choices), moments)


@pytest.mark.parametrize("dense", ["int4", "mxfp4"])
@pytest.mark.parametrize("inputs", [33, 160])
def test_each_rounding_leaves_less_error_in_the_outputs_than_the_last(dense, inputs):
    rng = np.random.default_rng(0)
    matrix = rng.standard_t(4, (48, inputs)) / 10
    mixing = rng.normal(size=(inputs, inputs)) / np.arange(1, inputs + 1)[:, None]
    seen, unseen = rng.normal(size=(2, 1000, inputs)) @ mixing
    ways = {"nearest": None, "searched": None, "calibrated": seen.T @ seen}
    errors = [rounded(matrix, ways[each], dense=dense, rounding=each).values() - matrix for each in ways]
    assert np.linalg.norm(errors[1]) < np.linalg.norm(errors[0])
    assert np.linalg.norm(errors[2] @ unseen.T) < 0.5 * np.linalg.norm(errors[1] @ unseen.T)


@pytest.mark.parametrize(("dense", "levels"), [("int4", 15), ("int8", 254), ("int16", 65534)])
def test_the_nearest_code_is_within_half_a_step(dense, levels):
    matrix = np.random.default_rng(0).uniform(-1, 1, (8, 70))
    assert np.abs(rounded(matrix, dense=dense, group=32).values() - matrix).max() < 1.01 / levels


@pytest.mark.parametrize(("dense", "most"), [("int16", 3e-5), ("int8", 8e-3), ("int4", 0.12), ("mxfp4", 0.14)])
def test_each_format_is_as_near_as_its_bits_allow(dense, most):
    matrix = np.random.default_rng(0).normal(0, 0.05, (40, 200))
    error = np.linalg.norm(rounded(matrix, dense=dense).values() - matrix) / np.linalg.norm(matrix)
    assert most / 2 < error < most


def test_a_weight_past_an_integer_formats_range_is_refused():
    with pytest.raises(InputError, match=r"head holds a weight of size 70, past .* choose dense=mxfp4"):
        rounded(np.full((1, 2), 70.0))


@pytest.mark.parametrize("dense", ["int4", "int8", "mxfp4"])
def test_zero_weights_and_inputs_that_were_never_seen(dense):
    assert not rounded(np.zeros((2, 40)), np.zeros((40, 40)), dense=dense, rounding="calibrated").values().any()


def test_each_kind_of_matrix_takes_its_format(tales):
    formats = WeightFormats(dense="int8", group=32, kinds={"routers": "int16", "head": "mxfp4", "blocks": "int4"})
    quantized = quantize_network(tales.network, tales.workload, formats)
    names = "L0.kda.q", "L1.moe.router", "L1.moe.shared.g", "L0.mlp.d"
    assert [quantized.matrices[name].bits for name in names] == [8, 16, 4, 4]
    assert isinstance(quantized.matrices["head"], MxBlocks) and "L1.moe.e0.g" not in quantized.matrices
    assert quantized.matrices["L3.mla.wk_c"].codes.shape == (4 * 64, 32)
    np.testing.assert_allclose(quantized["L3.mla.wk_c"], tales.parameters["L3.mla.wk_c"], atol=0.01)


@pytest.mark.parametrize(("dense", "bits"), [("int4", 4 + 24 / 32), ("int8", 8 + 16 / 32), ("mxfp4", 4 + 8 / 32)])
def test_bits_count_scales_and_zero_points(tales, dense, bits):
    quantized = quantize_network(tales.network, tales.workload, WeightFormats(dense=dense, group=32))
    assert quantized.dense_bits_per_weight == bits


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"group": 48}, "group of 48"),
        ({"kinds": {"router": "int8"}}, "did you mean routers"),
        ({"dense": "fp3"}, "fp3"),
    ],
)
def test_a_wrong_choice_is_named(choices, message):
    with pytest.raises(InputError, match=message):
        WeightFormats(**choices)


def test_a_large_matrix_is_rounded_in_parts_to_the_same_codes(monkeypatch):
    rng = np.random.default_rng(0)
    matrix, seen = rng.normal(size=(10, 40)), rng.normal(size=(100, 40))
    whole = rounded(matrix, seen.T @ seen, dense="int4", rounding="calibrated")
    monkeypatch.setattr("kpugen.networks.quantizers.matrices._WEIGHTS_AT_ONCE", 120)
    np.testing.assert_array_equal(
        rounded(matrix, seen.T @ seen, dense="int4", rounding="calibrated").values(), whole.values()
    )
