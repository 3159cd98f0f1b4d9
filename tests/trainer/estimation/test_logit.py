import numpy as np
import pytest

from phrasebar.trainer.estimation.logit import Choices, fit_logit


def choices_made_by(coefficients, count, random):
    """Three rows to a choice, by the Gumbel trick; a fourth, of utility 0, is taking none."""
    design = random.normal(size=(count, 3, len(coefficients))).astype(np.float32)
    utility = np.column_stack([design @ coefficients, np.zeros(count)])
    taken = (utility + random.gumbel(size=utility.shape)).argmax(axis=1)[:, None] == np.arange(3)
    choice = np.arange(count).repeat(3)
    return Choices(design.reshape(3 * count, -1), choice, taken.ravel(), np.ones(3 * count))


def test_strong_tastes_are_learned_at_full_size_and_most_noise_is_not(random):
    truth = np.array([3.0, -2.0] + [0.0] * 40)
    fitted = fit_logit(choices_made_by(truth, 6000, random), np.zeros(42))
    assert fitted[:2] == pytest.approx(truth[:2], rel=0.05)
    assert np.mean(abs(fitted[2:]) < 1e-3) > 0.6


def test_a_coefficient_with_no_evidence_stays_at_its_prior(random):
    choices = choices_made_by(np.array([1.0, 0.0]), 500, random)
    choices.design[:, 1] = 0
    assert fit_logit(choices, np.array([0.0, 0.7]))[1] == 0.7


def test_a_choice_counted_twice_is_two_choices(random):
    once = choices_made_by(np.array([1.0, -0.3]), 200, random)
    twice = Choices(*(np.concatenate([part, part]) for part in once))._replace(
        choice=np.arange(400).repeat(3)
    )
    assert fit_logit(once._replace(row_weight=2 * once.row_weight), np.zeros(2)) == pytest.approx(
        fit_logit(twice, np.zeros(2)), abs=1e-3
    )
