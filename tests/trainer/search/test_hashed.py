import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.trainer.search.hashed_classifier import HashedClassifier
from phrasebar.trainer.search.hashing import compile_templates, conjoin

TEMPLATES = compile_templates(["a", "b", "a+b"], ["a", "b"])


def hashed(a, b):
    conjoin(np.array([a, b]), TEMPLATES, features := np.empty(3, np.int64))
    return features


@given(st.lists(st.integers(0, 2**32), min_size=2, max_size=2, unique=True))
def test_a_feature_depends_on_its_own_atoms_and_their_order(values):
    a, b = values
    assert len({*hashed(a, a)}) == 3
    assert (hashed(a, a) == hashed(a, b)).tolist() == [True, False, False]
    assert hashed(a, b)[2] != hashed(b, a)[2]


def test_small_atoms_spread_over_the_table():
    slots = {feature & 0xFFFFF for a in range(100) for b in range(100) for feature in hashed(a, b)}
    assert len(slots) > 0.99 * 10_200


def test_it_chooses_the_least_expected_cost_and_not_the_usual_winner(random):
    learner, features = HashedClassifier(2, random, bits=8), hashed(0, 0)
    costs = np.column_stack([10.0 * (random.random(3000) < 0.2), np.ones(3000)])
    learner.add(np.tile(features, (3000, 1)), costs)
    assert learner.predict(features, [0, 1]) == 0  # nothing changes before a fit
    learner.fit()
    assert learner.predict(features, [0, 1]) == 1
    assert learner.predict(features, [0]) == 0


def test_a_conjunction_learns_exclusive_or_and_unseen_costs_teach_nothing(random):
    learner, cases = HashedClassifier(3, random, bits=10), [(0, 0), (0, 1), (1, 0), (1, 1)] * 20
    costs = np.array([[a ^ b, 1 - (a ^ b), np.nan] for a, b in cases])
    learner.add(np.array([hashed(*case) for case in cases]), costs)
    learner.fit()
    assert [learner.predict(hashed(*case), [0, 1]) for case in cases[:4]] == [0, 1, 1, 0]
    assert not learner.weights[:, 2].any()


def test_dense_features_are_refused(random):
    with pytest.raises(ValueError, match="64-bit hashes"):
        HashedClassifier(2, random, bits=4).add(np.ones((1, 3)), np.zeros((1, 2)))
