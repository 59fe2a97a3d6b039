import numpy as np
import pytest

from kpugen.flows.accuracy import kda_errors
from kpugen.hw import KdaParams
from kpugen.hw.formats.blocks import Blocks, quantize
from kpugen.models.exact.kda import quantize_token, step, zero_state

TWO_BY_TWO = KdaParams(key_dim=2, value_dim=2)


def test_worked_example():
    state = quantize(np.array([[1, 2], [3, 4]]).T, 24)
    result = step(TWO_BY_TWO, state, quantize_token(TWO_BY_TWO, [1, 0], [1, 0], [2, -1], [0.5, 0.25], 0.5))
    assert result.state.values().T.tolist() == [[1.25, 0], [0.75, 1]]
    assert result.output.values().tolist() == [1.25, 0]


def test_heads_side_by_side_equal_heads_one_at_a_time():
    params, rng = KdaParams(key_dim=5, value_dim=3), np.random.default_rng(0)
    inputs = [rng.random(shape) for shape in ((4, 5), (4, 5), (4, 3), (4, 5), (4,))]
    together = step(params, zero_state(params, (4,)), quantize_token(params, *inputs))
    for head in range(4):
        alone = step(params, zero_state(params), quantize_token(params, *(each[head] for each in inputs)))
        assert alone.output.values().tolist() == together.output.values()[head].tolist()


def test_precision_follows_the_values_down():
    """After huge values have decayed, tiny ones are as precise as if they had come alone."""
    state = quantize(np.full((2, 2), 1e12), 24)
    for _ in range(12):
        result = step(TWO_BY_TWO, state, quantize_token(TWO_BY_TWO, [1, 0], [1, 0], [3 * 2.0**-30, 0], [2**-7] * 2, 1))
        state = result.state
    np.testing.assert_allclose(result.output.values()[0], 3 * 2.0**-30, rtol=1e-5)


@pytest.mark.parametrize("most_beta", [1, 0.02])
def test_slow_decay_builds_up_no_drift(most_beta):
    """A short form of the 100,000-token run in `make bench-drift`."""
    errors = kda_errors(KdaParams(), np.random.default_rng(0), 4000, alpha=np.full(32, 0.9999), most_beta=most_beta)
    assert max(errors) < 1e-4


def test_a_state_past_the_largest_exponent_is_flagged_and_keeps_its_sign():
    state = Blocks.whole(np.array([[2**23 - 1, 0], [-(2**23), 0]]), np.array([511, 511]))
    token = quantize_token(TWO_BY_TWO, [2.0**-20, 0], [0, 1], [0, 0], [1, 1], 0)
    result = step(TWO_BY_TWO, state, token)
    assert result.overflow
    assert result.state.exponents.ravel().tolist() == [511, 511]
    assert np.sign(result.state.mantissas[:, 0]).tolist() == [1, -1]
