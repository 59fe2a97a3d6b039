"""The vector engine's arithmetic against float64."""

import numpy as np
import pytest

from kpugen.hw.core.instructions import Finish
from kpugen.hw.formats.floats import FloatFormat
from kpugen.models.exact.floats import Numbers, apply_function, at_point, multiply_add, pack, running_sums, unpack

FORMATS = [FloatFormat(bits) for bits in (18, 22, 26)]


def numbers(form, values):
    pairs = np.array([form.nearest(value) for value in np.ravel(values)])
    return Numbers(*(part.reshape(np.shape(values)) for part in pairs.T))


def multiplied_and_added(form, a, b, c, subtract=False):
    operands, results = np.array([pack(form, x) for x in (a, b, c, c, c)]), np.zeros_like(a.mantissas)
    multiply_add(form, operands, subtract, results)
    return unpack(form, results).values()


def spread(seed, shape, octaves=20):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) * 2.0 ** rng.integers(-octaves, octaves, shape)


@pytest.mark.parametrize("subtract", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_a_multiply_add_is_right_to_its_larger_terms_last_bits(form, subtract):
    a, b, c = (numbers(form, spread(seed, 3000)) for seed in range(3))
    product, addend = a.values() * b.values(), c.values() * (-1 if subtract else 1)
    error = multiplied_and_added(form, a, b, c, subtract) - (product + addend)
    assert np.all(np.abs(error) <= np.maximum(np.abs(product), np.abs(addend)) * 2.0 ** (3 - form.bits))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("finish", "function"),
    [(Finish.EXP2, np.exp2), (Finish.RECIPROCAL, np.reciprocal), (Finish.RSQRT, lambda x: x**-0.5)],
)
def test_functions_keep_their_relative_precision(form, finish, function):
    values = np.linspace(-90, 90, 3001) if finish == Finish.EXP2 else [1, 2, 4, *np.abs(spread(0, 3000, 60))]
    x = numbers(form, values)
    np.testing.assert_allclose(
        apply_function(form, finish, x).values(), function(x.values()), rtol=2.0 ** (4 - form.bits)
    )


def test_sums_follow_float64():
    form = FloatFormat(22)
    x = numbers(form, spread(1, (50, 5, 8), octaves=4))
    error = running_sums(form, pack(form, x).transpose(1, 2, 0)).values() - x.values().sum(axis=(1, 2))
    assert np.all(np.abs(error) <= np.abs(x.values()).sum(axis=(1, 2)) * 2.0**-19)


def test_results_out_of_range_saturate_or_vanish():
    form, largest = FloatFormat(22), (2**21 - 1) * 2.0**127
    x = numbers(form, [2.0**100, -(2.0**100), 2.0**-100])
    assert multiplied_and_added(form, x, numbers(form, np.abs(x.values())), numbers(form, [0, 0, 0])).tolist() == [
        largest,
        -(2.0**148),
        0,
    ]
    assert apply_function(form, Finish.EXP2, x).values().tolist() == [largest, 0, pytest.approx(1, abs=1e-6)]
    assert at_point(form, x, 16).tolist() == [2**31 - 1, -(2**31), 0]
