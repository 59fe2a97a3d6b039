from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpugen.hw import AttnResParams
from kpugen.hw.formats.arithmetic import AccumulatorFormat, ProductFormat
from kpugen.models.exact.arithmetic import Sum, look_up, product, share_exponent, top_of


def signed(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@given(signed(24), signed(21), st.integers(0, 22))
def test_a_product_is_off_by_half_a_unit_per_rounded_row(a, b, drop):
    got = int(product(ProductFormat(24, 21, drop), np.array(a), np.array(b)))
    assert abs(got - Fraction(a * b, 2**drop)) <= Fraction((drop + 1) // 2, 2)


@given(st.lists(st.tuples(signed(30), st.integers(-300, 300) | st.integers(-5, 5)), min_size=1, max_size=40))
def test_a_sum_is_precise_relative_to_its_terms(terms):
    form = AccumulatorFormat(terms=1, term_bits=30, exponent_bits=12, precision=20)
    total = Sum.start(form)
    for mantissa, exponent in terms:
        mantissas, exponents = np.array([mantissa]), np.array([exponent])
        total = total.add(mantissas, exponents, top_of(mantissas, exponents))
        assert -(2 ** (form.total_bits - 1)) <= total.total < 2 ** (form.total_bits - 1)
    values = [mantissa * Fraction(2) ** exponent for mantissa, exponent in terms]
    got = int(total.total) * Fraction(2) ** int(total.exponent) if total.total else 0
    assert abs(got - sum(values)) <= sum(map(abs, values)) * len(values) * Fraction(2) ** -18


def test_overflow_saturates_only_what_is_too_large():
    mantissas, exponent, overflow = share_exponent(np.array([1, -1, 3, 0]), np.array([600, 600, 512, 900]), 8)
    assert (mantissas.tolist(), exponent, overflow) == ([127, -128, 6, 0], 511, True)


def test_underflow_is_gradual_and_not_flagged():
    mantissas, exponent, overflow = share_exponent(np.array([12, 1]), np.array([-514, -600]), 8)
    assert (mantissas.tolist(), exponent, overflow) == ([3, 0], -512, False)


@pytest.mark.parametrize("vector_bits", [8, 13, 20, 24])
@pytest.mark.parametrize(("name", "function"), [("weight_table", np.exp2), ("share_table", lambda x: 1 / (1 + x))])
def test_tables_are_within_two_units(vector_bits, name, function):
    params = AttnResParams(vector_bits=vector_bits)
    one = 2**params.fraction_bits
    inputs = np.append(np.random.default_rng(0).integers(one, size=20_000), [0, one - 1])
    assert np.abs(look_up(getattr(params, name), inputs) - function(inputs / one) * one).max() < 2
