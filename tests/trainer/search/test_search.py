"""Tasks that have nothing to do with keyboards. Each is judged on examples that it never saw."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

from phrasebar.trainer.search.bandit import epsilon_greedy
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import dagger, lols
from phrasebar.trainer.search.task import total_loss

WAIT, BUZZ = SHIFT, REDUCE = 0, 1
CLUES = 8


class Question(NamedTuple):
    giveaway: int  # the guess is right from this clue on, which the learner is not told
    confidences: tuple[float, ...]  # the guesser's, which are noisy
    clue: int = 0


class Buzzer:
    """Each clue heard costs 1, and a wrong answer 10."""

    def __init__(self, reference):
        self.reference = reference

    def actions(self, state):
        return () if state is None else (BUZZ,) if state.clue == CLUES - 1 else (WAIT, BUZZ)

    def features(self, state):
        return np.array([1, state.confidences[state.clue], state.clue / CLUES])

    def step(self, state, action):
        if action == BUZZ:
            return None, 10.0 * (state.clue < state.giveaway)
        return state._replace(clue=state.clue + 1), 1.0


def questions(random, count):
    return [
        Question(giveaway, tuple(random.normal(np.arange(CLUES) >= giveaway, 0.3)))
        for giveaway in random.integers(CLUES - 2, size=count).tolist()
    ]


def oracle(state):
    return BUZZ if state.clue >= state.giveaway else WAIT


def hear_it_all(state):
    return BUZZ if state.clue == CLUES - 1 else WAIT


def mean_loss(task, choose, examples):
    return np.mean([total_loss(task, example, choose) for example in examples])


def test_dagger_comes_near_a_reference_that_knows_the_answer(random):
    task, learner, unseen = Buzzer(oracle), Classifier(np.zeros((2, 3))), questions(random, 500)
    dagger(task, [questions(random, 100) for _ in range(4)], learner)
    least = mean_loss(task, oracle, unseen)
    assert least < mean_loss(task, learner.chooser(task), unseen) < least + 2


def test_lols_improves_on_a_bad_reference_where_dagger_cannot(random):
    task, batches = Buzzer(hear_it_all), [questions(random, 100) for _ in range(5)]
    dagger(task, batches, imitator := Classifier(np.zeros((2, 3))))
    lols(task, batches, searcher := Classifier(np.zeros((2, 3))), random)
    unseen = questions(random, 500)
    assert mean_loss(task, imitator.chooser(task), unseen) == CLUES - 1
    assert mean_loss(task, searcher.chooser(task), unseen) < 4


def test_the_bandit_learns_with_no_reference(random):
    task, learner = Buzzer(None), Classifier(np.zeros((2, 3)))
    epsilon_greedy(task, [questions(random, 300) for _ in range(6)], learner, random, epsilon=0.5)
    assert mean_loss(task, learner.chooser(task), questions(random, 500)) < 4


class Tally:
    """A learner of the test's own: each action's summed cost, for each tenth of confidence."""

    actions = 2

    def __init__(self):
        self.sums, self.fitted = np.zeros((2, 11, 2))

    def add(self, features, costs):
        np.add.at(self.sums, self.tenth(features[:, 1]), np.nan_to_num(costs))

    def fit(self):
        self.fitted = self.sums.copy()

    def tenth(self, confidence):
        return (10 * np.clip(confidence, 0, 1)).astype(int)

    def chooser(self, task):
        return lambda s: min(
            task.actions(s), key=self.fitted[self.tenth(task.features(s)[1])].__getitem__
        )


@pytest.mark.parametrize("train", [lols, epsilon_greedy])
def test_the_learner_can_be_replaced(random, train):
    task, learner = Buzzer(oracle), Tally()
    train(
        task, [questions(random, 100 if train is lols else 3000) for _ in range(3)], learner, random
    )
    assert mean_loss(task, learner.chooser(task), questions(random, 500)) < 5


PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 3}  # only ^ groups to the right
PAIRS = list(itertools.product(PRECEDENCE, repeat=2))


class Parse(NamedTuple):
    operators: str  # operator i stands between operands i and i + 1
    stack: tuple[tuple[int, int], ...] = ((0, 0),)  # the first and last operand of each subtree
    brackets: frozenset[tuple[int, int]] = frozenset()


def true_brackets(operators, first, last):
    if first == last:
        return set()
    root = min(
        range(first, last),
        key=lambda i: (PRECEDENCE[operators[i]], i if operators[i] == "^" else -i),
    )
    halves = true_brackets(operators, first, root) | true_brackets(operators, root + 1, last)
    return halves | {(first, last)}


class Arithmetic:
    """A shift-reduce parser that sees only two operators. Wrong brackets are counted at the end."""

    def actions(self, state):
        legal = (state.stack[-1][1] < len(state.operators), len(state.stack) > 1)
        return list(itertools.compress((SHIFT, REDUCE), legal))

    def features(self, state):
        first, last = state.stack[-1]
        around = (state.operators[first - 1 : first], state.operators[last : last + 1])
        return np.array([pair == around for pair in PAIRS], float)

    def step(self, state, action):
        operators, stack, brackets = state
        if action == SHIFT:
            return Parse(operators, (*stack, (stack[-1][1] + 1,) * 2), brackets), 0.0
        span = (stack[-2][0], stack[-1][1])
        state = Parse(operators, (*stack[:-2], span), brackets | {span})
        wrong = state.brackets - true_brackets(operators, 0, len(operators))
        return state, 0.0 if self.actions(state) else float(len(wrong))

    def reference(self, state):
        legal = self.actions(state)
        if len(legal) == 1:
            return legal[0]
        span = (state.stack[-2][0], state.stack[-1][1])
        return REDUCE if span in true_brackets(state.operators, 0, len(state.operators)) else SHIFT


def expressions(random, count, length):
    return [Parse("".join(random.choice(list(PRECEDENCE), length))) for _ in range(count)]


@pytest.mark.parametrize("roll_in", ["reference", "learned"])
@pytest.mark.parametrize("beta", [1, 0.5, 0])
def test_lols_learns_precedence_from_short_expressions_and_parses_long_ones(random, roll_in, beta):
    task, learner = Arithmetic(), Classifier(np.zeros((2, len(PAIRS))))
    unseen = expressions(random, 50, 12)
    assert mean_loss(task, learner.chooser(task), unseen) > 5
    lols(task, [expressions(random, 100, 4) for _ in range(4)], learner, random, roll_in, beta)
    assert mean_loss(task, learner.chooser(task), unseen) == 0
