import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.policy.kernels import sum_tree


@st.composite
def ranges(draw):
    size = draw(st.integers(1, 700))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    low = draw(st.integers(0, size - 1))
    return random.random(size), random, low, draw(st.integers(low + 1, size))


def tree_of(values):
    tree, leaves = sum_tree.empty_tree(len(values))
    leaves[:] = values
    sum_tree.sum_up(tree)
    return tree


@given(ranges())
def test_a_range_sum_is_exact_beside_huge_neighbours(case):
    values, _, low, high = case
    values[low:high] *= 1e-80
    assert sum_tree.range_sum(tree_of(values), low, high) == pytest.approx(
        math.fsum(values[low:high]), rel=1e-13, abs=0
    )


@given(ranges())
def test_each_value_is_found_in_proportion_to_its_size(case):
    values, _, low, high = case
    values = np.floor(values * 4)
    values[low] = 1
    tree = tree_of(values)
    found = [
        sum_tree.find(tree, low, high, point + 0.5) for point in range(int(values[low:high].sum()))
    ]
    assert np.array_equal(np.bincount(found, minlength=high)[low:], values[low:high])
    assert values[sum_tree.find(tree, low, high, 1e9)] > 0  # rounding may overshoot


@given(ranges())
def test_adding_to_a_range_reaches_exactly_its_values(case):
    values, _, low, high = case
    tree, leaves = sum_tree.empty_tree(len(values))
    sum_tree.range_add(tree, low, high, 1.0)
    sum_tree.push_down(tree)
    assert leaves.tolist() == [float(low <= index < high) for index in range(len(values))]
