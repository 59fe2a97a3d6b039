import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kpugen.flows.accuracy import relative_rms
from kpugen.hw import AttnResParams
from kpugen.hw.formats.blocks import Blocks, quantize
from kpugen.models.exact.attnres import mix
from kpugen.networks.reference.units import attnres_mix


def run(params, sources, query):
    return mix(params, quantize(sources, 20, params.lanes), quantize(query, 20, params.lanes))


def test_worked_example():
    result = run(AttnResParams(width=2), [[1, 0], [0, 2]], [1, 0])
    np.testing.assert_allclose(result.mix.values(), [0.8044, 2 * 0.1956], atol=1e-4)


@given(st.lists(st.integers(-30, 30), min_size=1, max_size=9), st.sampled_from([0.01, 0.2, 3]), st.integers(0, 99))
def test_sources_of_very_different_scales(powers, query_scale, seed):
    params, rng = AttnResParams(width=40), np.random.default_rng(seed)
    sources = quantize(rng.normal(size=(len(powers), 40)) * 2.0 ** np.array(powers)[:, None], 20, params.lanes)
    query = quantize(rng.normal(0, query_scale, 40), 20, params.lanes)
    result = mix(params, sources, query)
    assert relative_rms(result.mix.values(), attnres_mix(sources.values(), query.values(), params.eps)) < 1e-4
    assert not result.overflow.any()


def test_a_source_of_zeros_takes_its_share_whatever_its_exponent():
    params = AttnResParams(width=2)
    sources = Blocks(np.array([[0, 0], [300_000, -400_000]]), np.array([[400], [-18]]), 2)
    np.testing.assert_allclose(
        mix(params, sources, quantize([0, 0], 20)).mix.values(), sources.values()[1] / 2, rtol=1e-5
    )


def test_a_score_too_large_saturates_with_a_flag():
    result = run(AttnResParams(width=2), [[1, 0], [0, 2]], [1e9, 0])
    assert result.overflow.all()
    np.testing.assert_allclose(result.mix.values(), [1, 0], atol=1e-5)
