import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.policy.kernels.exponential import exp_in_place


def exp(values):
    exp_in_place(copy := np.array(values, float))
    return copy


@given(st.lists(st.floats(-708, 709), max_size=40))
def test_it_agrees_with_numpy(values):
    np.testing.assert_array_max_ulp(exp(values), np.exp(values), 2)


def test_it_agrees_over_the_whole_range(random):
    values = random.uniform(-708, 709, 100_000)
    np.testing.assert_array_max_ulp(exp(values), np.exp(values), 2)


def test_the_ends():
    values = [-np.inf, -1e5, -746, 0, 710, np.inf, np.nan]
    np.testing.assert_array_equal(exp(values), [0, 0, 0, 1, np.inf, np.inf, np.nan])
