"""A cost-sensitive classifier: ridge regression of each action's cost, then the cheapest action."""

from collections.abc import Sequence

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.search.task import Chooser, Task


class Classifier:
    """It keeps sums instead of examples, so each fit is on everything added so far."""

    def __init__(self, prior: Array, l2_penalty: float = 1e-3) -> None:
        """`prior` has a row of weights per action. `l2_penalty` is its worth, in examples."""
        self.actions, self.weights = len(prior), prior.copy()
        self._gram = l2_penalty * np.tile(np.eye(prior.shape[1]), (len(prior), 1, 1))
        self._moments = l2_penalty * prior

    def add(self, features: Array, costs: Array) -> None:
        for action, column in enumerate(costs.T):
            seen = ~np.isnan(column)
            self._gram[action] += features[seen].T @ features[seen]
            self._moments[action] += column[seen] @ features[seen]

    def fit(self) -> None:
        self.weights = np.linalg.solve(self._gram, self._moments[:, :, None])[:, :, 0]

    def predict(self, features: Array, allowed: Sequence[int]) -> int:
        return min(allowed, key=self.weights.dot(features).tolist().__getitem__)

    def chooser[State](self, task: Task[State]) -> Chooser[State]:
        return lambda state: self.predict(task.features(state), task.actions(state))
