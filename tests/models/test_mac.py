import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpugen.hw import InputError, MacParams
from kpugen.hw.formats.blocks import Blocks, quantize
from kpugen.hw.formats.mx import FP4, FP8, MxBlocks, quantize_mx, unpack_mxfp4
from kpugen.hw.formats.weights import IntWeights, quantize_weights
from kpugen.hw.units.mac_tiles import row_schedule
from kpugen.models.exact.mac import multiply

FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def assert_within_a_step(result, expected):
    """Within one unit of a 24-bit mantissa that just holds the largest value."""
    assert np.abs(result.sums.values() - expected).max() <= np.abs(expected).max() * 2.0**-22


@given(
    rows=st.sampled_from([1, 3, 16, 32, 33, 48, 64, 100, 128]),
    cols=st.integers(1, 5),
    inputs=st.sampled_from([1, 17, 33, 129, 300]),
    group=st.sampled_from([32, 64, 128]),
    bits=st.sampled_from([4, 8, 16]),
)
def test_any_shape_runs_on_any_array(rows, cols, inputs, group, bits):
    rng = np.random.default_rng(rows * inputs)
    groups = -(-inputs // group)
    codes, zeros = rng.integers(2**bits, size=(7, inputs)), rng.integers(2**bits, size=(7, groups))
    scales, x = rng.integers(-(2**15), 2**15, (7, groups)), rng.integers(-(2**15), 2**15, (2, inputs))
    matrix = (codes - zeros.repeat(group, 1)[:, :inputs]) * scales.repeat(group, 1)[:, :inputs]
    params = MacParams(rows=rows, cols=cols, batch=2, wide_weights=bits > 4)
    result = multiply(params, IntWeights(codes, scales, zeros, -12, group, bits), Blocks.whole(x, np.array([3, 3])))
    assert_within_a_step(result, x @ matrix.T * 2.0**-9)


@pytest.mark.parametrize(("rows", "steps"), [(1, 384), (16, 24), (48, 8), (64, 6), (96, 4), (128, 3)])
def test_rows_that_fit_the_groups_are_never_idle(rows, steps):
    schedule = row_schedule(MacParams(rows=rows), 384)
    assert schedule.shape == (steps, rows)
    assert sorted(schedule.ravel()) == list(range(384))


def test_a_small_16_bit_weight_survives_its_cancelling_passes():
    weights = IntWeights(np.array([[0x7FFF]]), np.array([[12345]]), np.array([[0x8000]]), 0, 32, 16)
    result = multiply(MacParams(cols=1, wide_weights=True), weights, Blocks.whole(np.array([[321]]), np.array([0])))
    assert result.sums.values().item() == -12345 * 321


def test_real_expert_rows(data):
    rows = np.load(data / "mx" / "k3-expert-rows.npz")
    x = quantize_mx(np.random.default_rng(0).normal(size=(1, 3584)), FP8)
    result = multiply(MacParams(activations="mxfp8"), unpack_mxfp4(rows["weight_packed"], rows["weight_scale"]), x)
    assert_within_a_step(result, x.values() @ rows["expected"].astype(np.float64).T)


@pytest.mark.parametrize("scale", [0, 134, 254])
def test_every_fp4_code_at_corner_scales(scale):
    weights = MxBlocks(FP4, np.arange(16)[:, None], np.full((16, 1), scale))
    result = multiply(MacParams(), weights, Blocks.whole(np.array([[-12345]]), np.array([-10])))
    assert result.sums.values()[0].tolist() == (FP4_VALUES * -12345 * 2.0 ** (scale - 137)).tolist()
    assert not result.nan.any()
    assert not result.overflow.any()


@pytest.mark.parametrize("scale", [0, 134, 254])
def test_every_fp8_code_at_corner_scales(scale):
    weights = MxBlocks(FP4, np.array([[5]]), np.array([[scale]]))
    for code in range(256):
        result = multiply(
            MacParams(activations="mxfp8"), weights, MxBlocks(FP8, np.array([[code]]), np.array([[scale]]))
        )
        is_nan = code in (0x7F, 0xFF)
        assert result.nan.item() == is_nan
        assert result.sums.values().item() == (0 if is_nan else 3 * FP8.values[code] * 4.0 ** (scale - 127))


def test_scale_255_spoils_only_its_own_column():
    weights = MxBlocks(FP4, np.full((2, 32), 2), np.array([[255], [127]]))
    result = multiply(MacParams(), weights, quantize(np.ones((1, 32)), 16))
    assert (result.nan.tolist(), result.sums.values().tolist()) == ([[True, False]], [[0, 32]])


@pytest.mark.parametrize("rows", [32, 64])
@pytest.mark.parametrize("order", [1, -1])
def test_a_block_of_zeros_with_a_huge_scale_hides_nothing(rows, order):
    codes, scales = np.repeat([0, 3], 32)[::order], np.array([254, 0])[::order]
    result = multiply(MacParams(rows=rows), MxBlocks(FP4, codes[None], scales[None]), quantize(np.ones((1, 64)), 16))
    assert result.sums.values().item() == 48 * 2.0**-127


def test_a_result_too_large_saturates_with_a_flag():
    weights = MxBlocks(FP4, np.array([[7], [15]]), np.full((2, 1), 254))
    result = multiply(MacParams(), weights, Blocks.whole(np.array([[1000]]), np.array([500])))
    assert result.sums.mantissas.tolist() == [[2**23 - 1, -(2**23)]]
    assert (result.sums.exponents.item(), result.overflow.item()) == (511, True)


@pytest.mark.parametrize(
    ("params", "bits", "activation_bits", "message"),
    [
        (MacParams(weights="mxfp4"), 4, 16, "weights=int4"),
        (MacParams(), 8, 16, "wide_weights=true"),
        (MacParams(), 4, 20, "not int16"),
        (MacParams(batch=2), 4, 16, "shape"),
    ],
)
def test_formats_that_the_array_lacks_are_refused(params, bits, activation_bits, message):
    with pytest.raises(InputError, match=message):
        multiply(params, quantize_weights(np.ones((2, 40)), 32, bits), quantize(np.ones((1, 40)), activation_bits))
