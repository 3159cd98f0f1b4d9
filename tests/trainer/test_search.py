"""Tasks that have nothing to do with keyboards."""

import numpy as np
import pytest

from phrasebar.trainer.search.bandit import epsilon_greedy
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import dagger, lols
from phrasebar.trainer.search.task import total_loss


class Buzzer:
    """Wait (0) or buzz (1). The guess is right from the clue that gives it away; waiting costs."""

    def __init__(self, reference):
        self.reference = reference

    def actions(self, state):
        return () if state is None else (1,) if state[0] == 5 else (0, 1)

    def features(self, state):
        return np.array([1.0, state[0] >= state[1]])

    def step(self, state, action):
        clue, giveaway = state
        return (None, 10.0 * (clue < giveaway)) if action else ((clue + 1, giveaway), 1.0)


class Brackets:
    """Shift (0) or reduce (1), where legal, as a parser does. All the loss comes at the end."""

    def actions(self, state):
        gold, made = state
        legal = (made.count(0) < len(gold) // 2, made.count(1) < made.count(0))
        return [action for action in (0, 1) if legal[action]]

    def features(self, state):
        return np.eye(2)[self.reference(state, legal=False)]

    def step(self, state, action):
        gold, made = state[0], (*state[1], action)
        return (gold, made), float(np.not_equal(gold, made).sum()) if len(made) == len(
            gold
        ) else 0.0

    def reference(self, state, legal=True):
        wanted = state[0][len(state[1])]
        return wanted if not legal or wanted in self.actions(state) else 1 - wanted


QUESTIONS = [(0, giveaway) for giveaway in range(5)]
LEAST = 2.0


def mean_loss(task, learner, examples=QUESTIONS):
    return np.mean([total_loss(task, example, learner.chooser(task)) for example in examples])


def blank():
    return Classifier(np.zeros((2, 2)))


def test_dagger_matches_a_good_reference():
    dagger(
        task := Buzzer(lambda state: int(state[0] >= state[1])), [QUESTIONS] * 3, learner := blank()
    )
    assert mean_loss(task, learner) == LEAST


def test_lols_improves_on_a_bad_reference_where_dagger_cannot(random):
    task = Buzzer(lambda state: int(state[0] == 5))  # it always hears the whole question
    dagger(task, [QUESTIONS] * 5, imitator := blank())
    lols(task, [QUESTIONS] * 5, searcher := blank(), random)
    assert (mean_loss(task, imitator), mean_loss(task, searcher)) == (5.0, LEAST)


def test_the_bandit_learns_with_no_reference(random):
    epsilon_greedy(
        task := Buzzer(None), [QUESTIONS * 40] * 6, learner := blank(), random, epsilon=0.5
    )
    assert mean_loss(task, learner) == LEAST


@pytest.mark.parametrize("roll_in", ["reference", "learned"])
@pytest.mark.parametrize("beta", [1, 0.5, 0])
def test_legal_moves_and_a_loss_at_the_end(random, roll_in, beta):
    trees = [
        (gold, ())
        for gold in ((0, 1, 0, 1, 0, 1), (0, 0, 1, 1, 0, 1), (0, 0, 0, 1, 1, 1), (0, 0, 1, 0, 1, 1))
    ]
    assert mean_loss(Brackets(), blank(), trees) > 0
    lols(Brackets(), [trees] * 4, learner := blank(), random, roll_in, beta)
    assert mean_loss(Brackets(), learner, trees) == 0
