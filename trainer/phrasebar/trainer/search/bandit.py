"""The structured contextual bandit: no reference, and the loss of only the one trajectory taken."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.learner import Learner
from phrasebar.trainer.search.task import Task, total_loss, trajectory


class Deviations(NamedTuple):
    """Decisions that were made uniformly at random, one per row, and the losses that followed."""

    features: Array
    action: Array
    loss: Array


def learn_from(deviations: Deviations, learner: Classifier) -> None:
    """For a log: each loss labels only the action taken, which was uniform and needs no weight.

    The part of the loss that the state explains under any action is taken off first.
    """
    features, action, loss = deviations
    predicted = features @ learner.weights.T
    own = predicted[np.arange(len(action)), action]
    shared = features @ np.linalg.lstsq(features, loss - own)[0]
    costs = np.full(predicted.shape, np.nan)
    costs[np.arange(len(action)), action] = loss - shared
    learner.add(features, costs)
    learner.fit()


def epsilon_greedy[State](
    task: Task[State],
    batches: Iterable[Iterable[State]],
    learner: Learner,
    random: np.random.Generator,
    epsilon: float = 0.1,
    context: Callable[[State], Array] | None = None,
) -> None:
    """With probability `epsilon`, take a random action at one random step of an example.

    Of K actions, that one costs K · (loss − baseline) and the others 0. The baseline is a linear
    fit to the state's `context`. That is its features by default, so hashed ones need another.
    """
    choose, context = learner.chooser(task), context or task.features
    for batch in batches:
        seen = []
        for example in batch:
            if random.random() >= epsilon:
                continue
            path = trajectory(task, example, choose)
            if states := [state for state, _, _ in path if len(task.actions(state)) > 1]:
                state = states[random.integers(len(states))]
                allowed, weights = list(task.actions(state)), np.full(learner.actions, np.nan)
                action = allowed[random.integers(len(allowed))]
                weights[allowed], weights[action] = 0, len(allowed)
                following, loss = task.step(state, action)
                loss += total_loss(task, following, choose)
                seen.append((task.features(state), context(state), weights, loss))
        if seen:
            features, contexts, weights, losses = map(np.array, zip(*seen, strict=True))
            baselines = contexts @ np.linalg.lstsq(contexts, losses)[0]
            learner.add(features, weights * (losses - baselines)[:, None])
            learner.fit()
