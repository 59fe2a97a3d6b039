import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpugen.hw import InputError
from kpugen.hw.formats.blocks import EXPONENT_MIN, quantize, quantize_fraction
from kpugen.hw.formats.mx import FP4, FP8, MxBlocks, quantize_mx, unpack_mxfp4
from kpugen.hw.formats.weights import quantize_weights


def block(*values):
    return np.array([*values, *[0.0] * (32 - len(values))])


@pytest.mark.parametrize(("element", "name"), [(FP4, "fp4_e2m1"), (FP8, "fp8_e4m3")])
def test_mx_quantizers_equal_the_ocp_vectors(data, element, name):
    vectors = np.load(data / "mx" / "ocp-vectors.npz")
    np.testing.assert_array_equal(quantize_mx(vectors["x"], element).values(), vectors[name])


def test_real_expert_rows_decode(data):
    rows = np.load(data / "mx" / "k3-expert-rows.npz")
    np.testing.assert_array_equal(unpack_mxfp4(rows["weight_packed"], rows["weight_scale"]).values(), rows["expected"])


def test_fp4_ties_go_to_even():
    values = quantize_mx(block(6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 0.25000006), FP4).values()
    assert values[:9].tolist() == [6, 0, 1, 1, 2, 2, 4, 4, 0.5]


@pytest.mark.parametrize(("rule", "expected"), [("ocp", 6), ("round-up", 8)])
def test_scale_rules_on_7_9(rule, expected):
    assert quantize_mx(block(7.9), FP4, rule).values()[0] == expected


def test_round_up_rule_keeps_a_largest_value_that_just_fits():
    assert quantize_mx(block(6), FP4, "round-up").scales.tolist() == [127]


def test_fp8_clamps_where_a_cast_would_give_nan():
    assert quantize_mx(block(-511), FP8).values()[0] == -448


@pytest.mark.parametrize(("value", "scale"), [(0, 0), (1e-60, 0), (1e60, 254), (np.nan, 255), (np.inf, 255)])
def test_scale_bytes_at_the_limits(value, scale):
    assert quantize_mx(block(value), FP4).scales.tolist() == [scale]


def test_every_fp4_code():
    sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    assert MxBlocks(FP4, np.arange(16), np.array([134])).values().tolist() == [
        s * 128 * v for s in (1, -1) for v in sizes
    ]


def test_every_fp8_code():
    for code in range(256):
        sign, exponent, fraction = -1 if code & 128 else 1, code >> 3 & 15, code & 7
        expected = sign * (fraction / 8 * 2.0**-6 if exponent == 0 else (1 + fraction / 8) * 2.0 ** (exponent - 7))
        assert FP8.is_nan[code] == (code in (0x7F, 0xFF))
        assert FP8.is_nan[code] or FP8.integers[code] * 2.0**-9 == expected


@given(st.floats(-448, 448, width=32))
def test_fp8_rounds_as_ml_dtypes_does(value):
    assert FP8.encode(np.array([value]))[0] == np.float32(value).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=70), st.integers(8, 24), st.sampled_from([None, 7, 32]))
def test_blocks_are_within_one_step(values, bits, size):
    blocks = quantize(values, bits, size)
    assert -(2 ** (bits - 1)) <= blocks.mantissas.min() <= blocks.mantissas.max() < 2 ** (bits - 1)
    assert np.abs(blocks.values() - values).max() <= max(np.abs(values).max() * 2.0 ** (2 - bits), 2.0**EXPONENT_MIN)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_blocks_refuse_what_they_cannot_hold(value):
    with pytest.raises(InputError, match="finite"):
        quantize([1.0, value], 16)


def test_fractions_stop_short_of_one():
    assert quantize_fraction([0, 0.25, 1], 8).tolist() == [0, 64, 255]


@pytest.mark.parametrize("bits", [4, 8, 16])
@pytest.mark.parametrize("group", [32, 64, 128])
def test_integer_weights_are_within_one_step(bits, group):
    matrix = np.random.default_rng(0).uniform(-1, 3, (5, 150))
    assert np.abs(quantize_weights(matrix, group, bits).values() - matrix).max() <= 4 / (2**bits - 1)
