import numpy as np

from kpugen.networks.reference.units import attnres_mix, kda_step


def test_kda_worked_example():
    first = np.array([1.0, 0.0])
    state, output = kda_step(
        np.array([[1.0, 2], [3, 4]]), first, first, np.array([2.0, -1]), np.array([0.5, 0.25]), np.array(0.5)
    )
    assert state.tolist() == [[1.25, 0], [0.75, 1]]
    assert output.tolist() == [1.25, 0]


def test_attnres_worked_example():
    mixed = attnres_mix(np.array([[1.0, 0], [0, 2]]), np.array([1.0, 0]), 1e-5)
    np.testing.assert_allclose(mixed, [0.8044, 2 * 0.1956], atol=1e-4)
