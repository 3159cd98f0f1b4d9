"""The structured contextual bandit: no reference, and the loss of only the one trajectory taken."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.task import State, Task, total_loss, trajectory


class Deviations(NamedTuple):
    """Decisions that were made uniformly at random, one per row, and the losses that followed."""

    features: Array
    action: Array
    loss: Array


def learn_from(deviations: Deviations, learner: Classifier) -> None:
    """Each loss labels only the action taken. It was uniform, so no weighting is needed.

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


def epsilon_greedy(
    task: Task[State],
    batches: Iterable[Iterable[State]],
    learner: Classifier,
    random: np.random.Generator,
    epsilon: float = 0.1,
) -> None:
    """With probability `epsilon`, take a random action at one random step of an example."""
    choose = learner.chooser(task)
    for batch in batches:
        seen = []
        for example in batch:
            if random.random() >= epsilon:
                continue
            if states := [state for state, _, _ in trajectory(task, example, choose)]:
                state = states[random.integers(len(states))]
                action = int(random.choice(task.actions(state)))
                following, loss = task.step(state, action)
                seen.append(
                    (task.features(state), action, loss + total_loss(task, following, choose))
                )
        if seen:
            learn_from(Deviations(*map(np.array, zip(*seen, strict=True))), learner)
